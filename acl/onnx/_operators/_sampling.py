"""Operators that read an image at places that data gives, as weighted sums of gathered pixels."""

import math
from typing import Literal

import numpy as np

from acl.core import InvalidArgumentError
from acl.onnx._operators._registry import FLOAT, Extents, Flag, Rewriter, ints, operator, rewrite
from acl.onnx._value import Value, apply, each, positions, reduce

_CUBIC = -0.75


def _weighted(x: Value, rows: Value, weights: Value) -> Value:
    """The pixels at these places in the whole batch, times their weights. Channels come last."""
    pixels = x.transpose((0, *range(2, x.ndim), 1)).reshape((x.shape[0] * math.prod(x.shape[2:]), x.shape[1]))
    weights = weights.reshape((*weights.shape, 1))
    return each("where", each("equal", weights, 0.0), 0.0, apply("gather", pixels, rows, 0) * weights)


def _within(place: Value, side: int) -> Value:
    return each("minimum", each("maximum", place.stored_as("int32"), 0), side - 1).stored_as("int64")


def _reflected(place: Value, side: int, corners: bool) -> Value:
    low, span = (0.0, side - 1) if corners else (-0.5, side)
    if not span:
        return place * 0.0
    turn = each("fmod", each("abs", place - low), 2 * span)
    is_inside = each("logical_and", each("greater_equal", place, low), each("less_equal", place - low, span))
    return each("where", is_inside, place, each("minimum", turn, each("subtract", 2 * span, turn)) + low)


def _cubic(distance: Value) -> Value:
    near = (distance * (_CUBIC + 2) - (_CUBIC + 3)) * distance * distance + 1.0
    far = (((distance - 5.0) * distance + 8.0) * distance - 4.0) * _CUBIC
    return each("where", each("less_equal", distance, 1.0), near, far)


def _grid_taps(at: Value, side: int, mode: str, padding: str, corners: bool) -> tuple[Value, Value]:
    """The places and the weights along one axis. Their last axis, of length 1 in `at`, has the taps."""
    at = (at + 1.0) / 2.0 * (side - 1) if corners else ((at + 1.0) * side - 1.0) / 2.0
    if padding == "reflection" and mode != "nearest":
        at = _reflected(at, side, corners)
    elif padding == "border" and "cubic" not in mode:
        at = each("minimum", each("maximum", at, 0.0), side - 1)
    if mode == "nearest":
        places, weights = each("round", at), at.known([1], np.float32)
    else:
        places = each("floor", at) + at.known([0, 1] if "linear" in mode else [-1, 0, 1, 2], np.float32)
        distances = each("abs", at - places)
        weights = each("subtract", 1.0, distances) if "linear" in mode else _cubic(distances)
    if padding == "zeros":
        is_inside = each("logical_and", each("greater_equal", places, 0.0), each("less", places, side))
        weights = each("where", is_inside, weights, 0.0)
    return _within(_reflected(places, side, corners) if padding == "reflection" else places, side), weights


