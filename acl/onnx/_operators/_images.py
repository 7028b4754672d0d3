"""Convolution and pooling. They work in NHWC, and take a signal as an image of one row."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from acl.core import (
    FULL_ALIGNMENT,
    DataType,
    InvalidArgumentError,
    UnsupportedConfigError,
    ceil_div,
    greater,
    is_multiple,
)
from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._operators._registry import FLOAT, NUMBER, Flag, Ints, Site, operator
from acl.onnx._value import TO_NHWC, Value, apply, from_nhwc, pad, positions, reduce, to_nhwc

AutoPad: TypeAlias = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]

_FEW_CHANNELS = 4  # as in a network's first layer


def _volume(node: ModelNode, graph: ModelGraph) -> str | None:
    shapes = {each.name: each.shape for each in graph.inputs}
    ranks = [
        graph.constants[name].ndim if name in graph.constants else len(shapes.get(name) or ())
        for name in node.inputs[:2]
    ]
    taps = node.attributes.get("kernel_shape") or ()
    return "more than 2 spatial dimensions" if len(taps) > 2 or max(ranks) > 4 else None


_PLANAR: dict[str, Any] = {"check": _volume, "note": "1 or 2 spatial dimensions"}


@dataclass(frozen=True)
class _Window:
    """Each field is for (y, x)."""

    taps: Ints
    strides: Ints
    dilations: Ints
    pads: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, x: Value, taps: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: str) -> "_Window":
        rank = x.ndim - 2
        if rank not in (1, 2):
            raise UnsupportedConfigError("only 1 or 2 spatial dimensions are supported")
        strides, dilations, pads = strides or (1,) * rank, dilations or (1,) * rank, pads or (0, 0) * rank
        if not len(taps) == len(strides) == len(dilations) == len(pads) / 2 == rank or min(strides) < 1:
            raise InvalidArgumentError(f"the attributes do not describe a window over {rank} dimensions")
        pairs = list(zip(pads[:rank], pads[rank:], strict=True))
        if auto_pad != "NOTSET":
            sizes = zip(x.shape[2:], taps, strides, dilations, strict=True)
            totals = [max(0, (t - 1) * d - (extent - 1) % s) for extent, t, s, d in sizes]
            pairs = [_shared(total * (auto_pad != "VALID"), auto_pad) for total in totals]
        return cls((1, *taps)[-2:], (1, *strides)[-2:], (1, *dilations)[-2:], ((0, 0), *pairs)[-2:])

    @property
    def keywords(self) -> dict[str, Any]:
        return {"stride": self.strides, "dilation": self.dilations, "padding": self.pads}


def _shared(total: int, auto_pad: str) -> tuple[int, int]:
    less = total // 2
    return (less, total - less) if auto_pad == "SAME_UPPER" else (total - less, less)


def _planar(x: Value) -> Value:
    return x.reshape((*x.shape[:2], 1, x.shape[2])) if x.ndim == 3 else x


def _result(images: Value, like: Value) -> Value:
    y = from_nhwc(images)
    return y.reshape((*y.shape[:2], y.shape[3])) if like.ndim == 3 else y


def _unfold_rows(images: Value, weight: Value, window: _Window) -> tuple[Value, Value, _Window]:
    """The same convolution, with the pixels of each row of the window side by side as channels."""
    padded = pad(images, [(0, 0), (0, 0), window.pads[1], (0, 0)])
    width, apart = window.taps[1], window.dilations[1]
    count = ceil_div(padded.shape[2] - (width - 1) * apart, window.strides[1])
    if count <= 0:
        return images, weight, window
    places = positions(images, (count, 1), 0) * window.strides[1] + positions(images, (width,), 0) * apart
    rows = apply("gather", padded, places.stored_as("int32"), 2)
    (taps, _), (stride, _), (dilation, _) = window.taps, window.strides, window.dilations
    column = _Window((taps, 1), (stride, 1), (dilation, 1), (window.pads[0], (0, 0)))
    depth = width * images.shape[3]
    return rows.reshape((*rows.shape[:3], depth)), weight.reshape((*weight.shape[:2], 1, depth)), column


def _convolve(images: Value, weight: Value, bias: Value | None, window: _Window, groups: int) -> Value:
    """`weight` is (filters, y, x, channels / groups)."""
    filters, depth, dtype = weight.shape[0], weight.shape[3], images.dtype
    bias = None if bias is None else bias.operand("float32")
    if depth == 1 and groups == images.shape[3] > 1:
        weight = weight.reshape((filters, *window.taps)).transpose((1, 2, 0))
        return apply("depthwise_conv2d", images, weight.operand(dtype), bias, **window.keywords)
    weight = weight.operand(dtype)
    # A CPU copies each line of a window as one run, whatever the channels.
    vector = 1 if images._sketch().device.is_cpu else FULL_ALIGNMENT // DataType(dtype).itemsize
    if groups == 1 and depth == images.shape[3] and depth % vector and window.taps != (1, 1):
        if depth <= _FEW_CHANNELS:
            images, weight, window = _unfold_rows(images, weight, window)
        widths = [
            (0, 0),
            (0, 0),
            (0, 0),
            (0, -images.shape[3] % vector),
        ]  # so that kernels load whole vectors
        images, weight = pad(images, widths), pad(weight, widths)
    return apply("conv2d", images, weight, bias, groups=groups, **window.keywords)


@operator("Conv", FLOAT, **_PLANAR)
def convolution(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    /,
    *,
    site: Site,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    window = _Window.of(x, weight.shape[2:], strides, dilations, pads, auto_pad)
    if x.ndim == 4 and x.nhwc is None and group == 1 and _is_cut_into_patches(x, weight, window):
        return from_nhwc(_convolve_patches(x.operand(site.product_type(weight)), weight, bias))
    images = to_nhwc(_planar(x), site.product_type(weight))
    return _result(_convolve(images, _planar(weight).transpose(TO_NHWC), bias, window, group), x)


def _is_cut_into_patches(x: Value, weight: Value, window: _Window) -> bool:
    return (
        window.taps == window.strides != (1, 1)
        and (window.dilations, window.pads) == ((1, 1), ((0, 0), (0, 0)))
        and x.shape[1] == weight.shape[1]
        and all(is_multiple(extent, taps) for extent, taps in zip(x.shape[2:], window.taps, strict=True))
    )


def _convolve_patches(x: Value, weight: Value, bias: Value | None) -> Value:
    """Windows that tile a planar image become pixels, by a copy that keeps their rows together."""
    (count, channels, height, width), (filters, _, down, across) = x.shape, weight.shape
    patches = x.reshape((count, channels, height // down, down, width // across, across))
    depth = channels * down * across
    patches = patches.transpose((0, 2, 4, 1, 3, 5)).reshape((count, height // down, width // across, depth))
    plain = _Window((1, 1), (1, 1), (1, 1), ((0, 0), (0, 0)))
    return _convolve(patches, weight.reshape((filters, 1, 1, depth)), bias, plain, 1)


@operator("ConvTranspose", FLOAT, **_PLANAR)
def transposed_convolution(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    /,
    *,
    site: Site,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    """A convolution with the mirrored weight, over the image with zeros between its pixels.

    Where it can, it leaves those zeros out: each of the pixels that one step adds gets filters of its own.
    """
    window = _Window.of(x, weight.shape[2:], strides, dilations, pads, "NOTSET")
    images = to_nhwc(_planar(x), site.product_type(weight))
    kept = []  # of the whole result; they may reach past its end
    for axis, extent in enumerate(images.shape[1:3]):
        stride, reach = window.strides[axis], (window.taps[axis] - 1) * window.dilations[axis]
        whole = (extent - 1) * stride + reach + 1 + (0, 0, *output_padding)[axis - 2]
        before, after = window.pads[axis]
        if output_shape or auto_pad.startswith("SAME"):
            wanted = (1, *output_shape[2 - x.ndim :])[axis - 2] if output_shape else extent * stride
            before, after = _shared(whole - wanted, auto_pad) if whole > wanted else (0, whole - wanted)
        kept.append((before, whole - after))

    weight = _planar(weight).operand(images.dtype)
    is_even = not any(taps % stride for taps, stride in zip(window.taps, window.strides, strict=True))
    if is_even and group == 1 and window.dilations == (1, 1) and all(0 <= start < end for start, end in kept):
        return _result(_convolve_by_phase(images, weight, bias, window, kept), x)
    return _result(_convolve_spread(images, weight, bias, window, kept, group), x)


def _mirrored(weight: Value, *axes: int) -> Value:
    for axis in axes:
        weight = weight.cut(axis, slice(None, None, -1))
    return weight


def _convolve_by_phase(
    images: Value, weight: Value, bias: Value | None, window: _Window, kept: list[tuple[int, int]]
) -> Value:
    """`weight` is (channels, filters, y, x), and the strides divide its last two extents."""
    (channels, filters, *_), (down, across) = weight.shape, window.strides
    taps = window.taps[0] // down, window.taps[1] // across
    weight = _mirrored(weight.reshape((channels, filters, taps[0], down, taps[1], across)), 2, 4)
    weight = weight.transpose((3, 5, 1, 2, 4, 0)).reshape((down * across * filters, *taps, channels))
    margins = tuple(
        (count - 1, greater(0, ceil_div(end, stride) - extent))
        for count, (_, end), stride, extent in zip(taps, kept, window.strides, images.shape[1:3], strict=True)
    )
    bias = None if bias is None else bias.broadcast_to((down * across, filters)).reshape((weight.shape[0],))
    phases = _convolve(images, weight, bias, _Window(taps, (1, 1), (1, 1), margins), 1)
    count, height, width, _ = phases.shape
    phases = phases.reshape((count, height, width, down, across * filters)).transpose((0, 1, 3, 2, 4))
    result = phases.reshape((count, height * down, width * across, filters))
    return result.cut(1, slice(*kept[0])).cut(2, slice(*kept[1]))


def _convolve_spread(
    images: Value, weight: Value, bias: Value | None, window: _Window, kept: list[tuple[int, int]], group: int
) -> Value:
    (count, height, width, channels), (down, across) = images.shape, window.strides
    gaps = [(0, 0), (0, 0), (0, down - 1), (0, 0), (0, across - 1), (0, 0)]
    images = pad(images.reshape((count, height, 1, width, 1, channels)), gaps)
    images = images.reshape((count, height * down, width * across, channels))

    margins = []
    for axis, (start, end) in enumerate(kept):
        extent = images.shape[axis + 1]
        first, last = (window.taps[axis] - 1) * window.dilations[axis] - start, end - extent
        images = images.cut(axis + 1, slice(max(0, -first), extent + min(0, last)))
        margins.append((max(0, first), max(0, last)))

    filters = weight.shape[1]
    weight = _mirrored(weight, 2, 3).reshape((group, channels // group, filters, *window.taps))
    weight = weight.transpose((0, 2, 3, 4, 1)).reshape((group * filters, *window.taps, channels // group))
    return _convolve(
        images, weight, bias, _Window(window.taps, (1, 1), window.dilations, tuple(margins)), group
    )


def _pool(name: str, x: Value, window: _Window, **options: bool) -> Value:
    return _result(apply(name, to_nhwc(_planar(x), x.dtype), window.taps, **window.keywords, **options), x)


@operator("MaxPool", NUMBER, **_PLANAR)
def max_pool(
    x: Value,
    /,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    dilations: Ints = (),
    pads: Ints = (),
    storage_order: Flag = 0,
    strides: Ints = (),
) -> Value:
    window = _Window.of(x, kernel_shape, strides, dilations, pads, auto_pad)
    return _pool("max_pool2d", x, window, ceil_mode=bool(ceil_mode) and auto_pad == "NOTSET")


@operator("AveragePool", FLOAT, **_PLANAR)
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
    window = _Window.of(x, kernel_shape, strides, dilations, pads, auto_pad)
    rounds_up = bool(ceil_mode) and auto_pad == "NOTSET"
    return _pool("avg_pool2d", x, window, ceil_mode=rounds_up, count_include_pad=bool(count_include_pad))


@operator("GlobalAveragePool", FLOAT)
def global_average_pool(x: Value, /) -> Value:
    return reduce("mean", x, range(2, x.ndim))


@operator("GlobalMaxPool", FLOAT)
def global_max_pool(x: Value, /) -> Value:
    return reduce("max", x, range(2, x.ndim))
