"""Queries, against float32 arithmetic done by NumPy."""

import itertools
import random

import numpy as np
import pytest
from mlgo_format.samples import ONLY_RHS, VERSION_1, chain, one_tree

import mlgo

EXAMPLE = mlgo.loads(VERSION_1)
COMPARISONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": lambda value, threshold: np.abs(value - threshold) < np.float32(0.0001),
}


def holds(feature, operator, threshold, **problem):
    root = mlgo.Branch(0, feature, operator, threshold, 1, 2)
    tree = mlgo.Tree("gemm-type", "t", "f32", [root, mlgo.Leaf(1, "native"), mlgo.Leaf(2, "reshaped")])
    problem = {"m": 1, "n": 1, "k": 1} | problem
    return mlgo.Heuristics([tree]).query("gemm-type", "t", "f32", **problem) == "native"


def numpy_features(sizes):
    m, n, k, b = np.array(sizes, np.uint64).astype(np.float32)
    with np.errstate(all="ignore"):
        ratios = {"r_mn": m / n, "r_mk": m / k, "r_nk": n / k, "r_mnk": m / (n / k)}
        return {"m": m, "n": n, "k": k, "b": b, "workload": np.float32(np.float64(m * n * b) / 20), **ratios}


def shapes():
    generator = random.Random(1)
    yield from itertools.product((0, 3), repeat=4)
    yield from [(2**24 + 1,) * 4, (2**32 - 1,) * 4, (2**53,) * 4, (2**53, 2**53, 1, 0)]
    for _ in range(60):
        yield tuple(generator.randrange(1, 2 ** generator.randint(1, 32)) for _ in range(4))


def test_features_and_comparisons_are_float32():
    for sizes in shapes():
        problem = dict(zip("mnkb", sizes, strict=True))
        for feature, value in numpy_features(sizes).items():
            near = value if np.isfinite(value) else np.float32(1)
            edge = near + np.float32(0.0001)
            thresholds = [near, np.nextafter(near, np.float32(0)), np.nextafter(near, np.float32("inf"))]
            thresholds += [edge, np.nextafter(edge, np.float32(0))]
            for threshold, (operator, compare) in itertools.product(thresholds, COMPARISONS.items()):
                case = (feature, operator, threshold)
                assert holds(*case, **problem) == compare(value, threshold), (sizes, case)


def test_equality_is_strictly_within_the_tolerance():
    tolerance = np.float32(0.0001)
    assert not holds("m", "==", tolerance, m=0)
    assert holds("m", "==", np.nextafter(tolerance, np.float32(0)), m=0)
    assert holds("r_mn", "==", 0.3333, m=1, n=3)


def test_example():
    assert EXAMPLE.query("gemm-type", "g77", "f32", m=64, n=32, k=16) == "native"
    assert EXAMPLE.query("gemm-type", "g77", "f32", m=64, n=32, k=16, b=2) == "reshaped-only-rhs"
    assert EXAMPLE.query(ONLY_RHS, "g77", "f32", m=np.int64(1), n=1, k=1) == (3, 8, 4, 2, 0, 1, 0)


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("gemm-config-native", "[4,2,8]", (4, 2, 8)),
        (ONLY_RHS, "[9,8,7,6,5,0,3]", (9, 8, 7, 6, 1, 0, 1)),
        ("gemm-config-reshaped", "[9,8,7,6,5,4,3,0,1]", (9, 8, 7, 6, 5, 1, 1, 0, 1)),
    ],
)
def test_list_leaves(kind, text, value):
    heuristics = mlgo.loads(one_tree(f"l, 0, {kind}, {text}", kind=kind))
    assert heuristics.query(kind, "g77", "f32", m=1, n=1, k=1) == value
    assert len(heuristics.trees[0].item_names) == len(value)


@pytest.mark.parametrize(
    "key",
    [
        ("gemm-config-native", "g77", "f32"),
        ("gemm-type", "G77", "f32"),
        ("gemm-type", "valhall", "f32"),
        ("gemm-type", "g77", "f16"),
        ("gemm-type", "g77", "i32"),
    ],
)
def test_keys_match_exactly(key):
    assert EXAMPLE.tree(*key) is None
    assert EXAMPLE.query(*key, m=1, n=1, k=1) is None


def test_a_query_passes_at_most_1001_branches():
    def answer(depth, m):
        return chain(depth).query("gemm-type", "g77", "f32", m=m, n=1, k=1)

    assert answer(1001, m=5000) == "reshaped"
    assert answer(1002, m=5000) is None
    assert answer(1002, m=1000) == "native"
    assert answer(1002, m=1001) is None


@pytest.mark.parametrize("flag", ["trans_a", "trans_b", "const_rhs", "conv"])
def test_flags(flag):
    assert holds(flag, "==", 0)
    for given in ("trans_a", "trans_b", "const_rhs", "conv"):
        assert holds(flag, "==", 1, **{given: True}) == (given == flag)


def test_align():
    assert holds("align", "==", 16)
    assert holds("align", "==", 2, align=2)
    assert holds("align", "==", 16, align=256)


@pytest.mark.parametrize("problem", [{"m": -1}, {"k": 1.5}, {"b": 2**64}, {"align": 0}, {"align": 12}])
def test_bad_problem(problem):
    with pytest.raises(mlgo.MlgoError, match=f"^{next(iter(problem))} must be"):
        holds("m", "<", 1, **problem)
