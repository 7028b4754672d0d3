"""Tiny cases for a slow simulator. Each tensor fills its buffer, so one step outside it is reported."""

from itertools import product

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from quantized.weights import weights as quantized_weights
from reference import assert_close, random, small_integers, wide
from writer import sampling

import acl
from acl import ops
from acl.kernels._registry import search_space
from acl.samples import default_for, error_of, small_samples, takes, tolerance_of

# Small blocks, so that a tiny product spans several. The first config of each family meets every transpose.
PORTABLE_CONFIGS = {
    "native": ["", "m0=3, n0=3, k0=3"],
    "reshaped": ["", "m0=3, n0=2, k0=3, v0=2, h0=3, interleave_lhs=1, interleave_rhs=1, transpose_rhs=1"],
    "reshaped-only-rhs": ["", "m0=1, n0=3, k0=8, h0=2, interleave_rhs=1"],
    "cpu": ["m0=3, vectors=2, block_m=2, block_n=1, block_k=8", "m0=2, vectors=1"],
    "cpu-skinny": ["", "m0=2, streams=2, block_n=64"],
    "winograd": ["m0=2, vectors=1, block_m=2, block_n=1, block_k=8", "m0=4, vectors=2"],
    "tiled": ["block_m=16, block_n=16, split_k=1", "block_m=8, block_n=16, block_k=4, split_k=3"],
    "skinny": ["lanes=4, slices=4, split_k=1", "m0=2, n0=1, k0=1, lanes=3, slices=5, split_k=3"],
}
# Convolutions take their config from a file.
HEURISTICS = """
<header>
gemm-version, [2,0,0]
ip-type, gpu
</header>
<heuristics-table>
0, gpu, 1, f32, best-performance, static, gemm-config, [m,n,k,b]
1, gpu, 1, f16, best-performance, static, gemm-config, [m,n,k,b]
</heuristics-table>
<heuristic, 0>
l, 0, gemm-config, {1}
</heuristic>
<heuristic, 1>
l, 0, gemm-config, {0}
</heuristic>
"""


def configs(family):
    return [f"{family} [{fields}]" for fields in PORTABLE_CONFIGS[family]]


def placed(ctx, values, transposed=False):
    return ctx.tensor(values.mT).mT if transposed else ctx.tensor(values)


def gemm(ctx, family):
    if family == "winograd":
        winograd(ctx)
        return
    usual, unusual = configs(family)
    runs = [(usual, "float32", (17, 19, 21), each) for each in product((False, True), repeat=2)]
    runs += [(usual, "float16", (8, 24, 40), (each, each)) for each in (False, True)]
    runs += [(unusual, "float32", (7, 5, 67), (False, True))]
    for config, dtype, (m, n, k), transposes in runs:
        x, w = small_integers((m, k), dtype, 1), small_integers((k, n), dtype, 2)
        a, b = map(placed, (ctx, ctx), (x, w), transposes)
        result = acl.gemm(a, b, config=config).numpy()
        np.testing.assert_array_equal(result, wide(x) @ wide(w), f"{config} {dtype} {transposes}")

    shapes = [(2, 5, 37), (37, 11), (2, 5, 11), (11,)]
    x, w, z, bias = (small_integers(shape, "float16", seed) for seed, shape in enumerate(shapes))
    a, b, c, d = map(ctx.tensor, (x, w, z, bias))
    options = {"beta": 2, "bias": d.descriptor, "activation": "relu", "constant_rhs": True, "config": unusual}
    op = acl.Gemm(ctx, a.descriptor, b.descriptor, c.descriptor, **options)
    expected = np.maximum(wide(x) @ wide(w) + 2 * wide(z) + wide(bias), 0)
    np.testing.assert_array_equal(op(a, b, c, bias=d, out=c).numpy(), expected)
    convolution(ctx)


def check(ctx, function, expected, *arrays):
    assert_close(acl.fuse(function)(*map(ctx.tensor, arrays)).numpy(), expected)


def elementwise(ctx):
    x = 10 * random((5, 19))
    tensor = ctx.tensor(x)
    np.testing.assert_array_equal(tensor.T.copy().numpy(), x.T)
    np.testing.assert_array_equal(tensor[::-1, ::2].copy().numpy(), x[::-1, ::2])
    for dtype in ("float16", "bfloat16", "int8", "int64", "bool"):
        np.testing.assert_array_equal(
            wide(tensor.astype(dtype).numpy()), wide(x.astype(acl.DataType(dtype).numpy))
        )
    for values in (x, random((4, 16), "float16")):
        tensor = ctx.tensor(values)
        acl.Activation(ctx, tensor.descriptor, "leaky_relu", 0.5)(tensor, out=tensor)
        assert_close(tensor.numpy(), np.maximum(wide(values), wide(values) / 2))

    for dtype, columns in (("float32", 19), ("float16", 16)):
        arrays = [random(shape, dtype, seed) for seed, shape in enumerate([(3, columns), (columns,), (3, 1)])]
        x, y, z = map(wide, arrays)
        expected = np.where(x > z, np.exp(x + y), (x + y) * z)
        check(ctx, lambda x, y, z: ops.where(x > z, ops.exp(x + y), (x + y) * z), expected, *arrays)

    x, w, bias, r = (random(shape, seed=seed) for seed, shape in enumerate([(9, 13), (13, 7), (7,), (9, 7)]))
    check(
        ctx, lambda x, w, b, r: ops.relu(x @ w + b) + r, np.maximum(wide(x) @ w + bias, 0) + r, x, w, bias, r
    )


