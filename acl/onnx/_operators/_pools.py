"""Pools. Those that no kernel does at once, such as over a volume, go one axis at a time."""

import math
from collections.abc import Iterator

import numpy as np

from acl.core import InvalidArgumentError
from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._operators._registry import FLOAT, NUMBER, Extents, Flag, Ints, Site, ints, operator
from acl.onnx._operators._windows import AutoPad, Window, planar, taken, unplanar
from acl.onnx._value import Value, apply, each, positions, reduce, to_nhwc


def _pool(name: str, x: Value, window: Window, **options: bool) -> Value:
    return unplanar(apply(name, to_nhwc(planar(x), x.dtype), window.taps, **window.keywords, **options), x)


def _axes(x: Value, window: Window, rounds_up: bool) -> Iterator[tuple[int, Value]]:
    """Each spatial axis of x from the last, with the places of its windows."""
    for axis in reversed(range(2, x.ndim)):
        yield axis, window.places(x, axis - x.ndim, window.count(axis - x.ndim, x.shape[axis], rounds_up))


def _windows(x: Value, axis: int, places: Value, fill: float) -> Value:
    """As (outer, count, taps, inner)."""
    return taken(
        x.reshape((math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]))), 1, places, fill
    )


def _restored(reduced: Value, x: Value, axis: int) -> Value:
    return reduced.reshape((*x.shape[:axis], reduced.shape[1], *x.shape[axis + 1 :]))


def _maxima(x: Value, window: Window, rounds_up: bool, by_columns: bool) -> list[Value]:
    """And where the first of each lies in the flattened input."""
    lowest, order = -math.inf if x.is_float else np.iinfo(x.dtype).min, [0, 1, *reversed(range(2, x.ndim))]
    size, found = x.size, positions(x, (x.size,), 0)
    found = (
        found.reshape([x.shape[axis] for axis in order]).transpose(order)
        if by_columns
        else found.reshape(x.shape)
    )
    for axis, places in _axes(x, window, rounds_up):
        values = _windows(x, axis, places, lowest)
        peaks = reduce("max", values, [2])
        is_peak = each("logical_or", each("equal", values, peaks), each("isnan", values))
        firsts = reduce("min", each("where", is_peak, _windows(found, axis, places, size), size), [2])
        x, found = _restored(peaks, x, axis), _restored(firsts, x, axis)
    return [x, found]


@operator("MaxPool", NUMBER, result=(0, "int64"), outputs=2)
def max_pool(
    x: Value,
    /,
    *,
    site: Site,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    dilations: Ints = (),
    pads: Ints = (),
    storage_order: Flag = 0,
    strides: Ints = (),
) -> list[Value]:
    window = Window.of(x, kernel_shape, strides, dilations, pads, auto_pad)
    rounds_up = bool(ceil_mode) and auto_pad == "NOTSET"
    results = _maxima(x, window, rounds_up, bool(storage_order)) if x.ndim > 4 or site.outputs > 1 else []
    return results if x.ndim > 4 else [_pool("max_pool2d", x, window, ceil_mode=rounds_up), *results[1:]]


def _disputed(node: ModelNode, graph: ModelGraph) -> str | None:
    """ONNX's tests count the taps past the padding there, and onnxruntime does not."""
    given = node.attributes
    is_dilated_volume = len(dilations := given.get("dilations", ())) > 2 and max(dilations) > 1
    is_disputed = is_dilated_volume and given.get("ceil_mode") and given.get("count_include_pad")
    return "ceil_mode and count_include_pad over a dilated volume" if is_disputed else None


@operator(
    "AveragePool",
    FLOAT,
    check=_disputed,
    note="Not `ceil_mode` with `count_include_pad` over a dilated volume",
)
def average_pool(
    x: Value,
    /,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    count_include_pad: Flag = 0,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    window = Window.of(x, kernel_shape, strides, dilations, pads, auto_pad)
    rounds_up = bool(ceil_mode) and auto_pad == "NOTSET"
    if x.ndim <= 4:
        return _pool("avg_pool2d", x, window, ceil_mode=rounds_up, count_include_pad=bool(count_include_pad))
    x = x.stored_as("float32")
    for axis, places in _axes(x, window, rounds_up):
        before, after = window.pads[axis - 2] if count_include_pad else (0, 0)
        counts = each(
            "logical_and", each("less_equal", -before, places), each("less", places, x.shape[axis] + after)
        )
        divisors = reduce("sum", counts.stored_as("float32"), [1]).reshape((places.shape[0], 1, 1))
        x = _restored(reduce("sum", _windows(x, axis, places, 0), [2]) / divisors, x, axis)
    return x


def _root(sums: Value, p: int) -> Value:
    if p < 1:
        raise InvalidArgumentError(f"p is {p}; expected 1 or more")
    return each("pow", sums, 1 / p)


@operator("LpPool", FLOAT, wide=True)
def norm_pool(
    x: Value,
    /,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    dilations: Ints = (),
    p: int = 2,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    window = Window.of(x, kernel_shape, strides, dilations, pads, auto_pad)
    x = each("pow", each("abs", x), p)
    for axis, places in _axes(x, window, bool(ceil_mode) and auto_pad == "NOTSET"):
        x = _restored(reduce("sum", _windows(x, axis, places, 0), [2]), x, axis)
    return _root(x, p)


@operator("GlobalAveragePool", FLOAT)
def global_average_pool(x: Value, /) -> Value:
    return reduce("mean", x, range(2, x.ndim))


@operator("GlobalMaxPool", FLOAT)
def global_max_pool(x: Value, /) -> Value:
    return reduce("max", x, range(2, x.ndim))


@operator("GlobalLpPool", FLOAT, wide=True)
def global_norm_pool(x: Value, /, *, p: int = 2) -> Value:
    return _root(reduce("sum", each("pow", each("abs", x), p), range(2, x.ndim)), p)


@operator("MaxUnpool", FLOAT)
def unpool(
    x: Value,
    places: Value,
    output_shape: Extents | None = None,
    /,
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    window, shape = Window.of(x, kernel_shape, strides, (), pads, "NOTSET"), list(x.shape)
    for axis in range(2 - x.ndim, 0):
        shape[axis] = (shape[axis] - 1) * window.strides[axis] + window.taps[axis] - sum(window.pads[axis])
    shape = shape if output_shape is None else ints(output_shape)
    zeros = x.known(0).stored_as(x.dtype).broadcast_to((math.prod(shape),))
    return apply("scatter_elements", zeros, places.reshape((x.size,)), x.reshape((x.size,))).reshape(shape)
