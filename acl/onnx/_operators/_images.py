"""Convolutions. They work in NHWC. A signal is an image of one row, and a volume a batch of images."""

import math
from typing import Any

from acl.core import (
    FULL_ALIGNMENT,
    DataType,
    ceil_div,
    greater,
    is_multiple,
)
from acl.onnx._operators._registry import FLOAT, Flag, Ints, Site, operator
from acl.onnx._operators._windows import AutoPad, Window, planar, shared, taken, unplanar
from acl.onnx._value import TO_NHWC, Value, apply, each, from_nhwc, pad, positions, to_nhwc

_FEW_CHANNELS = 4  # as in a network's first layer


def _unfold_rows(images: Value, weight: Value, window: Window) -> tuple[Value, Value, Window]:
    """The same convolution, with the pixels of each row of the window side by side as channels."""
    padded = pad(images, [(0, 0), (0, 0), window.pads[1], (0, 0)])
    width, apart = window.taps[1], window.dilations[1]
    count = ceil_div(padded.shape[2] - (width - 1) * apart, window.strides[1])
    if count <= 0:
        return images, weight, window
    places = positions(images, (count, 1), 0) * window.strides[1] + positions(images, (width,), 0) * apart
    rows = apply("gather", padded, places.stored_as("int32"), 2)
    (taps, _), (stride, _), (dilation, _) = window.taps, window.strides, window.dilations
    column = Window((taps, 1), (stride, 1), (dilation, 1), (window.pads[0], (0, 0)))
    depth = width * images.shape[3]
    return rows.reshape((*rows.shape[:3], depth)), weight.reshape((*weight.shape[:2], 1, depth)), column


def _convolve(images: Value, weight: Value, bias: Value | None, window: Window, groups: int) -> Value:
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


@operator("acl.Picture", ["uint8"], result=lambda node: node.attributes["to"])
def picture(x: Value, mean: Value, scale: Value, /, *, places: Ints, planar: Flag, to: str) -> Value:
    """`places` has the byte of a pixel for each channel. They are evenly spaced, so a view picks them."""
    step = places[-1] - places[len(places) // 2]
    end = places[-1] + step
    if step:
        x = x.cut(3, slice(places[0], None if end < 0 else end, step))
    y = (x.broadcast_to((*x.shape[:3], len(places))).stored_as("float32") - mean) * scale
    y = from_nhwc(y) if planar else y
    y.is_picture = True
    return y


@operator("Conv", FLOAT)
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
    window = Window.of(x, weight.shape[2:], strides, dilations, pads, auto_pad)
    if x.ndim > 4:
        count = window.count(0, x.shape[2])
        weight = weight.reshape((weight.shape[0], weight.shape[1] * window.taps[0], *weight.shape[3:]))
        y = convolution(
            _slices(x, window.places(x, 0, count)), weight, bias, site=site, group=group, **window.inner
        )
        return _volume(y, x.shape[0], count)
    is_unmoved = x.nhwc is None or x.is_picture
    if x.ndim == 4 and is_unmoved and group == 1 and _is_cut_into_patches(x, weight, window):
        return from_nhwc(_convolve_patches(x.operand(site.product_type(weight)), weight, bias))
    images = to_nhwc(planar(x), site.product_type(weight))
    return unplanar(_convolve(images, planar(weight).transpose(TO_NHWC), bias, window, group), x)


def _slices(x: Value, places: Value) -> Value:
    """A volume as a batch, with an item for each row of `places`. The slices named there are channels."""
    (batch, channels, depth, *rest), (count, taps) = x.shape, places.shape
    slices = taken(x.reshape((batch, channels, depth, math.prod(rest))), 2, places, 0)
    return slices.transpose((0, 2, 1, 3, 4)).reshape((batch * count, channels * taps, *rest))


def _volume(y: Value, batch: int, count: int) -> Value:
    return y.reshape((batch, count, *y.shape[1:])).transpose((0, 2, 1, *range(3, y.ndim + 1)))


def _is_cut_into_patches(x: Value, weight: Value, window: Window) -> bool:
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
    plain = Window((1, 1), (1, 1), (1, 1), ((0, 0), (0, 0)))
    return _convolve(patches, weight.reshape((filters, 1, 1, depth)), bias, plain, 1)


@operator("ConvTranspose", FLOAT)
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
    window = Window.of(x, weight.shape[2:], strides, dilations, pads, "NOTSET")
    kept, rank = [], len(window.taps)  # the parts of the whole result; they may reach past its end
    for axis, extent in enumerate(planar(x).shape[2:]):
        stride, reach = window.strides[axis], (window.taps[axis] - 1) * window.dilations[axis]
        whole = (extent - 1) * stride + reach + 1 + (*[0] * rank, *output_padding)[axis - rank]
        before, after = window.pads[axis]
        if output_shape or auto_pad.startswith("SAME"):
            wanted = (1, *output_shape[2 - x.ndim :])[axis - rank] if output_shape else extent * stride
            before, after = shared(whole - wanted, auto_pad) if whole > wanted else (0, whole - wanted)
        kept.append((before, whole - after))
    if x.ndim > 4:
        (start, end), stride, taps = kept[0], window.strides[0], window.taps[0]
        spread = positions(x, (end - start, 1), 0) + start - positions(x, (taps,), 0) * window.dilations[0]
        is_met = each("equal", each("remainder", spread, stride), 0)
        slices = _slices(x, each("where", is_met, each("floor_divide", spread, stride), -1))
        weight = weight.transpose((0, 2, 1, *range(3, x.ndim)))
        weight = weight.reshape((weight.shape[0] * taps, *weight.shape[2:]))
        options: dict[str, Any] = {
            "auto_pad": auto_pad,
            "output_padding": output_padding[1:],
            "output_shape": output_shape[3 - x.ndim :],
        }
        y = transposed_convolution(slices, weight, bias, site=site, group=group, **window.inner | options)
        return _volume(y, x.shape[0], end - start)

    images = to_nhwc(planar(x), site.product_type(weight))
    weight = planar(weight).operand(images.dtype)
    is_even = not any(taps % stride for taps, stride in zip(window.taps, window.strides, strict=True))
    if is_even and group == 1 and window.dilations == (1, 1) and all(0 <= start < end for start, end in kept):
        return unplanar(_convolve_by_phase(images, weight, bias, window, kept), x)
    return unplanar(_convolve_spread(images, weight, bias, window, kept, group), x)


def _mirrored(weight: Value, *axes: int) -> Value:
    for axis in axes:
        weight = weight.cut(axis, slice(None, None, -1))
    return weight


def _convolve_by_phase(
    images: Value, weight: Value, bias: Value | None, window: Window, kept: list[tuple[int, int]]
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
    phases = _convolve(images, weight, bias, Window(taps, (1, 1), (1, 1), margins), 1)
    count, height, width, _ = phases.shape
    phases = phases.reshape((count, height, width, down, across * filters)).transpose((0, 1, 3, 2, 4))
    result = phases.reshape((count, height * down, width * across, filters))
    return result.cut(1, slice(*kept[0])).cut(2, slice(*kept[1]))


def _convolve_spread(
    images: Value, weight: Value, bias: Value | None, window: Window, kept: list[tuple[int, int]], group: int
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
        images, weight, bias, Window(window.taps, (1, 1), window.dilations, tuple(margins)), group
    )
