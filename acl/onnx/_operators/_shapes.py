"""Operators that read, make or change shapes."""

import math
from itertools import accumulate
from typing import Literal

import numpy as np

from acl.core import Array, Dim, InvalidArgumentError, broadcast_shapes, is_fixed
from acl.onnx._allowance import counted, require_room
from acl.onnx._graph import ModelNode
from acl.onnx._operators._registry import (
    NUMBER,
    Extents,
    Flag,
    Ints,
    Known,
    Site,
    axis_of,
    axis_set,
    distinct_axes,
    ints,
    operator,
)
from acl.onnx._value import Value, concat, each, pad, positions

READ_ONLY_SHAPES = ("Shape", "Size")


@operator("Shape", result="int64")
def shape(x: Value, /, *, start: int = 0, end: int | None = None) -> Value:
    return x.known(x.shape[start:end], object)


@operator("Size", result="int64")
def size(x: Value, /) -> Value:
    return x.known(x.size, object)


def _fill_type(node: ModelNode) -> str:
    value = node.attributes.get("value")
    return value.dtype.name if isinstance(value, np.ndarray) else "float32"


@operator("ConstantOfShape", ["int64"], result=_fill_type, note="Fills with any type")
def constant_of_shape(shape: Extents, /, *, site: Site, value: Array | None = None) -> Value:
    return site.like.known(np.float32(0) if value is None else value.reshape(())).broadcast_to(ints(shape))


