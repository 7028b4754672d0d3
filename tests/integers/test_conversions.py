"""quantize_linear and dequantize_linear, against NumPy."""

import numpy as np
import pytest

import acl
from acl import ops


def quantized(x, scale, zero, dtype):
    limits = np.iinfo(dtype)
    return np.clip(np.rint(x / scale).astype(np.float64) + zero, limits.min, limits.max).astype(dtype)


@pytest.mark.parametrize("zero", [np.uint8(1), np.uint8(255), np.int8(-128), np.int16(-3)], ids=repr)
def test_ties_go_to_even_before_the_zero_point_is_added(ctx, zero):
    halves = np.arange(-600, 600, dtype=np.float32) / 2
    for scale in np.float32([0.25, 0.1, 3]):
        x = np.concatenate([halves * scale, np.float32([np.inf, -np.inf, 1e30, -1e30])])
        result = ops.quantize_linear(ctx.tensor(x), float(scale), zero).numpy()
        np.testing.assert_array_equal(result, quantized(x, scale, zero, zero.dtype), strict=True)


def test_nan_gives_the_least_code(ctx):
    assert not ops.quantize_linear(ctx.tensor(np.full(1204, np.nan, np.float32)), 0.5, 9).numpy().any()


@pytest.mark.parametrize(("shape", "block_size"), [((7,), 0), ((2, 3, 5), 3)])
def test_scales_along_an_axis_and_in_blocks_with_a_short_last_one(ctx, shape, block_size):
    random = np.random.default_rng(0)
    x = random.standard_normal((2, 7, 5), np.float32)
    scale, zero = (
        random.uniform(0.01, 0.1, shape).astype(np.float32),
        random.integers(-128, 128, shape, np.int8),
    )
    each = [v.repeat(3, 1)[:, :7] if block_size else v[:, None] for v in (scale, zero)]
    given = ctx.tensor(scale), ctx.tensor(zero)
    result = ops.quantize_linear(ctx.tensor(x), *given, block_size=block_size)
    np.testing.assert_array_equal(result.numpy(), wanted := quantized(x, *each, "int8"), strict=True)
    back = ops.dequantize_linear(result, *given, block_size=block_size).numpy()
    np.testing.assert_array_equal(back, (wanted.astype(np.float32) - each[1]) * each[0], strict=True)


def test_bad_scales_and_zero_points(ctx):
    x, codes = ctx.tensor(np.ones((2, 6), np.float32)), ctx.tensor(np.ones((2, 6), np.int8))
    for call, message in [
        (lambda: ops.quantize_linear(x, 0), "scale must not be 0"),
        (lambda: ops.quantize_linear(x, np.nan), "must be a finite"),
        (lambda: ops.quantize_linear(x, 1, 256), "uint8 is from 0 to 255"),
        (lambda: ops.quantize_linear(x, 1, dtype="int32"), "the result must be"),
        (lambda: ops.quantize_linear(x, x[0], axis=0), r"along axis 0, expected \(2,\)"),
        (lambda: ops.quantize_linear(x, x, block_size=4), r"expected \(2, 2\)"),
        (lambda: ops.dequantize_linear(x, 1), "x must be uint8, int8"),
        (lambda: ops.dequantize_linear(codes, codes), "scale must be float32"),
        (lambda: ops.dequantize_linear(codes, 1, 128), "int8 is from -128 to 127"),
    ]:
        with pytest.raises(acl.AclError, match=message):
            call()
