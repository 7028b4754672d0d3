"""The rules on entries, trees and nodes, for files and for objects built in code."""

import copy
import dataclasses
import math
import pickle

import numpy as np
import pytest
from mlgo_format.samples import block, branch, chain, document, entry, leaf, one_tree, refusal

import mlgo
from mlgo import Branch, Choice, Heuristics, Leaf, Tree

ROOT = Leaf(0, "native")


def tree(nodes=(ROOT,), kind="gemm-type", target="g77", dtype="f32", **columns):
    return Tree(kind, target, dtype, nodes, **columns)


def many_trees(count):
    return document(
        [entry(i, target=f"g{i}") for i in range(count)], [block(leaf(0), entry_id=i) for i in range(count)]
    )


BAD_FILES = {
    "repeated entry id": (document([entry(), entry(target="g78")]), 4, "entry 0 is defined twice"),
    "ids that saturate": (document([entry(2**31), entry(2**32, "g78")]), 4, "defined twice"),
    "repeated key": (document([entry(0), entry(1, cores=4)]), 4, "already a gemm-type tree"),
    "101 entries": (many_trees(101), 103, "at most 100 trees"),
    "entry with no tree": (document([entry(0), entry(1, "g78")], [block(leaf(0))]), 4, "entry 1 has no tree"),
    "tree with no entry": (document([], [block(leaf(0))]), 4, "tree 0 has no entry"),
    "empty tree": (one_tree(), 5, "no nodes"),
    "no root": (one_tree(leaf(1)), 5, "no node 0"),
    "repeated node": (one_tree(leaf(0), leaf(0)), 7, "node 0 is defined twice"),
    "node repeated in a later block": (one_tree(leaf(0)) + "\n" + block(leaf(0)), 9, "defined twice"),
    "missing child": (one_tree(leaf(1), branch(0, 1, 2)), 7, "node 2, which is not defined"),
    "own child": (one_tree(branch(0, 0, 1), leaf(1)), 6, "node 0, which is already reached"),
    "cycle": (one_tree(branch(0, 1, 2), branch(1, 3, 0), leaf(2), leaf(3)), 7, "already reached"),
    "shared child": (one_tree(branch(0, 1, 2), branch(1, 2, 3), leaf(2), leaf(3)), 7, "already reached"),
    "both children one node": (one_tree(branch(0, 1, 1), leaf(1)), 6, "already reached"),
    "stray leaf": (one_tree(leaf(0), leaf(5)), 7, "node 5 cannot be reached"),
    "stray cycle": (one_tree(leaf(0), branch(1, 2, 2), branch(2, 1, 1)), 7, "node 1 cannot be reached"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_file(name):
    text, line, cause = BAD_FILES[name]
    error = refusal(text)
    assert error.line == line
    assert cause in error.cause


def test_a_hundred_trees():
    assert mlgo.loads(many_trees(100)).targets == tuple(sorted(f"g{i}" for i in range(100)))


@pytest.mark.slow
def test_the_largest_and_deepest_tree():
    deepest = chain(49_999)
    text = mlgo.dumps(deepest)
    loaded = mlgo.loads(text)
    assert loaded == deepest
    assert hash(loaded) == hash(deepest)

    error = refusal(text.replace("</heuristic>", f"{leaf(200_000)}\n{leaf(200_001)}\n</heuristic>"))
    assert error.line == 8 + 100_001
    assert "at most 100000 nodes" in error.cause
    with pytest.raises(mlgo.MlgoError, match="at most 100000 nodes"):
        tree((*deepest.trees[0].nodes, Leaf(200_000, "native"), Leaf(200_001, "native")))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Branch(0, "flops", "<", 1, 1, 2), "a feature"),
        (lambda: Branch(0, "m", "!=", 1, 1, 2), "an operator"),
        (lambda: Branch(0, "m", "<", -1, 1, 2), "a threshold"),
        (lambda: Branch(0, "m", "<", math.nan, 1, 2), "a threshold"),
        (lambda: Branch(0, "m", "<", 1e39, 1, 2), "a threshold"),
        (lambda: Branch(0, "m", "<", 10**400, 1, 2), "a threshold"),
        (lambda: Branch(0, "m", "<", "1.0", 1, 2), "a threshold"),
        (lambda: Branch(0, "m", "<", 1, 1.0, 2), "if_true must be an integer"),
        (lambda: Leaf(2**31, "native"), "id must be an integer"),
        (lambda: Leaf(0, "mmul"), "a GEMM type"),
        (lambda: Leaf(0, (1, -1, 1)), "a leaf's item"),
        (lambda: Leaf(0, 4), "a leaf's value"),
        (lambda: tree(kind="conv"), "a heuristic type"),
        (lambda: tree(dtype="f64"), "a data type"),
        (lambda: tree(target="7g"), "a target"),
        (lambda: tree(target="a,b"), "a target"),
        (lambda: tree(target="g77 "), "a target"),
        (lambda: tree(target=""), "a target"),
        (lambda: tree(cores=-1), "cores"),
        (lambda: tree(priority="low"), "a priority"),
        (lambda: tree(behaviour="odd"), "a behaviour"),
        (lambda: tree(variables=["m]"]), "a variable"),
        (lambda: tree(variables="mnk"), "a sequence"),
        (lambda: tree([]), "no nodes"),
        (lambda: tree(["native"]), "a Branch or a Leaf"),
        (lambda: tree([ROOT, ROOT]), "defined twice"),
        (lambda: tree([Branch(0, "m", "<", 1, 1, 1), Leaf(1, "native")]), "already reached"),
        (lambda: tree([Leaf(0, (1, 2, 3))]), "must hold a GEMM type"),
        (lambda: tree(kind="gemm-config"), "must hold a Choice"),
        (lambda: tree([Leaf(0, Choice("x"))], kind="gemm-config-native"), "must hold 3 integers"),
        (lambda: Heuristics([ROOT]), "expected a Tree"),
        (lambda: Heuristics([tree(), tree(cores=2)]), "already a gemm-type tree"),
        (lambda: Heuristics([tree(target=f"g{i}") for i in range(101)]), "at most 100 trees"),
    ],
)
def test_bad_object(build, cause):
    with pytest.raises(mlgo.MlgoError, match=cause) as caught:
        build()
    assert str(caught.value) == caught.value.cause


def test_objects_hold_what_a_file_would():
    nodes = [
        Leaf(2, np.array([4, 4, 4, 2, 2, 0, 1, 7, 0])),
        Leaf(np.int64(1), [2, 2, 2, 1, 1, False, True, False, False]),
        Branch(0, "m", "<", np.float64(0.1), 1, 2),
    ]
    built = Heuristics([tree(nodes, kind="gemm-config-reshaped")])
    assert repr(mlgo.loads(mlgo.dumps(built))) == repr(built)
    assert built.trees[0].nodes[2].value == (4, 4, 4, 2, 2, 0, 1, 1, 0)


def test_objects_are_frozen_and_can_be_copied():
    heuristics = chain(2000)
    first = heuristics.trees[0]
    for value, name in [(heuristics, "trees"), (first, "target"), (first.nodes[0], "id"), (ROOT, "value")]:
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(value, name, None)
    for twin in (copy.deepcopy(heuristics), pickle.loads(pickle.dumps(heuristics))):
        assert twin == heuristics
        assert twin.query("gemm-type", "g77", "f32", m=3, n=1, k=1) == "native"
    assert dataclasses.replace(first, target="g78").nodes == first.nodes
