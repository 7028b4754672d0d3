"""What upstream accepts means the same here; what it refuses is refused, bar our listed additions."""

import pytest
from mlgo_format.samples import ONLY_RHS, VERSION_1, block, document, edit, refusal

import mlgo

EXAMPLE = mlgo.loads(VERSION_1)
FLOAT32_MAX = (2 - 2**-23) * 2**127


def test_example():
    nodes = [
        mlgo.Branch(0, "workload", "<=", 150.5, 1, 2),
        mlgo.Leaf(1, "native"),
        mlgo.Leaf(2, "reshaped-only-rhs"),
    ]
    assert EXAMPLE.trees == (
        mlgo.Tree("gemm-type", "g77", "f32", nodes, cores=9),
        mlgo.Tree(ONLY_RHS, "g77", "f32", [mlgo.Leaf(0, (3, 8, 4, 2, 0, 1, 0))], cores=9),
    )
    assert (EXAMPLE.version, EXAMPLE.targets) == (1, ("g77",))


UPSTREAM_SPELLINGS = {
    "crlf": edit("\n", "\r\n"),
    "no final newline": VERSION_1.rstrip(),
    "one line": edit("\n", ","),
    "a token a line": edit(",", "\n"),
    "spaces before commas": edit(", ", " ,"),
    "indentation and blank lines": edit("\n", "\n\n \t\v\f"),
    "repeated commas": edit(",", ",, ,"),
    "tight tree id": edit("<heuristic, 7>", "<heuristic,7 >"),
    "bracket after a word": edit("gemm-version, [", "gemm-version["),
    "word after a bracket": edit("]\n", "]"),
    "spaces between numbers": edit("[3,8,4,2,0,1,0]", "[3 8 4 2 0 1 0]"),
    "word after a number": edit("7, g77, 9, f32", "7g77,9f32"),
    "node after a number": edit("1, 2\nl", "1 2l"),
    "leading zeros": edit("<heuristic, 7>", f"<heuristic, {'0' * 5000}7>"),
    "feature in capitals": edit("workload", "WORKLOAD"),
    "version 0": edit("[1,2,1]", "[0,0,0]"),
    "version 2": edit("[1,2,1]", "[2,0,0]"),
    "version 99": edit("[1,2,1]", "[99,99999999999,7]"),
    "cpu": edit("gpu", "cpu"),
    "flag 5": edit("0,1,0]", "0,5,0]"),
    "second, empty block": VERSION_1 + block(entry_id=7),
    "nodes in any order": edit("l, 1, gemm-type, native\n", "").replace("7>", "7>\nl, 1, gemm-type, native"),
}

OUR_SPELLINGS = {
    "byte-order mark": "\ufeff" + VERSION_1,
    "comment lines": "# tuned, [by] 1 run\n" + edit("\n", "\n# b, 9, var\n"),
    "comments after tokens": edit("\n", " # note, [1]\n"),
    "comments with no space": edit("\n", "#note\r\n"),
    "comment at the very end": VERSION_1 + "# end",
    "comment before a target": edit("7, g77", "7, # 1 target, [x]\n g77"),
    "comment after a target": edit("7, g77,", "7, g77 # a target, of ours\n"),
    "comment among variables": edit("[m,n,", "[m, # 1 of 4, [rows]\nn,"),
    "capitals": VERSION_1.upper().replace("G77", "g77").replace("M,N,K,B", "m,n,k,b"),
    "F32": edit("f32", "F32"),
    "carriage returns alone": edit("\n", "\r"),
    "a tree in two blocks": edit("l, 2,", "</heuristic>\n<heuristic, 7>\nl, 2,"),
}


@pytest.mark.parametrize("name", UPSTREAM_SPELLINGS | OUR_SPELLINGS)
def test_spelling_changes_nothing(name):
    assert mlgo.loads((UPSTREAM_SPELLINGS | OUR_SPELLINGS)[name]) == EXAMPLE


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("150.", 150),
        (".5", 0.5),
        (".", 0),
        ("150", 150),
        ("1.5e2", 150),
        ("15E+1", 150),
        ("25e-2", 0.25),
        ("0.1", 13421773 * 2**-27),
        ("16777217.", 2**24),
        ("16777219.", 2**24 + 4),
        # These are ties once rounded to float64, but not as written.
        ("16777217.000000000000000000001", 2**24 + 2),
        ("16777218.999999999999999999999", 2**24 + 2),
        ("9" * 50 + ".", FLOAT32_MAX),
        ("1e" + "9" * 30, FLOAT32_MAX),
        ("1e-45", 2**-149),
        ("1e-999", 0),
    ],
)
def test_threshold(text, value):
    assert mlgo.loads(edit("150.5", text)).trees[0].nodes[0].threshold == value


