"""How a window slides over an image: the attributes that convolution and pooling share."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from acl.core import InvalidArgumentError, ceil_div, extents, greater, integers
from acl.graph import Node, Window

Pair: TypeAlias = int | Sequence[int]
Padding: TypeAlias = int | str | Sequence[int] | Sequence[Sequence[int]]

_MOST = 1 << 28  # so that kernels can work out places in `int`


def pair(name: str, value: Any) -> tuple[int, int]:
    values = extents(name, value)
    if len(values) not in (1, 2) or not all(0 < each <= _MOST for each in values):
        raise InvalidArgumentError(
            f"{name} must be one integer from 1 to 2^28, or two as (y, x); not {value}"
        )
    return values[0], values[-1]


def window_of(
    x: Node, taps: Pair, stride: Pair, padding: Padding, dilation: Pair, ceil_mode: bool = False
) -> tuple[Window, list[tuple[int, int]]]:
    """The window over NHWC images, and its padding as (before, after) for y and for x."""
    taps, stride, dilation = (
        pair(name, integers(name, each))
        for name, each in (("the window", taps), ("stride", stride), ("dilation", dilation))
    )
    image = pair("the image", x.shape[1:3])
    spans = [(count - 1) * gap + 1 for count, gap in zip(taps, dilation, strict=True)]
    pads, result = _padding(padding, image, spans, stride), []
    for extent, span, step, (before, after) in zip(image, spans, stride, pads, strict=True):
        if (room := extent + before + after - span) <= (-step if ceil_mode else -1):
            raise InvalidArgumentError(
                f"a window that spans {span} does not fit in {room + span}, padding included"
            )
        count = (ceil_div(room, step) if ceil_mode else room // step) + 1
        result.append(count - (ceil_mode and (count - 1) * step >= extent + before))
    corner = pads[0][0], pads[1][0]
    return Window(image, (result[0], result[1]), taps, stride, dilation, corner, x.shape[3]), pads


def _padding(
    given: Any, image: Sequence[int], spans: Sequence[int], stride: Sequence[int]
) -> list[tuple[int, int]]:
    if isinstance(given, str) and given in ("same", "valid"):
        totals = [
            greater(0, (ceil_div(n, s) - 1) * s + span - n)
            for n, span, s in zip(image, spans, stride, strict=True)
        ]
        return [(total // 2, total - total // 2) if given == "same" else (0, 0) for total in totals]
    axes = given if isinstance(given, list | tuple) else (given, given)
    pads = [] if isinstance(given, str) else [extents("padding", each) for each in axes]
    if len(pads) != 2 or not all(
        len(each) in (1, 2) and all(0 <= pad <= _MOST for pad in each) for each in pads
    ):
        raise InvalidArgumentError(
            f"padding is {given!r}; expected 'same', 'valid', or sizes from 0 to 2^28: "
            "one, (y, x), or ((top, bottom), (left, right))"
        )
    return [(each[0], each[-1]) for each in pads]
