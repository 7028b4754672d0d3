"""A 16-bit float is computed in float32, yet must agree with itself wherever the graph is cut."""

import numpy as np
import pytest
from reference import random

import acl
from acl import ops


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_computed_value_equals_its_own_maximum(either, dtype):
    def function(x):
        y = x * x
        return (y == y.max(1, keepdims=True)).sum(0), (y == y.max()).sum()

    x = random((64, 100), dtype)
    for result, expected in zip(acl.fuse(function)(either.tensor(x)), function(x), strict=True):
        assert np.array_equal(result.numpy(), expected)


@pytest.mark.parametrize("returned", [False, True], ids=["inside", "also-returned"])
@pytest.mark.parametrize("shape", [(4, 50), (300, 200)])
def test_no_element_is_below_the_minimum(either, shape, returned):
    @acl.fuse
    def function(x):
        y = x * 0.37
        return y - y.min(), y.min() if returned else None

    for seed in range(6):
        assert function(either.tensor(random(shape, "float16", seed)))[0].numpy().min() == 0


def test_a_product_that_is_stored_is_read_as_stored(quick):
    def function(x, w):
        y = x @ w
        return y, ops.cast(y, "float32")

    x, w = (quick.tensor(random((20, 20), "float16", seed)) for seed in range(2))
    narrow, wide = acl.fuse(function)(x, w)
    assert np.array_equal(narrow.numpy().astype(np.float32), wide.numpy())


def test_a_cast_to_its_own_type_rounds(ctx):
    function = acl.fuse(lambda x: ops.cast(ops.cast(x * 1.37, "float16"), "float32"))
    assert function(ctx.tensor(np.float16([60000, 2048]))).numpy().tolist() == [np.inf, 2806]
