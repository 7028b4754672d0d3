"""Version 3: trees for other kernels than products."""

import pytest
from mlgo_format.samples import VERSION_2, edit, refusal
from typer.testing import CliRunner

import mlgo
from acl.cli._mlgo import app
from mlgo import Branch, Choice, Leaf
from mlgo.fit import fit_tree

VERSION_3 = """<header>
gemm-version, [3,0,0]
ip-type, gpu
</header>
<heuristics-table>
0, sm90, 1, f16, best-performance, static, reduce-config, [outer,length,inner]
</heuristics-table>
<heuristic, 0>
b, 0, var, rows, <=, num, 16.0, 1, 2
l, 1, reduce-config, rows [parts=64]
l, 2, reduce-config, built-in []
</heuristic>
"""
KEY = "reduce-config", "sm90", "f16"
SPLIT, BUILT_IN = Choice.parse("rows [parts=64]"), Choice("built-in")


def test_example():
    heuristics = mlgo.loads(VERSION_3)
    assert heuristics.query(*KEY, outer=4, length=9, inner=4) == SPLIT
    assert heuristics.query(*KEY, outer=4, length=9, inner=5, passes=2) == BUILT_IN
    assert mlgo.dumps(heuristics) == VERSION_3


@pytest.mark.parametrize("header", ["[1,2,1]", "[2,0,0]"])
def test_a_new_kind_needs_the_header(header):
    assert "needs version 3" in refusal(edit("[3,0,0]", header, VERSION_3)).cause


def test_a_needless_header_is_not_written_back():
    assert mlgo.dumps(mlgo.loads(edit("[2,0,0]", "[3,0,0]", VERSION_2))) == VERSION_2


@pytest.mark.parametrize(("kind", "feature"), [("reduce-config", "m"), ("gemm-config", "length")])
def test_a_tree_asks_only_about_its_own_kind(kind, feature):
    text = VERSION_3.replace("reduce-config", kind).replace("var, rows", f"var, {feature}")
    assert "expected a feature" in refusal(text).cause
    with pytest.raises(mlgo.MlgoError, match=f"a feature of a {kind} tree"):
        mlgo.Tree(kind, "sm90", "f16", [Branch(0, feature, "<", 1, 1, 2), Leaf(1, SPLIT), Leaf(2, SPLIT)])


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"outer": 1, "length": 1}, "needs inner"),
        ({"outer": 1, "length": 1, "inner": 1, "m": 1}, "has no 'm'"),
        ({"outer": -1, "length": 1, "inner": 1}, "outer"),
    ],
)
def test_a_bad_query_says_why(query, cause):
    with pytest.raises(mlgo.MlgoError, match=cause):
        mlgo.loads(VERSION_3).query(*KEY, **query)


def test_a_fitted_tree_defers_far_from_its_queries():
    queries = [{"outer": outer, "length": 1000, "inner": 1} for outer in (1, 2, 400, 800)]
    tree = fit_tree(*KEY, queries, [SPLIT, BUILT_IN], [[1, 3], [1, 3], [3, 1], [3, 1]], elsewhere=BUILT_IN)
    changes = {}, {"length": 1500}, {"length": 5000}, {"outer": 600}, {"passes": 2}
    answers = [mlgo.Heuristics([tree]).query(*KEY, **queries[0] | each) for each in changes]
    assert answers == [SPLIT, SPLIT, BUILT_IN, BUILT_IN, BUILT_IN]


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        ("outer=1 length=9 inner=1", 0, "rows [parts=64]"),
        ("outer=1", 1, "needs length, inner"),
        ("-m 1 -n 1 -k 1", 1, "reduce-config takes outer"),
        ("outer=x", 2, "whole number"),
    ],
)
def test_the_command_takes_features(tmp_path, words, status, text):
    (tmp_path / "f").write_text(VERSION_3)
    result = CliRunner().invoke(app, ["query", str(tmp_path / "f"), *words.split()], env={"COLUMNS": "200"})
    assert (result.exit_code, text in result.output) == (status, True), result.output
