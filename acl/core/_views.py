"""View arithmetic: the layout that results from indexing, permuting, reshaping or broadcasting."""

import math
import operator
import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from acl.core._descriptor import TensorDescriptor
from acl.core._dim import Dim
from acl.core._errors import InvalidArgumentError, TensorIndexError
from acl.core._sizes import ceil_div, is_multiple, same


class Span(NamedTuple):
    """A range whose ends may be Dims."""

    start: int
    length: int
    step: int = 1


def index(source: TensorDescriptor, key: Any) -> tuple[TensorDescriptor, int]:
    """NumPy's basic indexing. Also returns how many bytes element 0 moves."""
    steps = iter(source.strides)
    shape, strides, offset = [], [], 0
    for pick in picks(source.shape, key):
        picked, stride = (Span(0, 1), 0) if pick is None else (pick, next(steps))
        if isinstance(picked, Span):
            shape.append(picked.length)
            strides.append(stride * picked.step if picked.length > 1 else stride)
        offset += stride * (picked.start if isinstance(picked, Span) else picked)
    return TensorDescriptor(shape, source.dtype, strides), 0 if 0 in shape else offset


def picks(shape: tuple[int, ...], key: Any) -> list[Span | int | None]:
    """What an index takes from each axis in turn, with None where it adds one."""
    items = list(key) if isinstance(key, tuple) else [key]
    ellipses = [place for place, item in enumerate(items) if item is Ellipsis]
    named = sum(item is not None for item in items) - len(ellipses)
    if len(ellipses) > 1:
        raise TensorIndexError("an index can have only one ...")
    if named > len(shape):
        raise TensorIndexError(f"too many indices for a tensor of shape {shape}")
    place = ellipses[0] if ellipses else len(items)
    items[place : place + 1] = [slice(None)] * (len(shape) - named)
    extents = iter(shape)
    return [None if item is None else _pick(next(extents), item) for item in items]


def _pick(extent: int, item: Any) -> Span | int:
    try:
        if isinstance(item, slice):
            if step := 1 if item.step is None else operator.index(item.step):
                return _span(extent, item, step)
        elif not isinstance(item, bool):
            if -extent <= (place := _size(item)) < extent:
                return place + extent if place < 0 else place
            raise TensorIndexError(f"index {item} is out of range for an axis of length {extent}")
    except TensorIndexError:
        raise
    except TypeError:
        pass
    given = "an array" if getattr(item, "ndim", 0) else reprlib.repr(item)
    raise TensorIndexError(f"cannot index with {given}; use integers, slices that step, None and ...")


def _span(extent: int, item: slice, step: int) -> Span:
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def end(given: Any, default: int) -> int:
        if given is None:
            return default
        place = _size(given)
        return max(place + extent, low) if place < 0 else high if place >= high else place

    first, last = (low, high) if step > 0 else (high, low)
    start = end(item.start, first)
    reach = (end(item.stop, last) - start) * (1 if step > 0 else -1)
    return Span(start, ceil_div(reach, abs(step)) if reach > 0 else 0, step)


def _size(given: Any) -> int:
    return given if isinstance(given, Dim) else operator.index(given)


def permute(source: TensorDescriptor, axes: Sequence[int]) -> TensorDescriptor:
    order = [axis + source.ndim if axis < 0 else axis for axis in axes]
    if sorted(order) != list(range(source.ndim)):
        raise InvalidArgumentError(f"the axes {tuple(axes)} are not an order for the shape {source.shape}")
    return TensorDescriptor(
        [source.shape[i] for i in order], source.dtype, [source.strides[i] for i in order]
    )


def broadcast(source: TensorDescriptor, shape: Sequence[int]) -> TensorDescriptor:
    added = len(shape) - source.ndim
    if added < 0 or any(old not in (1, new) for old, new in zip(source.shape, shape[added:], strict=True)):
        raise InvalidArgumentError(f"cannot broadcast {source.shape} to {tuple(shape)}")
    kept = [0 if extent == 1 else step for extent, step in zip(source.shape, source.strides, strict=True)]
    return TensorDescriptor(shape, source.dtype, [0] * added + kept)


def reshape(source: TensorDescriptor, shape: Sequence[int]) -> TensorDescriptor:
    """The same elements in another shape, if that needs no copy. One extent may be -1."""
    known = math.prod(extent for extent in shape if extent != -1)
    full = [source.size // known if extent == -1 and known else extent for extent in shape]
    if shape.count(-1) > 1 or math.prod(full) != source.size or any(extent < 0 for extent in full):
        raise InvalidArgumentError(f"cannot reshape {source.shape} to {tuple(shape)}")
    if source.is_dense:
        return TensorDescriptor(full, source.dtype)

    extents, (steps,) = merge_axes(source.shape, [source.strides])
    runs = list(zip(extents, steps, strict=True))
    strides, left, step = [], 1, 0
    for extent in reversed(full):
        if left == 1 and extent > 1:
            left, step = runs.pop()
        if not is_multiple(left, extent):
            raise InvalidArgumentError(f"no view of {source} has the shape {tuple(full)}; copy() it first")
        strides.append(step)
        left, step = left // extent, step * extent
    return TensorDescriptor(full, source.dtype, strides[::-1])


def merge_axes(
    shape: Sequence[int], layouts: Sequence[Sequence[int]]
) -> tuple[tuple[int, ...], list[tuple[int, ...]]]:
    """Drop axes of length 1, and join neighbours that every layout (list of strides) walks as one."""
    extents: list[int] = []
    merged: list[list[int]] = [[] for _ in layouts]
    for axis, extent in enumerate(shape):
        if extent == 1:
            continue
        pairs = list(zip(merged, layouts, strict=True))
        if extents and all(same(new[-1], old[axis] * extent) for new, old in pairs):
            extents[-1] *= extent
            for new, old in pairs:
                new[-1] = old[axis]
        else:
            extents.append(extent)
            for new, old in pairs:
                new.append(old[axis])
    return tuple(extents), [tuple(strides) for strides in merged]
