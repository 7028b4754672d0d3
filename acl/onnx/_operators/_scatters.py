"""Operators that put elements in place by index."""

import math
from typing import Literal, TypeAlias

from acl.core import InvalidArgumentError
from acl.onnx._operators._registry import FLOAT, Extents, Ints, Known, axis_of, ints, operator
from acl.onnx._operators._windows import Window
from acl.onnx._value import Value, apply, each, positions

Reduction: TypeAlias = Literal["none", "add", "mul", "max", "min"]


def _alike(x: Value, updates: Value, reduction: str) -> tuple[Value, Value]:
    """In f16 mode, one of them may be stored as f16 and the other not."""
    if x.dtype != updates.dtype or (reduction in ("add", "mul") and x.dtype == "float16"):
        if not (x.is_float and updates.is_float):
            raise InvalidArgumentError("the updates must have the type of the data")
        return x.stored_as("float32"), updates.stored_as("float32")
    return x, updates


@operator("Scatter")
@operator("ScatterElements")
def scatter_elements(
    x: Value, indices: Value, updates: Value, /, *, axis: int = 0, reduction: Reduction = "none"
) -> Value:
    x, updates = _alike(x, updates, reduction)
    return apply("scatter_elements", x, indices, updates, axis, reduction=reduction)


@operator("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, /, *, reduction: Reduction = "none") -> Value:
    x, updates = _alike(x, updates, reduction)
    return apply("scatter_nd", x, indices, updates, reduction=reduction)


@operator("TensorScatter")
def update_cache(
    cache: Value,
    update: Value,
    starts: Value | None = None,
    /,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Value:
    if not (axis := axis_of(axis, cache.ndim)):
        raise InvalidArgumentError("the axis of the sequence cannot be that of the batch")
    places = positions(cache, update.shape, axis)
    if starts is not None:
        places += starts.reshape((cache.shape[0], *[1] * (cache.ndim - 1)))
    places = each("remainder", places, cache.shape[axis]) if mode == "circular" else places
    return scatter_elements(cache, places.broadcast_to(update.shape), update, axis=axis)


@operator("Col2Im", FLOAT, wide=True)
def fold_columns(
    x: Value,
    image_shape: Extents,
    block_shape: Known,
    /,
    *,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    sides, taps = ints(image_shape), tuple(ints(block_shape))
    batch, channels, size = x.shape[0], x.shape[1] // math.prod(taps), math.prod(sides)
    window = Window.of(x.known(0).broadcast_to((1, 1, *sides)), taps, strides, dilations, pads, "NOTSET")
    places = x.known([[0]])  # of each tap of each block; negative in the padding
    for axis, side in enumerate(sides, -len(sides)):
        along = window.places(x, axis, window.count(axis, side)).transpose((1, 0))
        along = each(
            "where",
            each("logical_and", each("less_equal", 0, along), each("less", along, side)),
            along,
            -size,
        )
        (rows, columns), (more_rows, more_columns) = places.shape, along.shape
        places = places.reshape((rows, 1, columns, 1)) * side + along.reshape((more_rows, 1, more_columns))
        places = places.reshape((rows * more_rows, columns * more_columns))
    if x.shape[1:] != (channels * places.shape[0], places.shape[1]):
        raise InvalidArgumentError(f"expected {places.shape[1]} blocks of {places.shape[0]} for each channel")
    places = each("where", each("less", places, 0), size, places).reshape((places.size, 1))
    updates = x.reshape((batch * channels, places.size)).transpose((1, 0))
    sums = scatter_nd(
        x.known(0, "f4").broadcast_to((size + 1, batch * channels)), places, updates, reduction="add"
    )
    return sums.cut(0, slice(size)).transpose((1, 0)).reshape((batch, channels, *sides))