def movement(ctx):
    x, y = random((3, 7), seed=1), random((3, 10), seed=2)
    widths = ((1, 2), (5, 6))
    for mode in ("constant", "edge", "reflect", "wrap"):
        check(ctx, lambda x, mode=mode: ops.pad(x, widths, mode=mode) * 2, np.pad(x, widths, mode) * 2, x)
    check(ctx, lambda x, y: ops.concat([x, y, x], 1) + 1, np.concatenate([x, y, x], 1) + 1, x, y)
    check(ctx, lambda x, y: ops.concat([x, y[:, 3:]]), np.concatenate([x, y[:, 3:]]), x, y)
    check(ctx, lambda y: y.T.reshape(5, 6)[::-1, 1:] + 1, y.T.reshape(5, 6)[::-1, 1:] + 1, y)
    for axis, dtype in ((0, np.int32), (1, np.int64)):
        extent, limits = x.shape[axis], np.iinfo(dtype)
        indices = np.array(
            [0, -1, extent - 1, -extent, extent, -extent - 1, 99, limits.max, limits.min], dtype
        )
        inside = (indices >= -extent) & (indices < extent)
        expected = np.take(x, indices * inside, axis) * np.expand_dims(inside, 1 - axis)
        check(ctx, lambda x, indices, axis=axis: ops.gather(x, indices, axis, fill=0), expected, x, indices)
        with pytest.raises(IndexError):
            check(ctx, lambda x, indices, axis=axis: ops.gather(x, indices, axis), expected, x, indices)


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def reductions(ctx):
    x = random((3, 5, 19))
    for axis in (0, 1, 2, (0, 2), None):
        check(ctx, lambda x, axis=axis: ops.sum(x * x, axis), (wide(x) ** 2).sum(axis), x)
    check(ctx, lambda x: ops.max(x, 1), x.max(1), x)
    for values, axis in ((x, -1), (x, 1), (random((2, 64), "float16"), -1), (random((1, 2101)), -1)):
        check(ctx, lambda x, axis=axis: ops.softmax(x * 2, axis), softmax(wide(values) * 2, axis), values)
    r, weight = random(x.shape, seed=1), random((19,), seed=2)
    total = wide(x) + r
    normal = (total - total.mean(-1, keepdims=True)) / np.sqrt(total.var(-1, keepdims=True) + 1e-5)
    check(ctx, lambda x, r, w: ops.layer_norm(x + r, w, w), normal * weight + weight, x, r, weight)


def attention(ctx):
    for dtype, size, causal in (("float32", 5, True), ("float16", 16, False)):
        shapes = [(2, 7, size), (2, 19, size), (1, 19, size + 2), (19,)]
        q, k, v, mask = (random(shape, dtype, seed) for seed, shape in enumerate(shapes))
        scores = np.where(np.tri(7, 19) >= causal, wide(q) @ wide(k).mT / size**0.5 + mask, -np.inf)
        check(ctx, lambda *t, c=causal: ops.attention(*t, causal=c), softmax(scores, -1) @ v, q, k, v, mask)
    for queries, length in ((2, 19), (2, 11), (7, 19)):
        shapes = [(4, queries, 9), (2, 19, 9), (2, 19, 5), (19,)]
        q, k, v, mask = (random(shape, "float32", seed) for seed, shape in enumerate(shapes))
        seen = np.tri(queries, 19, length - queries, bool)
        scores = np.where(seen, wide(q) @ wide(k).repeat(2, 0).mT / 3 + mask, -np.inf)
        wanted = softmax(scores, -1) @ v.repeat(2, 0)
        check(ctx, lambda *t: ops.attention(*t, causal=True), wanted, q, k, v, mask, np.array([length]))


def windows(x, stride, fill=0.0):
    """The 3 x 3 windows of NHWC images padded by 1, as (n, y, x, c, 3, 3)."""
    padded = np.pad(wide(x), ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=fill)
    return sliding_window_view(padded, (3, 3), (1, 2))[:, ::stride, ::stride]


