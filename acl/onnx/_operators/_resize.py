"""Resizing, one axis at a time: each result is a weighted sum of a few gathered elements."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal

import numpy as np

from acl.core import Array, InvalidArgumentError, is_fixed, present
from acl.onnx._allowance import counted, require_room
from acl.onnx._operators._registry import (
    FLOAT,
    Extents,
    Flag,
    Ints,
    Known,
    Site,
    distinct_axes,
    ints,
    operator,
)
from acl.onnx._value import TO_NCHW, Value, apply, each, from_nhwc, positions

_MOST_TRIED = 1 << 18  # sizes either side of the present one
_TIE = 1e-6  # a place this near to halfway counts as halfway
_TABLE_BYTES = {"nearest": 32, "linear": 80, "cubic": 224}  # for each place, while they are worked out


@operator("Resize", FLOAT)
def resize(
    x: Value,
    region: Known | None = None,
    scales: Known | None = None,
    sizes: Extents | None = None,
    /,
    *,
    site: Site,
    antialias: Flag = 0,
    axes: Ints = (),
    coordinate_transformation_mode: Literal[
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"
    ] = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: Flag = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"] = "round_prefer_floor",
) -> Value:
    if site.opset < 11:  # its second input was then the scales
        scales, coordinate_transformation_mode = region, "asymmetric"
    chosen = distinct_axes(axes or range(x.ndim), x.ndim)
    if sizes is not None and sizes.size:
        targets: Sequence[int | None] = (wanted := ints(sizes))
        factors = [
            present(target) / present(x.shape[axis]) if present(x.shape[axis]) else 1.0
            for axis, target in zip(chosen, wanted, strict=True)
        ]
        if keep_aspect_ratio_policy != "stretch":
            ratios = [target / x.shape[axis] for axis, target in zip(chosen, wanted, strict=True)]
            factors = [(min if keep_aspect_ratio_policy == "not_larger" else max)(ratios)] * len(ratios)
            targets = [int(factors[0] * x.shape[axis] + 0.5) for axis in chosen]
    elif scales is not None and scales.size:
        if not scales.min() > 0:
            raise InvalidArgumentError(f"its scales are {scales.tolist()}; expected each above 0")
        factors, targets = scales.tolist(), [None] * scales.size
    else:
        raise InvalidArgumentError("it has neither scales nor sizes")
    for axis, factor, size in zip(chosen, factors, targets, strict=True):
        is_whole = factor.is_integer() and (size is None or size == int(factor) * x.shape[axis])
        if factor == 1 and is_whole:
            continue
        # Enlarged by a whole factor, all pixels are treated alike, so one's tables serve any length.
        repeats = (
            is_whole
            and not is_fixed(x.shape[axis])
            and not exclude_outside
            and coordinate_transformation_mode != "align_corners"
        )
        rounding = nearest_mode if site.opset >= 11 else "floor" if factor > 1 else "ceil"
        widening = 1 / factor if antialias and factor < 1 else 1
        is_plain = not (repeats or antialias or exclude_outside or keep_aspect_ratio_policy != "stretch")
        is_plain &= mode != "cubic" and coordinate_transformation_mode != "half_pixel_symmetric"
        if is_plain and not is_fixed(x.shape[axis], size):
            x = _resampled(
                x, axis, factor, size, coordinate_transformation_mode, mode == "nearest" and rounding
            )
            continue
        extent = 1 if repeats else int(x.shape[axis])
        # In float32, as in shape inference: 0.7 is stored as a little less, but 0.7 of 10 must be 7.
        target = float(np.float32(factor * extent)) if size is None or repeats else float(size)
        require_room(
            math.ceil(target * widening) * _TABLE_BYTES[mode], f"the tables for a side of {target:,.0f}"
        )
        # Where a place lies on the edge of a pixel, rounding picks the side. onnxruntime's is float32's.
        dtype = "float32" if mode == "nearest" else "float64"
        places = _places(extent, target, factor, coordinate_transformation_mode, dtype).astype(np.float64)
        if mode == "nearest":
            x = _take(x, axis, _nearest(places, rounding), repeats)
            continue
        reach = math.ceil((1 if mode == "linear" else 2) * widening)
        taps = np.floor(places) + np.arange(1 - reach, reach + 1)[:, None]
        distances = np.abs(taps - places) / widening
        weights = (
            np.maximum(1 - distances, 0)
            if mode == "linear"
            else _cubic(np.minimum(distances, 2), cubic_coeff_a)
        )
        if exclude_outside:
            weights *= (taps >= 0) & (taps < extent)
        if exclude_outside or antialias:
            weights /= weights.sum(axis=0)
        spread = (-1, *[1] * (x.ndim - 1 - axis))
        tables = (x.known(counted(row.astype(np.float32))) for row in weights)
        first, *rest = (
            _take(x, axis, tap, repeats)
            * table.broadcast_to((x.shape[axis] if repeats else 1, table.size)).reshape(spread)
            for tap, table in zip(taps, tables, strict=True)
        )
        x = sum(rest, first)
    return x


@operator("Upsample", FLOAT)
def upsample(x: Value, /, scales: Known, *, mode: Literal["nearest", "linear"] = "nearest") -> Value:
    return resize(x, scales, site=Site(10, 1, x.dtype, False, x), mode=mode)


def _scaled(extent: int, factor: float) -> int:
    """The extent times the factor in float32, rounded down, as a formula for the sizes at which it holds."""
    ratio, now = Fraction(factor).limit_denominator(1 << 12), present(extent)
    near = np.arange(now // 4, min(4 * now, now + _MOST_TRIED) + 1)[-2 * _MOST_TRIED :]
    wrong = near[np.floor((factor * near).astype(np.float32)) != near * ratio.numerator // ratio.denominator]
    low, high = wrong[wrong <= now].max(initial=near[0] - 1), wrong[wrong >= now].min(initial=near[-1] + 1)
    if low < now and int(low) < extent < int(high):
        return extent * ratio.numerator // ratio.denominator
    return math.floor(np.float32(factor * int(extent)))


def _resampled(
    x: Value, axis: int, factor: float, size: int | None, mode: str, rounding: str | bool
) -> Value:
    """For sizes that are Dims, so the device works out the places. With no `rounding` it is linear."""
    if x.nhwc is not None:
        return from_nhwc(_resampled(x.nhwc, TO_NCHW[axis], factor, size, mode, rounding))
    extent = x.shape[axis]
    count = _scaled(extent, factor) if size is None else size
    scale = factor if size is None else x.known(size, object).operand("float32") / extent
    places = positions(x, (count,), 0).operand("float32")
    if mode == "asymmetric":
        places /= scale
    elif mode == "half_pixel" or count > 1:
        places = (
            places * (extent - 1) / (count - 1) if mode == "align_corners" else (places + 0.5) / scale - 0.5
        )

    def at(whole: Value) -> Value:
        return apply(
            "gather", x, each("minimum", each("maximum", whole.stored_as("int32"), 0), extent - 1), axis
        )

    if isinstance(rounding, str):
        shift = (0.5 + _TIE) * rounding.startswith("round")
        is_down = rounding in ("floor", "round_prefer_ceil")
        return at(each("floor", places + shift) if is_down else each("ceil", places - shift))
    part = (places - (first := each("floor", places))).reshape((count, *[1] * (x.ndim - 1 - axis)))
    return at(first) * each("subtract", 1.0, part) + at(first + 1.0) * part


def _places(extent: int, target: float, factor: float, mode: str, dtype: str) -> Array:
    """Where in the input each result lies. `target` is their number, before it is rounded down."""
    count = math.floor(target)
    results: Array = np.arange(count, dtype=dtype)
    if mode == "asymmetric":
        return results / factor
    if count == 1 and mode in ("align_corners", "pytorch_half_pixel"):
        return results
    if mode == "align_corners":
        return np.asarray(results * (extent - 1) / (count - 1))
    shift = extent / 2 * (1 - count / target) if mode == "half_pixel_symmetric" else 0
    return shift + (results + 0.5) / factor - 0.5


def _nearest(places: Array, rounding: str) -> Array:
    shift = (0.5 + _TIE) * rounding.startswith("round")
    rounded: Array = (
        np.floor(places + shift) if rounding in ("floor", "round_prefer_ceil") else np.ceil(places - shift)
    )
    return rounded


def _cubic(distance: Array, a: float) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.asarray(np.where(distance <= 1, near, far))


def _take(x: Value, axis: int, places: Array, repeats: bool) -> Value:
    """With `repeats`, the places are those of the first pixel."""
    if x.nhwc is not None:
        return from_nhwc(_take(x.nhwc, TO_NCHW[axis], places, repeats))
    extent = x.shape[axis]
    if repeats:
        indices = apply(
            "clamp", positions(x, (extent, 1), 0) + x.known(places, np.int64), 0, extent - 1
        ).reshape((-1,))
    else:
        indices = x.known(counted(np.clip(places, 0, int(extent) - 1).astype(np.int32)))
    return apply("gather", x, indices, axis)