@pytest.mark.parametrize(
    "target", ["G77", "g#77", "#g77", "#", "g77 # new", "Mali G77", "a\rb", "-1", "<header>", "é\xa0", "e5"]
)
def test_a_target_is_any_text(target):
    heuristics = mlgo.loads(edit(" g77,", f"{target} ,"))
    assert heuristics.targets == (target,)
    assert heuristics.query("gemm-type", target, "f32", m=1, n=1, k=1) == "native"
    assert heuristics.query("gemm-type", "g77", "f32", m=1, n=1, k=1) is None


def test_an_entry_id_has_no_exponent():
    assert mlgo.loads(edit(", g77,", "e5,")).targets == ("e5",)


@pytest.mark.parametrize(
    ("text", "names"),
    [("[]", ()), ("[m, n, n]", ("m", "n", "n")), ("[a b, align]", ("a b", "align")), ("[#x]", ("#x",))],
)
def test_free_variables_are_any_text(text, names):
    heuristics = mlgo.loads(edit("[m,n,k,b]", text))
    assert (heuristics.trees[0].variables, heuristics.version) == (names, 1)


def test_every_column_is_kept():
    text = edit("9, f32, best-performance, static", "4, qasymm8, best-memory-usage, dynamic")
    tree = mlgo.loads(text).tree("gemm-type", "g77", "qasymm8")
    assert (tree.cores, tree.priority, tree.behaviour) == (4, "best-memory-usage", "dynamic")


def test_empty_table():
    assert mlgo.loads(document()) == mlgo.Heuristics()


def test_sizes_may_be_zero_and_saturate():
    text = edit("[3,8,4,2,", f"[0,2147483646,2147483648,{'9' * 5000},")
    assert mlgo.loads(text).trees[1].nodes[0].value[:4] == (0, 2**31 - 2, 2**31 - 1, 2**31 - 1)


@pytest.mark.parametrize(
    ("old", "new", "line", "column", "cause"),
    [
        (VERSION_1, "", 1, 1, "expected '<header>', found the end"),
        (VERSION_1, VERSION_1 + "junk", 17, 1, "found 'junk'"),
        (VERSION_1, VERSION_1[: VERSION_1.index("l, 2")], 12, 1, "found the end"),
        ("[1,2,1]", "[1,2]", 2, 19, "three integers"),
        ("[1,2,1]", "[1,2,1,0]", 2, 22, "expected ']'"),
        ("gpu", "npu", 3, 10, "'gpu' or 'cpu'"),
        ("7, g77", "7, 77g", 6, 4, "a target"),
        ("7, g77", "7, .g", 6, 4, "a target"),
        ("7, g77", "7, g\ud800", 6, 1, "a target"),
        ("7, g77", "7., g77", 6, 1, "an entry's id"),
        ("7, g77", "\u0667, g77", 6, 1, "an entry's id"),
        ("g77, 9,", "g77,", 6, 9, "a core count"),
        ("f32", "f64", 6, 12, "a data type"),
        ("best-performance", "fastest", 6, 17, "a priority"),
        ("static", "fixed", 6, 35, "a behaviour"),
        ("static, gemm-type", "static, conv-type", 6, 43, "a heuristic type"),
        ("[m,n,k,b]", "[m,3]", 6, 57, "a variable's name"),
        ("<heuristic, 7>", "<heuristic 7>", 9, 1, "and a comma"),
        ("l, 1,", "l 1,", 11, 1, "found 'l 1'"),
        ("b, 0,", "b,\xa00,", 10, 3, "no-break space"),
        ("workload", "flops", 10, 12, "a feature"),
        ("var, workload", "num, 1.0", 10, 7, "expected 'var'"),
        ("var,", "enum,", 10, 7, "expected 'var'"),
        ("num, 150.5", "var, m", 10, 26, "expected 'num'"),
        ("num,", "enum,", 10, 26, "expected 'num'"),
        ("<=", "!=", 10, 22, "an operator"),
        ("150.5", "-1.0", 10, 31, "no sign"),
        ("150.5", "nan", 10, 31, "a threshold"),
        ("150.5", "150,5", 10, 41, "found '2'"),
        ("150.5, 1,", "150.5, 1.0,", 10, 38, "child if true"),
        ("l, 1, gemm-type", "l, 1, gemm-config-native", 11, 7, "the tree's entry ('gemm-type')"),
        ("native", "mmul", 11, 18, "a GEMM type"),
        ("[3,8,4,2,0,1,0]", "[3,8,4]", 15, 38, "must hold 7 integers (m0, n0, k0, h0, interleave_rhs"),
        ("[3,8,4,2,0,1,0]", "[3,8,4,2,0,1,0,0]", 15, 38, "not a list of 8"),
        ("[3,8,", "[3,8.0,", 15, 41, "an integer"),
    ],
    ids=lambda value: ascii(value)[:24],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_refused(old, new, line, column, cause, newline):
    error = refusal(edit(old, new).replace("\n", newline))
    assert (error.line, error.column) == (line, column)
    assert cause in error.cause
    assert str(error) == f"<string>:{line}:{column}: {error.cause}"


def test_a_message_stays_short():
    assert len(str(refusal("x" * 100_000))) < 120
