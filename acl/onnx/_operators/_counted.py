"""Operators whose results have a size that depends on data.

Each is rewritten as work of a fixed size that flags some elements, a count of those for the host to read,
and work on just so many.
"""

import math

import numpy as np

from acl.core import InvalidArgumentError
from acl.onnx._operators._registry import (
    ANY,
    FLOAT,
    Extents,
    Flag,
    Rewriter,
    axis_of,
    ints,
    operator,
    rewrite,
)
from acl.onnx._value import Value, apply, concat, each, pad, positions, reduce

_WIDEST_SLICE = 256


def _true_places(site: Rewriter, flags: str) -> str:
    """Those of the elements that are not 0, in the flattened tensor."""
    return site.add("acl.Leading", *site.several(2, "acl.TruePlaces", flags))


@operator("acl.TruePlaces", result="int32", outputs=2)
def true_places(flags: Value, /) -> list[Value]:
    table = apply("true_places", flags.stored_as("bool").reshape((flags.size,)))
    return [table, apply("index", table, 0)]


@operator("acl.Leading", result="int64")
def leading(table: Value, count: Extents, /) -> Value:
    return table.cut(0, slice(1, 1 + count.item()))


def _unravelled(places: Value, shape: list[int]) -> list[Value]:
    coordinates = []
    for extent in shape[:0:-1]:
        rest = each("fmod", places, extent or 1)
        coordinates.append(rest)
        places = each("floor_divide", places, extent or 1)
    return [places, *coordinates[::-1]]


@rewrite("NonZero", result="int64")
def nonzero(x: str, /, *, site: Rewriter) -> str:
    return site.add("acl.Unravel", _true_places(site, x), site.add("Shape", x))


@operator("acl.Unravel")
def unravel(places: Value, shape: Extents, /) -> Value:
    return concat([x.reshape((1, places.size)) for x in _unravelled(places, ints(shape))], 0)


@rewrite("Compress")
def compress(x: str, condition: str, /, *, site: Rewriter, axis: int | None = None) -> str:
    x = _flat(site, x) if axis is None else x
    return site.add("Gather", x, _true_places(site, condition), axis=axis or 0)


def _flat(site: Rewriter, x: str) -> str:
    return site.add("Reshape", x, site.graph.add_constant(np.array([-1])))


@rewrite("NonMaxSuppression", FLOAT, result="int64")
def suppression(
    boxes: str,
    scores: str,
    most: str | None = None,
    limit: str | None = None,
    floor: str | None = None,
    /,
    *,
    site: Rewriter,
    center_point_box: Flag = 0,
) -> str:
    table, flags = site.several(
        2, "acl.Suppress", boxes, scores, most, limit, floor, is_centred=center_point_box
    )
    return site.add("acl.KeptBoxes", table, _true_places(site, flags))


@operator("acl.Suppress", FLOAT, result=("int32", "bool"), outputs=2, wide=True)
def suppress(
    boxes: Value,
    scores: Value,
    most: Extents | None,
    limit: Value | None,
    floor: Value | None,
    /,
    *,
    is_centred: Flag,
) -> list[Value]:
    if boxes.ndim != 3 or boxes.shape[2] != 4:
        raise InvalidArgumentError("the boxes must be (images, count, 4)")
    one, other = boxes.cut(2, slice(2)), boxes.cut(2, slice(2, None))
    ends = (
        [one - other / 2.0, one + other / 2.0]
        if is_centred
        else [each(x, one, other) for x in ("minimum", "maximum")]
    )
    limit = boxes.known(0, np.float32) if limit is None else limit
    if limit.is_known and not 0 <= limit.array.item() <= 1:
        raise InvalidArgumentError(f"iou_threshold is {limit.array.item()}; expected 0 to 1")
    count = 0 if most is None or most.item() < 0 else most.item()
    table = apply("suppress", concat(ends, 2), scores, count, limit, floor)
    return [table, each("greater_equal", table, 0)]


@operator("acl.KeptBoxes", result="int64")
def kept_boxes(table: Value, places: Value, /) -> Value:
    image, kind, _ = _unravelled(places, list(table.shape))
    box = apply("gather", table.reshape((table.size,)), places, 0).stored_as("int64")
    return concat([x.reshape((places.size, 1)) for x in (image, kind, box)], 1)


@rewrite("Unique", ANY, result=(0, "int64"), outputs=4, note="Along an axis, slices of up to 256 elements")
def unique(x: str, /, *, site: Rewriter, axis: int | None = None, sorted: Flag = 1) -> tuple[str, ...]:
    x = _flat(site, x) if axis is None else x
    order, is_first = site.several(2, "acl.SortedSlices", x, axis=axis or 0)
    results = site.several(3, "acl.Distinct", order, is_first, _true_places(site, is_first), is_sorted=sorted)
    return site.add("Gather", x, results[0], axis=axis or 0), *results


@operator("acl.SortedSlices", result=("int64", "bool"), outputs=2)
def sorted_slices(x: Value, /, *, axis: int) -> list[Value]:
    """Their order, by a stable sort for each element from the last, and which differ from the one before."""
    axis = axis_of(axis, x.ndim)
    others = [other for other in range(x.ndim) if other != axis]
    count, width = x.shape[axis], math.prod(x.shape[other] for other in others)
    if width > _WIDEST_SLICE:
        raise InvalidArgumentError(f"it takes slices of up to {_WIDEST_SLICE} elements")
    rows, order = x.transpose([axis, *others]).reshape((count, width)), positions(x, (count,), 0)
    if not count:
        return [order, order.stored_as("bool")]
    for column in reversed(range(width)):
        keys = apply("gather", apply("index", rows, (..., column)), order, 0)
        order = apply("gather", order, apply("argsort", keys), 0)
    rows = apply("gather", rows, order, 0)
    changes = reduce("sum", each("not_equal", rows.cut(0, slice(1, None)), rows.cut(0, slice(-1))), [1])
    return [order, pad(changes.reshape((count - 1,)), [(1, 0)], 1).stored_as("bool")]


@operator("acl.Distinct", outputs=3)
def distinct(order: Value, is_first: Value, starts: Value, /, *, is_sorted: Flag) -> list[Value]:
    """Where each distinct slice first occurs, which of them each slice is, and how often each occurs."""
    if not order.size:
        return [order] * 3
    firsts, groups = apply("gather", order, starts, 0), apply("cumsum", is_first) - 1
    counts = concat([starts.cut(0, slice(1, None)), order.known([order.size], object)], 0) - starts
    if not is_sorted:
        arrival = apply("argsort", firsts)
        firsts, counts = (apply("gather", x, arrival, 0) for x in (firsts, counts))
        groups = apply("gather", apply("argsort", arrival), groups, 0)
    return [firsts, apply("scatter_elements", groups, order, groups), counts]
