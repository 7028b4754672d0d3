"""Reductions and normalisations, along rows, across them, and too long for one work-group."""

import numpy as np
import pytest
from fusion.support import check
from reference import FLOATS, random

from acl import ops


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2)])
def test_any_axes(either, axis):
    def function(o, x):
        return x.sum(axis), x.max(axis, keepdims=True), x.min(axis), x.mean(axis)

    check(either, function, random((5, 6, 37)))


@pytest.mark.parametrize(("dtype", "axis"), list(zip(FLOATS, [1, -1, (0, 2)], strict=True)))
def test_normalisations(either, dtype, axis):
    def function(o, x, w):
        return o.log_softmax(x, axis), o.layer_norm(x, w, w, axis=axis), o.rms_norm(x, w, axis=axis, eps=0.1)

    check(either, function, random((3, 70, 19), dtype), random(19, dtype, 1))


@pytest.mark.parametrize(("shape", "axis"), [((2, 83, 3), 2), ((2, 11, 83), 1), ((2, 3, 83), 2)])
def test_short_rows_and_ragged_wide_ones(quick, shape, axis):
    def function(o, x, n):
        return o.softmax(x, axis), x.sum(axis), n.min(axis), x + x[0, 0]

    check(quick, function, random(shape), (random(shape, seed=1) * 100).astype("int16"))


def test_small_softmax_weights_keep_their_relative_accuracy(ctx):
    x = np.linspace(0, -80, 1024, dtype=np.float32)[None]
    powers = np.exp(x.astype(float))
    error = ops.softmax(ctx.tensor(x)).numpy() / (powers / powers.sum()) - 1
    assert (abs(error) < 1e-6 + 1e-7 * abs(x)).all()


@pytest.mark.parametrize("shape", [(3, 1024), (2, 20001), (1, 300001)])
def test_long_rows(either, shape):
    check(either, lambda o, x: o.softmax(x) * shape[1], random(shape), bound=1e-4)


@pytest.mark.parametrize("shape", [(100003,), (40000, 3)])
def test_sums_in_parts(either, shape):
    check(either, lambda o, x: (x.mean(0), (-x).max(0)), random(shape) + 100)


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint16", "uint64", "bool"])
def test_integers(either, dtype):
    x = np.random.default_rng(0).integers(-128, 128, (4, 21)).astype(dtype)
    check(either, lambda o, x: (x.sum(1), o.prod(x, 1), x.max(1), x.min(1)), x)


def test_special_values_stay_in_their_rows(either):
    x = random((6, 21))
    x[0, 20], x[1, 0], x[2, 3:], x[3], x[4] = np.nan, np.inf, -np.inf, -np.inf, x[4] * 1e4
    check(either, lambda o, x: (x.max(1), x.min(1), o.softmax(x)), x)


def test_half_precision_is_summed_in_float(ctx):
    x = np.ones((2, 4096), np.float16)
    x[1] = np.repeat([1024, -1024], 2048)
    assert ctx.tensor(x).sum(1).numpy().tolist() == [4096, 0]


def test_a_long_sum_across_rows_keeps_its_accuracy(ctx):
    check(ctx, lambda o, x: x.sum(0), np.full((30000, 8), 0.1, np.float32), bound=5e-5)


def test_variance_survives_a_large_mean(ctx):
    check(ctx, lambda o, x: o.layer_norm(x), random((3, 64)) + 1000, bound=1e-3)


def test_no_elements(ctx):
    x = ctx.tensor(np.zeros((0, 2), np.float32))
    assert ops.prod(x, 0).numpy().tolist() == [1, 1]
    assert np.isnan(x.mean().numpy())
    assert ops.softmax(x, 0).shape == ops.layer_norm(x, axis=0).shape == (0, 2)
    with pytest.raises(ValueError, match="no max of no elements"):
        x.max(0)
