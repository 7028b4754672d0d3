"""An initializer that is also an input is a default."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import acl
from acl.onnx import _passes as passes
from tests.onnx.support import assert_agrees, expected, kinds, model, noise, rewritten

X = np.float32([1, 2])


def affine():
    text = "(float[2] x, float[n] w, float[2] b) => (float[2] y) { n = Neg(b) p = Mul(x, w) y = Sub(p, n) }"
    return model(text, w=[10.0, 10], b=[1.0, 1])


def test_each_may_be_fed_or_left_out_in_any_order(load, ctx):
    session, other = load(affine()), np.float32([3, 5])
    assert [each.name for each in session.get_inputs()] == ["x"]
    listed = [(each.name, each.shape) for each in session.get_overridable_initializers()]
    assert listed == [("w", ["n"]), ("b", [2])]
    for given, wanted in 2 * [
        ({}, [11, 21]),
        ({"w": other}, [4, 11]),
        ({"b": other}, [13, 25]),
        ({"b": ctx.tensor(other), "w": [2.0]}, [5, 9]),
    ]:
        assert_array_equal(session.run(None, {**given, "x": X}), [wanted])
        assert_array_equal(session.run_on_device(None, {**given, "x": X})[0].numpy(), wanted)
    assert session.plan_count == 4


def test_one_that_is_fed_is_checked_like_any_input(load):
    session = load(affine())
    for feed, message in [
        ({"x": X, "b": noise(3)}, r"'b' has the shape \(3,\)"),
        ({"x": X, "b": X.astype(int)}, "'b' is int64"),
        ({"b": X}, "'x' is missing"),
    ]:
        with pytest.raises(acl.InvalidArgumentError, match=message):
            session.run(None, feed)


def test_compiling_with_its_shape_gives_it_a_slot(load):
    session = load(affine())
    assert session.compile().input_slots == {"x": 0}
    assert session.compile({"b": (2,)}).input_slots == {"x": 0, "b": 1}


def test_defaults_are_optimised_as_constants_until_they_are_fed(load):
    text = """(float[1,2,3,3] x, float[2,2,1,1] w, float[2] v, int64[2] shape) => (float[] y) {
        c = Conv(x, w) n = BatchNormalization(c, v, v, v, v) y = Reshape(n, shape) }"""
    source = model(text, w=noise(2, 2, 1, 1), v=[1.0, 2], shape=[2, 9])
    assert kinds(rewritten(source, passes.optimise)) == ["Conv", "Reshape"]
    session = load(source)
    for given in {"v": 3 * X}, {"w": noise(2, 2, 1, 1, seed=1)}, {"shape": np.int64([3, 6])}, {}:
        feed = {"x": noise(1, 2, 3, 3), **given}
        assert_agrees(session.run(None, feed), expected(source, feed))
