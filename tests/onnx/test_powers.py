"""Pow with integers and mixed types, on the device and folded."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper

import acl


@pytest.fixture(params=["xn", "x", ""], ids=["fed", "constant exponent", "folded"])
def power(request, load):
    def power(x, n):
        arrays = {"x": np.asarray(x), "n": np.asarray(n)}
        feed = {name: arrays.pop(name) for name in request.param}
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
            for name, each in feed.items()
        ]
        constants = [numpy_helper.from_array(each, name) for name, each in arrays.items()]
        node, y = helper.make_node("Pow", ["x", "n"], ["y"]), helper.make_empty_tensor_value_info("y")
        graph = helper.make_graph([node], "power", inputs, [y], constants)
        return load(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 15)])).run(None, feed)[0]

    return power


@pytest.mark.parametrize("exponent", ["int64", "uint8", "uint64", "float32"])
@pytest.mark.parametrize("x", [np.int64([-3, 2, 1_000_001]), np.int32([-3, 0, 1_289])], ids=["64", "32"])
def test_whole_powers_of_integers_are_exact(power, x, exponent):
    assert_array_equal(power(x, np.array(3, exponent)), x**3, strict=True)
    assert_array_equal(power(x, np.array([19, 0, 3], exponent)), x ** np.int32([19, 0, 3]), strict=True)


@pytest.mark.parametrize("exponent", ["int8", "float32"])
def test_negative_powers_of_integers_round_towards_zero(power, exponent):
    y = power(np.int64([2, 1, -1, -1, -3]), np.array([-1, -5, -3, -128, -1], exponent))
    assert y.tolist() == [0, 1, -1, 1, 0]


def test_fractional_powers_of_integers_round_down(power):
    x = np.int64([0, 1, 2, 9, 999_999, 1_000_000, 100_001**2 - 1, 100_001**2])
    assert power(x, np.float32(0.5)).tolist() == [math.isqrt(each) for each in x.tolist()]
    y = power(np.int32([4, 81, 10, 7, 1, 5]), np.float32([1.5, 0.25, 2.3, -0.5, 0.3, 3]))
    assert_array_equal(y, np.int32([8, 3, 199, 0, 1, 125]), strict=True)


def test_a_fractional_power_past_float32_is_exact_or_an_error(power):
    try:
        outcome = power(np.int64([(2**25 + 1) ** 2] * 2), np.float32(0.5)).tolist()
    except acl.AclError as error:
        outcome = "cast the base" in str(error)
    assert outcome in ([2**25 + 1] * 2, True)


def test_an_integer_exponent_of_a_float_keeps_its_parity(power):
    x = np.float32([-1, -2, 0.5, 1])
    assert power(x, np.int64(2**40 + 1)).tolist() == [-1, -np.inf, 0, 1]
    assert_allclose(power(x, np.int32([2**24 + 2, -3, 2, 7])), [1, -0.125, 0.25, 1], rtol=1e-6)
