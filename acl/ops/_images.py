"""Pooling and resizing of NHWC images."""

import math
from collections.abc import Sequence
from fractions import Fraction

from acl.core import InvalidArgumentError, flag, present, real, require_equal
from acl.fusion import Operation
from acl.graph import Resample, Slide, Tensor, Window, choice, floating, tensor
from acl.ops import _reductions
from acl.ops._geometry import Padding, Pair, pair, window_of

_COORDINATES = ("half_pixel", "asymmetric", "align_corners")
_ROUNDINGS = ("half_up", "half_down", "floor", "ceil")


def _require_pixels(window: Window) -> None:
    for axis in (0, 1):
        first = -window.before[axis]
        last = first + (window.result[axis] - 1) * window.stride[axis]
        extent, step, gap = window.image[axis], window.stride[axis], window.dilation[axis]
        # Taps that lie further apart than the image is long can step over it.
        corners = range(first, min(0, last + 1), step)[: gap // math.gcd(gap, step)] if gap > extent else ()
        misses = first + (window.taps[axis] - 1) * gap < 0 or last >= extent
        if misses or any(corner % gap >= extent for corner in corners):
            raise InvalidArgumentError("a window lies wholly in the padding; pad less, or use pad() first")


@Operation
def max_pool2d(
    x: Tensor,
    size: Pair,
    *,
    stride: Pair | None = None,
    padding: Padding = 0,
    dilation: Pair = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The greatest element of each window. The stride is the size unless given. Padding never wins."""
    step = size if stride is None else stride
    window, _ = window_of(tensor("x", x, 4), size, step, padding, dilation, flag("ceil_mode", ceil_mode))
    _require_pixels(window)
    return Slide((x.shape[0], *window.result, x.shape[3]), x.dtype, (x,), kind="max", window=window)


@Operation
def avg_pool2d(
    x: Tensor,
    size: Pair,
    *,
    stride: Pair | None = None,
    padding: Padding = 0,
    dilation: Pair = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> Tensor:
    """The mean of each window. The stride is the size unless given. Padding counts, as 0, only if asked."""
    step = size if stride is None else stride
    window, pads = window_of(floating("x", x, 4), size, step, padding, dilation, flag("ceil_mode", ceil_mode))
    if not flag("count_include_pad", count_include_pad):
        _require_pixels(window)
        pads = [(0, 0), (0, 0)]
    counted = tuple(
        (-before, extent + after) for extent, (before, after) in zip(window.image, pads, strict=True)
    )
    shape = (x.shape[0], *window.result, x.shape[3])
    return Slide(shape, x.dtype, (x,), kind="mean", window=window, counted=counted)


@Operation
def global_avg_pool2d(x: Tensor) -> Tensor:
    """The mean of each channel of each image, as (images, 1, 1, channels)."""
    return _reductions.mean.define(tensor("x", x, 4), (1, 2), True)


@Operation
def global_max_pool2d(x: Tensor) -> Tensor:
    """The greatest element of each channel of each image, as (images, 1, 1, channels)."""
    return _reductions.max.define(tensor("x", x, 4), (1, 2), True)


@Operation
def resize(
    x: Tensor,
    size: Pair | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    mode: str = "bilinear",
    coordinates: str = "half_pixel",
    rounding: str = "half_up",
) -> Tensor:
    """NHWC images at another size or scale, by `bilinear` or `nearest` sampling.

    `coordinates` is half_pixel, asymmetric or align_corners. For nearest, `rounding` is half_up, half_down,
    floor or ceil.
    """
    choice("mode", mode, ("bilinear", "nearest"))
    choice("coordinates", coordinates, _COORDINATES)
    choice("rounding", rounding, _ROUNDINGS)
    image = pair("the image", (floating if mode == "bilinear" else tensor)("x", x, 4).shape[1:3])
    if (size is None) == (scale is None):
        raise InvalidArgumentError("give either size or scale")
    if scale is None:
        scales = [_ratio(new, old) for new, old in zip(pair("size", size), image, strict=True)]
    else:
        given = list(scale) if isinstance(scale, list | tuple) else [scale, scale]
        if len(given) != 2 or not all(0 < real("scale", each) < 1e9 for each in given):
            raise InvalidArgumentError(f"scale must be one positive number, or two as (y, x); not {scale}")
        scales = [Fraction(float(each)).limit_denominator(1 << 16) for each in given]  # type: ignore[arg-type]
    result = pair(
        "the result",
        [old * each.numerator // each.denominator for old, each in zip(image, scales, strict=True)],
    )
    maps = tuple(
        _map(old, each, coordinates, rounding if mode == "nearest" else "floor")
        for old, each in zip(image, scales, strict=True)
    )
    return Resample((x.shape[0], *result, x.shape[3]), x.dtype, (x,), linear=mode == "bilinear", maps=maps)


def _ratio(new: int, old: int) -> Fraction:
    """Of Dims, it holds for all the sizes that have this ratio."""
    ratio = Fraction(present(new), present(old))
    require_equal(new * ratio.denominator, old * ratio.numerator)
    return ratio


def _map(old: int, scale: Fraction, coordinates: str, rounding: str) -> tuple[int, int, int]:
    step, shift = 1 / scale, Fraction(0)
    if coordinates == "half_pixel":
        shift = (step - 1) / 2
    elif coordinates == "align_corners":
        new = math.floor((old := int(old)) * scale)
        step = Fraction(old - 1, new - 1) if new > 1 else Fraction(0)
    divisor = 2 * math.lcm(step.denominator, shift.denominator)
    extra = {"floor": 0, "ceil": divisor - 1, "half_up": divisor // 2, "half_down": divisor // 2 - 1}[
        rounding
    ]
    return int(step * divisor), int(shift * divisor) + extra, divisor
