"""Version 2: `Choice` leaves, and what the header allows."""

import pytest
from mlgo_format.samples import VERSION_1, VERSION_2, branch, edit, leaf, one_tree, refusal

import mlgo
from mlgo import Choice

HOPPER = Choice("hopper", (("block_m", 128), ("block_n", 256), ("stages", 4)))

NEW_CONTENT = {
    "bf16": one_tree(leaf(0), dtype="bf16"),
    "gemm-config": one_tree("l, 0, gemm-config, tiled []", kind="gemm-config"),
    **{
        feature: one_tree(branch(0, 1, 2, f"{feature}, ==, num, 1.0"), leaf(1), leaf(2))
        for feature in ("trans_a", "trans_b", "align", "const_rhs", "conv")
    },
}


def test_example():
    heuristics = mlgo.loads(VERSION_2)
    assert heuristics.query("gemm-config", "sm90", "bf16", m=1, n=1, k=1) == HOPPER
    assert heuristics.query("gemm-config", "sm90", "bf16", m=1, n=1, k=1, align=4) == Choice("tiled")
    assert mlgo.dumps(heuristics) == VERSION_2


@pytest.mark.parametrize("word", NEW_CONTENT)
def test_new_content_needs_the_header(word):
    text = NEW_CONTENT[word]
    cause = refusal(text).cause
    assert cause == f"{word!r} needs version 2 of the format: set the header to 'gemm-version, [2,0,0]'"
    for version in ("2,0,0", "3,1,0"):
        assert mlgo.loads(edit("1,2,1", version, text)).version == 2


@pytest.mark.parametrize(
    ("old", "new"),
    [("f32", "f8"), ("workload", "sparsity"), ("<=", "!="), ("l, 1", "q, 1"), ("0,1,0]", "0,1,0,0]")],
)
def test_unknown_content_under_a_later_header(old, new):
    text = edit(old, new)
    assert "version 4 and needs a newer release" in refusal(edit("[1,2,1]", "[4,0,0]", text)).cause
    assert "newer release" not in refusal(edit("[1,2,1]", "[2,0,0]", text)).cause


def test_a_needless_header_is_not_written_back():
    assert "[1,2,1]" in mlgo.dumps(mlgo.loads(edit("[1,2,1]", "[2,0,0]", VERSION_1)))


def test_choice_text():
    assert str(HOPPER) == "hopper [block_m=128, block_n=256, stages=4]"
    assert str(Choice("tiled", ())) == "tiled []"
    assert str(Choice("tiled", [("pad", True)])) == "tiled [pad=1]"


@pytest.mark.parametrize(
    ("text", "choice"),
    [
        (str(HOPPER), HOPPER),
        (" hopper[ block_m = 128,block_n =256\n stages= 004, ] # best\n", HOPPER),
        ("2d-tile []", Choice("2d-tile")),
        ("x [a=true, B_2=FALSE, _=2147483647]", Choice("x", (("a", 1), ("B_2", 0), ("_", 2**31 - 1)))),
    ],
)
def test_parse_choice(text, choice):
    assert Choice.parse(text) == choice
    assert mlgo.loads(edit("tiled []", text, VERSION_2)).trees[0].nodes[1].value == choice


@pytest.mark.parametrize(
    ("text", "column", "cause"),
    [
        ("", 1, "a kernel family"),
        ("Hopper []", 1, "a kernel family"),
        ("hop_per []", 1, "a kernel family"),
        ("x", 2, "expected '['"),
        ("x [a=1", 7, "or ']'"),
        ("x [1, 2]", 4, "name=value"),
        ("x [a]", 5, "'=' after 'a'"),
        ("x [a=]", 6, "a value for 'a'"),
        ("x [a=-1]", 6, "a value for 'a'"),
        ("x [a=1.5]", 6, "a value for 'a'"),
        ("x [a=1b=2]", 6, "a value for 'a'"),
        ("x [a=2147483648]", 6, "at most 2147483647"),
        ("x [a=1, a=1]", 9, "'a' is given twice"),
        ("x [] y", 6, "nothing after"),
    ],
)
def test_bad_choice_text(text, column, cause):
    with pytest.raises(mlgo.MlgoError) as caught:
        Choice.parse(text)
    assert (caught.value.line, caught.value.column) == (1, column)
    assert cause in caught.value.cause


@pytest.mark.parametrize(
    ("family", "fields", "cause"),
    [
        ("Hopper", (), "a family"),
        ("x", [("a-b", 1)], "a pair"),
        ("x", {"ab": 1}, "a pair"),
        ("x", [("a", -1)], "an integer"),
        ("x", [("a", 1), ("a", 2)], "given twice"),
    ],
)
def test_bad_choice(family, fields, cause):
    with pytest.raises(mlgo.MlgoError, match=cause):
        Choice(family, fields)