def convolution(ctx):
    for dtype, channels, stride in (("float32", 3, 1), ("float16", 8, 2)):
        shapes = [(2, 5, 4, channels), (5, 3, 3, channels), (5,)]
        x, w, bias = (random(shape, dtype, seed) for seed, shape in enumerate(shapes))
        expected = np.maximum(np.einsum("nyxcij,oijc->nyxo", windows(x, stride), wide(w)) + bias, 0)
        check(ctx, lambda *t, s=stride: ops.relu(ops.conv2d(*t, stride=s, padding=1)), expected, x, w, bias)


def winograd(ctx):
    for dtype in ("float32", "float16"):
        x, w = small_integers((2, 5, 3, 11), dtype, 1), small_integers((9, 3, 3, 11), dtype, 2)
        x[1, 4, 2, 10] = np.nan
        expected = np.einsum("nyxcij,oijc->nyxo", windows(x, 1), wide(w))
        np.testing.assert_array_equal(ops.conv2d(ctx.tensor(x), ctx.tensor(w), padding=1).numpy(), expected)


def images(ctx):
    x, w = random((1, 5, 4, 5)), random((5, 3, 3, 1), seed=1)
    expected = np.einsum("nyxcij,cij->nyxc", windows(x, 1), w[..., 0])
    check(ctx, lambda x, w: ops.conv2d(x, w, padding=1, groups=5), expected, x, w)
    check(ctx, lambda x: ops.max_pool2d(x, 3, stride=2, padding=1), windows(x, 2, -np.inf).max((4, 5)), x)
    expected = np.nanmean(windows(x, 2, np.nan), (4, 5))
    check(ctx, lambda x: ops.avg_pool2d(x, 3, stride=2, padding=1), expected, x)
    check(ctx, lambda x: ops.global_avg_pool2d(x), wide(x).mean((1, 2), keepdims=True), x)

    check(ctx, lambda x: ops.resize(x, scale=2, mode="nearest"), x.repeat(2, 1).repeat(2, 2), x)
    rows, columns = (interpolation(old, new) for old, new in ((5, 7), (4, 9)))
    check(ctx, lambda x: ops.resize(x, (7, 9)), np.einsum("nijc,iy,jx->nyxc", x, rows, columns), x)


def interpolation(old, new):
    places = (np.arange(new) + 0.5) * old / new - 0.5
    return np.array([np.interp(places, np.arange(old), unit) for unit in np.eye(old)])


def family(ctx, kind, name):
    """Its default and the last config of its search space, on each small sample that they take."""
    runs = 0
    for sample in [*small_samples(kind, "f32"), *small_samples(kind, "f16")[:2]]:
        if not (config := default_for(sample, name, ctx.device)):
            continue
        others = [x for x in search_space(name, sample.data_type, ctx.device) if takes(sample, x, ctx.device)]
        for each in dict.fromkeys([config, *others[-1:]]):
            assert error_of(ctx, sample, each) <= tolerance_of(sample), f"{each} on {sample}"
            runs += 1
    assert runs


def integers(ctx, name):
    for sample in small_samples("gemm", "qasymm8")[1:]:
        assert error_of(ctx, sample, acl.configs.parse(f"{name} []")) == 0, f"{name} on {sample}"


def weights(ctx):
    """Packing, gathering and both directions of multiplying, with a short last block and panel."""
    for name, k in ("int4-16", 40), ("q5_1", 32), ("iq4_nl", 32):
        q, values = quantized_weights(ctx, name, (33, k))
        np.testing.assert_array_equal(ops.gather(q, ctx.tensor(np.array([32]))).numpy(), values[32:])
        for right, expected, rows in (q.T, values.T, 1), (q, values, 2):
            x = random((rows, expected.shape[0]))
            assert_close((ctx.tensor(x) @ right).numpy(), wide(x) @ expected)


def samplers(ctx):
    for case in sampling.CASES:
        case(ctx)


FAULTS = """
kernel void faults(global const float *x, global float *y)
{
    const int i = get_global_id(0);
    y[i / 4] = x[i + 1];
}
"""


def faults(ctx):
    """A read of one element past the end, and two items that write one place."""
    kernel = ctx.compile_context.create_kernel("faults", "faults", FAULTS)
    x, y = ctx.tensor(np.arange(6, dtype=np.float32)), ctx.tensor(np.zeros(2, np.float32))
    ctx.default_queue.launch(kernel, 6, 1, x, y)
    ctx.default_queue.finish()


def routines(ctx):
    from tests.fusion import test_routines as checks

    checks.check_sort(ctx, 77, 40, True)
    checks.check_sort(ctx, 35, 3, False, "int64")
    checks.check_running_sum(ctx, 300)
    checks.check_scatter(ctx, "none")
    checks.check_scatter(ctx, "add")
    checks.check_suppression(ctx, 90, 90)
    for cell, size in ("lstm", 8), ("gru", 13), ("gru-after", 16):
        checks.check_recurrence(ctx, cell, size)
