"""Dims compute as integers do, and whatever is assumed of them holds wherever it is said to."""

import operator
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acl
from acl.core._dim import Assumptions, bounds, symbol_of
from acl.core._ranges import Range, at_sizes, evaluator
from acl.core._sizes import common_factor, greater, lesser, same

A, B = acl.Dim("a", max=40), acl.Dim("b", min=0, max=9)
OPERATORS = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, lesser, greater]
FORMULAS = st.recursive(
    st.sampled_from("ab") | st.integers(-6, 12),
    lambda inner: st.tuples(st.sampled_from(OPERATORS), inner, inner),
    max_leaves=7,
)
POINTS = st.tuples(st.integers(1, 40), st.integers(0, 9))


def computed(formula, a, b):
    if isinstance(formula, tuple):
        return formula[0](computed(formula[1], a, b), computed(formula[2], a, b))
    return {"a": a, "b": b}.get(formula, formula)


def sizes(point):
    return tuple(zip(map(symbol_of, (A, B)), point, strict=True))


@settings(max_examples=600)
@given(FORMULAS, FORMULAS, POINTS, st.lists(POINTS, min_size=8, max_size=8))
def test_an_answer_holds_for_every_size_in_its_range(left, right, first, others):
    with Assumptions(sizes(first)).opened() as known:
        try:
            x, y = computed(left, A, B), computed(right, A, B)
        except ZeroDivisionError:
            with pytest.raises(ZeroDivisionError):
                computed(left, *first), computed(right, *first)
            return
        answers, equal = (x < y, x == y), same(x, y)
        (low, high), factor = bounds(x), common_factor(x)
    held, evaluate = Range(known), evaluator([x, y])
    assert sizes(first) in held
    for point in (first, *others):
        if sizes(point) in held:
            u, v = computed(left, *point), computed(right, *point)
            assert evaluate(sizes(point)) == at_sizes((x, y), sizes(point)) == (u, v)
            assert (u < v, u == v) == answers
            assert low <= u <= high
            assert (u % factor if factor else u) == 0
            assert u == v or not equal


def test_equal_formulas_are_one_dim():
    assert (A + 1) * (A - 1) is A * A - 1
    assert (4 * A * B + 8 * A) // (2 * A) is 2 * B + 4
    assert ((A - 1) // 2 + 1 - 1) // 2 is (A - 1) // 4
    assert acl.Dim("a", max=40) is A is pickle.loads(pickle.dumps(A))
    assert acl.Dim("a", max=41) != A
    assert A - A == 0


def test_it_shows_its_name_and_bounds():
    assert (A.name, A.min, A.max) == ("a", 1, 40)
    assert (repr(2 * A + B // 2 - 1), (2 * A - 1).min, (2 * A - 1).max) == ("2 * a + (b // 2) - 1", 1, 79)
    assert repr(acl.TensorDescriptor((A, 3), "f32")) == "TensorDescriptor((a, 3), 'float32')"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: acl.Dim("", max=2), "some text"),
        (lambda: acl.Dim("n", max=2.5), "must be integers"),
        (lambda: acl.Dim("n", max=0), "from 1 to 0"),
        (lambda: acl.Dim("n", min=-1, max=4), "from -1 to 4"),
        (lambda: range(A), "the value of a is known only at run time"),
        (lambda: A < 8, "known only at run time"),
        (lambda: acl.create_context().create_tensor(acl.TensorDescriptor(A, "f32")), "has a Dim"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(acl.InvalidArgumentError, match=message):
        call()