@operator("GridSample", FLOAT)
def grid_sample(
    x: Value,
    grid: Value,
    /,
    *,
    align_corners: Flag = 0,
    mode: Literal["linear", "nearest", "cubic", "bilinear", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Value:
    (batch, channels, *sides), count = x.shape, math.prod(grid.shape[1:-1])
    if grid.ndim != x.ndim or (grid.shape[0], grid.shape[-1]) != (batch, len(sides)):
        raise InvalidArgumentError(
            f"the grid must have {len(sides)} coordinates for each place in each image"
        )
    points = grid.stored_as("float32").reshape((batch, count, len(sides)))
    rows, weights = positions(x, (batch, 1, 1), 0), x.known([[[1]]], np.float32)
    for axis, side in enumerate(sides):
        at = points.cut(2, slice(len(sides) - 1 - axis, len(sides) - axis))
        places, factors = _grid_taps(at, side, mode, padding_mode, bool(align_corners))
        more, taps = (batch, count, 1, places.shape[2]), (batch, count, rows.shape[2] * places.shape[2])
        rows = (rows.reshape((*rows.shape, 1)) * side + places.reshape(more)).reshape(taps)
        weights = (
            weights.reshape((*weights.shape, 1)) * factors.broadcast_to(places.shape).reshape(more)
        ).reshape(taps)
    y = reduce("sum", _weighted(x, rows, weights), [2]).reshape((batch, count, channels))
    return y.transpose((0, 2, 1)).reshape((batch, channels, *grid.shape[1:-1]))


@rewrite("RoiAlign", FLOAT)
def roi_align(
    x: str,
    regions: str,
    images: str,
    /,
    *,
    site: Rewriter,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> str:
    """With no `sampling_ratio`, the largest region sets the number of samples, and others skip some."""
    way = coordinate_transformation_mode if site.graph.opset >= 16 else "output_half_pixel"
    bins = output_height, output_width
    options = {
        "bins": bins,
        "ratio": sampling_ratio,
        "scale": spatial_scale,
        "is_centred": way == "half_pixel",
    }
    return site.add(
        "acl.Align", x, images, *site.several(4, "acl.Regions", regions, **options), bins=bins, mode=mode
    )


@operator("acl.Regions", FLOAT, result=("float32", "float32", "float32", "int64"), outputs=4, wide=True)
def region_bins(
    regions: Value, /, *, bins: tuple[int, int], ratio: int, scale: float, is_centred: bool
) -> list[Value]:
    """For y and x: each region's start, the size of its bins, the samples in one, and the most of those."""
    if regions.ndim != 2 or regions.shape[1] != 4 or min(bins) < 1:
        raise InvalidArgumentError(
            "expected four coordinates for each region, and an output of 1 by 1 or more"
        )
    corners = regions * scale - 0.5 * is_centred
    starts, ends = corners.cut(1, slice(1, None, -1)), corners.cut(1, slice(3, 1, -1))
    sizes = (ends - starts if is_centred else each("maximum", ends - starts, 1.0)) / regions.known(
        bins, np.float32
    )
    if ratio > 0 or not regions.size:
        most = regions.known([max(ratio, 1)] * 2)
        return [starts, sizes, most.stored_as("float32").broadcast_to(sizes.shape), most]
    counts = each("ceil", sizes)
    return [starts, sizes, counts, each("maximum", reduce("max", counts, [0]).stored_as("int64"), 2)]


@operator("acl.Align", FLOAT)
def align(
    x: Value,
    images: Value,
    starts: Value,
    sizes: Value,
    counts: Value,
    most: Extents,
    /,
    *,
    bins: tuple[int, int],
    mode: str,
) -> Value:
    """The taps are (regions, bins of y, bins of x, two for each sample of y, two for each sample of x)."""
    regions, shape = starts.shape[0], (1, *bins, *(2 * count for count in ints(most)))
    if not regions:
        return x.known(0, np.float32).broadcast_to((0, x.shape[1], *bins))
    each_region = regions, 1, 1, 1, 1
    rows = apply("gather", positions(x, x.shape[:1], 0), images, 0).reshape(each_region)
    weights, is_sampled = x.known(1, np.float32), x.known(True)
    for axis, side in zip((0, 1), x.shape[2:], strict=True):
        start, size, count = (
            y.cut(1, slice(axis, axis + 1)).reshape(each_region) for y in (starts, sizes, counts)
        )
        which, tap = (positions(x, shape, first + axis).stored_as("float32") for first in (1, 3))
        sample = each("floor", tap * 0.5)
        at = start + which * size + (sample + 0.5) * size / count
        is_sampled = each("logical_and", is_sampled, each("less", sample, count))
        is_near = each("logical_and", each("greater_equal", at, -1.0), each("less_equal", at, side))
        at = each("minimum", each("maximum", at, 0.0), side - 1)
        places = each("floor", at) + (tap - sample * 2.0)
        weights = weights * each("where", is_near, each("subtract", 1.0, each("abs", at - places)), 0.0)
        rows = rows * side + _within(places, side)
    terms = _weighted(x, rows, each("where", is_sampled, weights, 0.0))
    total = reduce("prod", each("maximum", counts, 0.0), [1]).reshape((*each_region, 1))
    if mode == "avg":
        y = reduce("sum", terms, [3, 4]) / each("maximum", total, 1.0)
    else:
        y = reduce("max", each("where", is_sampled.reshape((*is_sampled.shape, 1)), terms, -math.inf), [3, 4])
        y = each("where", each("greater", total, 0.0), y, 0.0)
    return y.reshape((regions, *bins, x.shape[1])).transpose((0, 3, 1, 2))