@operator("Range", NUMBER)
def arange(
    start: Extents, limit: Extents, delta: Known, /, *, site: Site, stash_type: Literal[1] = 1
) -> Value:
    first, step = start.item(), delta.item()
    if not is_fixed(first, limit.item()) and first % 1 == limit.item() % 1 == step % 1 == 0:
        first, end = (each if isinstance(each, Dim) else int(each) for each in (first, limit.item()))
        places = positions(site.like, (max(0, -((first - end) // int(step))),), 0)
        return (places * int(step) if step != 1 else places) + first
    count = max(0, -int((first - limit.item()) // step))
    require_room(8 * count, f"its {count:,} elements")
    numbers: Array = np.arange(count, dtype=np.int64 if isinstance(step, int) else np.float64)
    numbers *= step
    numbers += first
    return Value(counted(numbers), None)


@operator("Reshape")
def reshape(x: Value, /, shape: Extents, *, allowzero: Flag = 0) -> Value:
    return x.reshape([each if each or allowzero else x.shape[axis] for axis, each in enumerate(ints(shape))])


@operator("Flatten")
def flatten(x: Value, /, *, axis: int = 1) -> Value:
    axis = axis if axis == x.ndim else axis_of(axis, x.ndim)
    return x.reshape((math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@operator("Squeeze")
def squeeze(x: Value, /, axes: Known | None = None, *, site: Site) -> Value:
    """An empty input names no axis. An empty attribute, before opset 13, is as good as none."""
    chosen = None if axes is None or (site.opset < 13 and not axes.size) else axis_set(ints(axes), x.ndim)
    if chosen is not None and any(x.shape[axis] != 1 for axis in chosen):
        raise InvalidArgumentError("an axis whose length is not 1 cannot be squeezed")
    return x.reshape(
        [n for axis, n in enumerate(x.shape) if (n != 1 if chosen is None else axis not in chosen)]
    )


@operator("Unsqueeze")
def unsqueeze(x: Value, /, axes: Known) -> Value:
    added, extents = distinct_axes(ints(axes), x.ndim + axes.size), iter(x.shape)
    return x.reshape([1 if axis in added else next(extents) for axis in range(x.ndim + axes.size)])


@operator("Transpose")
def transpose(x: Value, /, *, perm: Ints | None = None) -> Value:
    return x.transpose(range(x.ndim)[::-1] if perm is None else perm)


@operator("Expand")
def expand(x: Value, shape: Extents, /) -> Value:
    return x.broadcast_to(broadcast_shapes(x.shape, ints(shape)))


@operator("Tile")
def tile(x: Value, repeats: Extents, /) -> Value:
    for axis, count in zip(range(x.ndim), ints(repeats), strict=True):
        if count != 1:
            outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis:])
            tiled = (*x.shape[:axis], count * x.shape[axis], *x.shape[axis + 1 :])
            x = x.reshape((outer, 1, inner)).broadcast_to((outer, count, inner)).reshape(tiled)
    return x


@operator("Concat")
def concatenate(x: Value, /, *rest: Value, axis: int) -> Value:
    return concat([x, *rest], axis_of(axis, x.ndim))


@operator("Split", outputs=None)
def split_up(
    x: Value, /, split: Extents | None = None, *, site: Site, axis: int = 0, num_outputs: int | None = None
) -> list[Value]:
    extent = x.shape[axis := axis_of(axis, x.ndim)]
    if split is None:
        sizes = [-(-extent // site.outputs)] * site.outputs
    elif sum(sizes := ints(split)) != extent or len(sizes) != site.outputs or any(size < 0 for size in sizes):
        raise InvalidArgumentError(f"cannot split {extent} into {site.outputs} parts of {sizes}")
    return [x.cut(axis, slice(end - size, end)) for size, end in zip(sizes, accumulate(sizes), strict=True)]


@operator("Slice")
def sliced(
    x: Value, /, starts: Extents, ends: Extents, axes: Known | None = None, steps: Known | None = None
) -> Value:
    chosen = distinct_axes(range(starts.size) if axes is None else ints(axes), x.ndim)
    strides = [1] * starts.size if steps is None else ints(steps)
    for axis, start, end, step in zip(chosen, ints(starts), ints(ends), strides, strict=True):
        x = x.cut(axis, slice(start if step > 0 else max(start, -x.shape[axis]), end, step))
    return x


@operator("Pad")
def padded(
    x: Value,
    /,
    pads: Extents,
    value: Value | float | None = None,
    axes: Known | None = None,
    *,
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
) -> Value:
    chosen = range(x.ndim) if axes is None else distinct_axes(ints(axes), x.ndim)
    widths, amounts = [(0, 0)] * x.ndim, ints(pads)
    for axis, before, after in zip(chosen, amounts[: len(chosen)], amounts[len(chosen) :], strict=True):
        if (extent := x.shape[axis] + before + after) < 0:
            raise InvalidArgumentError(f"the pads {before} and {after} leave {extent} along axis {axis}")
        if before < 0 or after < 0:
            x = x.cut(axis, slice(max(0, -before), max(0, x.shape[axis] + min(0, after))))
        first = min(max(0, before), extent)
        widths[axis] = first, extent - first - x.shape[axis]
    fill = (
        value
        if isinstance(value, Value) and value.size
        else x.known(value if isinstance(value, float) else 0)
    )
    if mode == "constant" and (not fill.is_known or fill.has_dims):
        is_inside = pad(x.known(True).broadcast_to(x.shape), widths, False)
        return each("where", is_inside, pad(x, widths), fill.reshape(()))
    fill = fill if mode == "constant" else x.known(0)
    return pad(
        x if fill.fits_half or x.dtype != "float16" else x.stored_as("float32"),
        widths,
        fill.array.item(),
        mode,
    )


@operator("DepthToSpace")
def depth_to_space(x: Value, /, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Value:
    (images, channels, height, width), side = x.shape, blocksize
    depth = channels // side**2
    if mode == "DCR":
        blocks = x.reshape((images, side, side, depth, height, width)).transpose((0, 3, 4, 1, 5, 2))
    else:
        blocks = x.reshape((images, depth, side, side, height, width)).transpose((0, 1, 4, 2, 5, 3))
    return blocks.reshape((images, depth, height * side, width * side))


@operator("SpaceToDepth")
def space_to_depth(x: Value, /, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Value:
    (images, channels, height, width), side = x.shape, blocksize
    blocks = x.reshape((images, channels, height // side, side, width // side, side))
    blocks = blocks.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return blocks.reshape((images, channels * side**2, height // side, width // side))
