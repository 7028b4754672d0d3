"""What operators on sequences are rewritten as; see acl/onnx/_sequences.py."""

from acl.core import InvalidArgumentError, ceil_div, lesser
from acl.onnx._operators._registry import Extents, Flag, Known, axis_of, ints, operator
from acl.onnx._value import Value, apply, concat


def _item(x: Value, axis: int, new_axis: int) -> Value:
    place = axis_of(axis, x.ndim + new_axis)
    return x.reshape((*x.shape[:place], *[1] * new_axis, *x.shape[place:]))


@operator("acl.Joined")
def joined(x: Value, /, *rest: Value, axis: int, new_axis: Flag = 0) -> Value:
    return concat([_item(each, axis, new_axis) for each in (x, *rest)], axis_of(axis, x.ndim + new_axis))


@operator("acl.Appended")
def appended(whole: Value, x: Value, /, *, axis: int, new_axis: Flag = 0) -> Value:
    """A sequence with no items is an empty vector."""
    x = _item(x, axis, new_axis)
    return x if whole.shape == (0,) else concat([whole, x], axis_of(axis, x.ndim))


def _place(place: Extents, count: int) -> int:
    if not -count <= (number := ints(place)[0]) < count:
        raise InvalidArgumentError(f"the position {number} is out of range for a sequence of {count}")
    return number + count if number < 0 else number


@operator("acl.Item")
def item(first: Value, place: Known, /, *rest: Value) -> Value:
    return (first, *rest)[_place(place, 1 + len(rest))]


def _count(extent: int, split: Extents | None) -> int:
    if split is None or split.ndim:
        return extent if split is None else split.size
    if split.item() < 1:
        raise InvalidArgumentError("the length of each part must be 1 or more")
    return ceil_div(extent, split.item())


@operator("acl.PartCount", result="int64")
def part_count(x: Value, split: Extents | None, /, *, axis: int = 0, keepdims: Flag = 1) -> Value:
    return x.known(_count(x.shape[axis_of(axis, x.ndim)], split), object)


@operator("acl.Part")
def part(x: Value, split: Extents | None, place: Extents, /, *, axis: int = 0, keepdims: Flag = 1) -> Value:
    extent = x.shape[axis := axis_of(axis, x.ndim)]
    number = _place(place, _count(extent, split))
    if split is None:
        return apply("index", x, (*[slice(None)] * axis, slice(number, number + 1) if keepdims else number))
    if not split.ndim:
        return x.cut(axis, slice(number * split.item(), lesser((number + 1) * split.item(), extent)))
    if sum(sizes := ints(split)) != extent:
        raise InvalidArgumentError(f"cannot split {extent} into parts of {sizes}")
    return x.cut(axis, slice(sum(sizes[:number]), sum(sizes[: number + 1])))
