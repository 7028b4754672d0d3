"""Loads and stores at the edges of tensors. They are run on the device and under Oclgrind."""

import numpy as np
from writer.support import run

from acl.writer import KernelWriter, TensorSampler

IMAGE = np.arange(1, 36, dtype=np.float32).reshape(5, 7)
MARGIN = 12


def windows(ctx, padding, first=-5, last=9, dilation=(1, 1), **options):
    """A 2 x 4 tile from each corner in [first, last), against a padded copy of the image."""
    w = KernelWriter()
    image, out = (
        w.declare_tensor_argument("image", "float32", 2),
        w.declare_tensor_argument("out", "float32", 4),
    )
    i, j = w.op_get_global_id(0), w.op_get_global_id(1)
    tile = w.op_load(image, i + first, j + first, height=2, width=4, dilation=dilation, **options)
    w.op_store(out, tile, 0, 0, i, j)
    count, padded, (down, across) = last - first, np.pad(IMAGE, MARGIN, **padding), dilation
    corners = range(MARGIN + first, MARGIN + last)
    expected = [[padded[y::down, x::across][:2, :4] for x in corners] for y in corners]
    result = run(ctx, w, (count, count), IMAGE, np.full((count, count, 2, 4), np.nan, np.float32))[1]
    np.testing.assert_array_equal(result, expected)


def border(ctx):
    windows(ctx, {})


def filled_and_dilated(ctx):
    windows(ctx, {"constant_values": -np.inf}, dilation=(3, 2), fill=-np.inf)


def nearest(ctx):
    windows(ctx, {"mode": "edge"}, sampler=TensorSampler(x="clamp_to_nearest", y="clamp_to_nearest"))


def one_sided(ctx):
    windows(ctx, {}, 0, sampler=TensorSampler(x="clamp_to_border_max_only", y="clamp_to_border_max_only"))
    windows(ctx, {}, last=4, sampler=TensorSampler(x="skip_less_than_zero", y="skip_less_than_zero"))


def stores_are_cut(ctx):
    w = KernelWriter()
    out = w.declare_tensor_argument("out", "float32", 2)
    x, y = w.op_get_global_id(0) * 4 - 6, w.op_get_global_id(1) * 2 - 3
    w.op_store(out, w.op_load(out, x, y, height=2, width=4) * 2, x, y)
    np.testing.assert_array_equal(run(ctx, w, (5, 6), IMAGE)[0], IMAGE * 2)


def overlapping_min(ctx):
    w = KernelWriter()
    out, i = w.declare_tensor_argument("out", "int32", 1), w.op_get_global_id()
    sampler = TensorSampler(x="overlapping_min")
    w.op_store(out, w.op_load(out, i * 4, width=4, sampler=sampler) + i, i * 4, sampler=sampler)
    for extent, owners in ((11, [0] * 3 + [1] * 4 + [2] * 4), (8, [0] * 4 + [1] * 4), (2, [0, 0])):
        x = 10 * np.arange(extent, dtype=np.int32)
        np.testing.assert_array_equal(run(ctx, w, -(-extent // 4), x)[0], x + owners)


def indirect(ctx):
    w = KernelWriter()
    image, out = (w.declare_tensor_argument(name, "float32", 2) for name in ("image", "out"))
    rows = w.op_load(w.declare_tensor_argument("rows", "int64", 2), height=6)
    w.op_store(out, w.op_load_indirect(image, 1, rows, width=8))
    picks = np.array([[4], [-1], [0], [5], [1 << 32], [-(1 << 63)]])
    expected = np.zeros((6, 8))
    expected[[0, 2], :6] = IMAGE[[4, 0], 1:]
    np.testing.assert_array_equal(run(ctx, w, 1, IMAGE, np.ones((6, 8), np.float32), picks)[1], expected)


def folded_axes(ctx):
    w = KernelWriter()
    x, out = (w.declare_tensor_argument(name, "float32", 5) for name in ("x", "out"))
    bias = w.declare_tensor_argument("bias", "float32", 1)
    column, row, batch = w.op_get_global_id(0) * 2, w.op_get_global_id(1) * 3, w.op_get_global_id(2)
    at = {"x": column, "y": row, "batch": batch, "sampler": TensorSampler(format="dim0_dim1xdim2_1")}
    w.op_store(out, w.op_load(x, height=3, width=2, **at) + w.op_load(bias, height=3, width=2, **at), **at)
    values = np.arange(240, dtype=np.float32).reshape(2, 3, 2, 4, 5)
    result = run(ctx, w, (4, 4, 7), values, np.zeros_like(values), IMAGE[0, :5])[1]
    np.testing.assert_array_equal(result, values + IMAGE[0, :5])


def empty(ctx):
    w = KernelWriter()
    image, out = (w.declare_tensor_argument(name, "float32", 2) for name in ("image", "out"))
    edge = TensorSampler(x="clamp_to_nearest", y="clamp_to_nearest")
    w.op_store(out, w.op_load(image, width=4, fill=2) + w.op_load(image, width=4, fill=3, sampler=edge))
    for nothing in (IMAGE[:0], IMAGE[:, :0]):
        assert run(ctx, w, 1, nothing, IMAGE[:1, :4])[1].tolist() == [[5] * 4]


CASES = [
    empty,
    border,
    filled_and_dilated,
    nearest,
    one_sided,
    stores_are_cut,
    overlapping_min,
    indirect,
    folded_axes,
]
