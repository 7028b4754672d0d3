"""Operators that only move elements. Inside a fused function they become index arithmetic."""

import builtins
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from acl.core import (
    FLOATS,
    ArgumentTypeError,
    InvalidArgumentError,
    Span,
    TensorDescriptor,
    TensorIndexError,
    extents,
    integer,
    integers,
    is_fixed,
    views,
)
from acl.fusion import Operation
from acl.graph import (
    BOOL,
    Concat,
    Gather,
    Node,
    Pad,
    Slice,
    Tensor,
    Viewed,
    choice,
    common_type,
    converted,
    full,
    number_of,
    one_axis,
    permuted,
    reshaped,
    spread,
    tensor,
    viewed,
)

_PARTS_AT_ONCE = 6  # each costs a kernel some parameters
_PAD_MODES = ("constant", "edge", "reflect", "wrap")


def _dense(x: Node) -> TensorDescriptor:
    return TensorDescriptor(tensor("x", x).shape, x.dtype)


@Operation
def reshape(x: Tensor, shape: int | Sequence[int]) -> Tensor:
    """The same elements in another shape. One extent may be -1."""
    return reshaped(x, views.reshape(_dense(x), extents("shape", shape)).shape)


@Operation
def transpose(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """The axes in another order; without one, reversed."""
    layout = _dense(x)
    order = range(layout.ndim)[::-1] if axes is None else integers("axes", axes)
    views.permute(layout, order)
    return permuted(x, [axis % layout.ndim for axis in order])


@Operation
def broadcast_to(x: Tensor, shape: int | Sequence[int]) -> Tensor:
    """x repeated along new axes and those of length 1."""
    return spread(tensor("x", x), TensorDescriptor(shape, x.dtype).shape)


@Operation
def index(x: Tensor, key: Any) -> Tensor:
    """x[key], for integers, slices, None, `...` and at most one tensor of indices."""
    if (found := indexed_axis(tensor("x", x).shape, key)) is not None:
        picked = gather.define(index.define(x, found.key), found.indices, found.axis)
        return permuted(picked, found.order(len(picked.shape)))
    shape = views.index(_dense(x), key)[0].shape
    spans = [
        each if isinstance(each, Span) else Span(each, 1)
        for each in views.picks(x.shape, key)
        if each is not None
    ]
    steps = tuple(each.step if each.length > 1 else 1 for each in spans)
    view = Slice(x.shape, tuple(each.length for each in spans), tuple(each.start for each in spans), steps)
    return reshaped(viewed(x, view), shape)


class IndexedAxis(NamedTuple):
    """A key with a tensor in it, as a view by `key`, of whose axis `axis` the tensor picks."""

    key: tuple[Any, ...]
    indices: Node
    axis: int
    leads: bool  # NumPy puts the tensor's axes first if a slice parts it from an integer

    def order(self, rank: int) -> list[int]:
        own = range(self.axis, self.axis + len(self.indices.shape)) if self.leads else ()
        return [*own, *(axis for axis in range(rank) if axis not in own)]


def indexed_axis(shape: tuple[int, ...], key: Any) -> IndexedAxis | None:
    items = list(key) if isinstance(key, tuple) else [key]
    places = [place for place, item in enumerate(items) if isinstance(item, Node)]
    if not places:
        return None
    if len(places) > 1:
        raise TensorIndexError("an index can have only one tensor")
    indices, items[places[0]] = items[places[0]], builtins.slice(None)
    picks = views.picks(shape, tuple(items))
    after_dots = any(item is Ellipsis for item in items[: places[0]])
    place = places[0] + (len(picks) - len(items) if after_dots else 0)
    axis = sum(each is None or isinstance(each, Span) for each in picks[:place])
    chosen = [at for at, item in enumerate(items) if at == places[0] or hasattr(item, "__index__")]
    return IndexedAxis(tuple(items), indices, axis, chosen[-1] - chosen[0] >= len(chosen))


@Operation
def slice(
    x: Tensor,
    starts: Sequence[int],
    ends: Sequence[int],
    axes: Sequence[int] | None = None,
    steps: Sequence[int] | None = None,
) -> Tensor:
    """x[start:end:step] along each of `axes`, which are the first ones if not given."""
    starts, ends = extents("starts", starts), extents("ends", ends)
    axes = range(len(starts)) if axes is None else integers("axes", axes)
    steps = [1] * len(starts) if steps is None else integers("steps", steps)
    key = [builtins.slice(None)] * len(tensor("x", x).shape)
    axes = [one_axis(axis, len(key)) for axis in axes]
    if not len(starts) == len(ends) == len(set(axes)) == len(axes) == len(steps) or 0 in steps:
        raise InvalidArgumentError("starts, ends, distinct axes and steps other than 0 must be equally many")
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        key[axis] = builtins.slice(start, end, step)
    return index.define(x, tuple(key))


@Operation
def concat(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """The tensors one after another along an axis."""
    if not isinstance(tensors, list | tuple) or not tensors:
        raise ArgumentTypeError("tensors must be a list of one or more tensors")
    parts = [tensor("each of tensors", each) for each in tensors]
    first, dtype = parts[0].shape, common_type(*parts)
    axis = one_axis(axis, len(first))

    def shape(extent: int) -> tuple[int, ...]:
        return (*first[:axis], extent, *first[axis + 1 :])

    for part in parts:
        if len(part.shape) != len(first) or part.shape != shape(part.shape[axis]):
            raise InvalidArgumentError(f"{first} and {part.shape} may differ only along axis {axis}")
    parts = [converted(part, dtype) for part in [each for each in parts if each.shape[axis]] or parts[:1]]
    if axis < len(first) - 1 and (whole := _rolled(parts, axis)) is not None:
        return whole
    while len(parts) > 1:
        runs = [tuple(parts[i : i + _PARTS_AT_ONCE]) for i in range(0, len(parts), _PARTS_AT_ONCE)]
        parts = [
            Concat(shape(sum(each.shape[axis] for each in run)), dtype, run, axis=axis) if run[1:] else run[0]
            for run in runs
        ]
    return parts[0]


@Operation
def pad(x: Tensor, widths: int | Sequence[Sequence[int]], value: float = 0, mode: str = "constant") -> Tensor:
    """x with (before, after) more elements on each axis. `mode` is constant, edge, reflect or wrap."""
    rank = len(tensor("x", x).shape)
    if isinstance(widths, list | tuple) and not any(hasattr(each, "__index__") for each in widths):
        pairs = [extents("widths", each) for each in widths]
    else:
        pairs = [
            integers("widths", widths)
            if isinstance(widths, list | tuple)
            else (integer("widths", widths),) * 2
        ] * rank
    if len(pairs) != rank or any(len(pair) != 2 or any(each < 0 for each in pair) for pair in pairs):
        raise InvalidArgumentError(
            f"widths must be {rank} pairs (before, after), none negative; not {widths}"
        )
    choice("mode", mode, _PAD_MODES)
    shape = tuple(extent + sum(pair) for extent, pair in zip(x.shape, pairs, strict=True))
    if shape == x.shape:
        return x
    if not x.size:
        if mode != "constant" and 0 not in shape:
            raise InvalidArgumentError(f"an empty tensor has no elements for the mode {mode} to repeat")
        return full(shape, value, x.dtype)
    inputs = (x, full((), value, x.dtype)) if mode == "constant" else (x,)
    return Pad(shape, x.dtype, inputs, before=tuple(pair[0] for pair in pairs), mode=mode)


def _rolled(parts: list[Node], axis: int) -> Node | None:
    """The end of a tensor and then its start, as a wrap-around pad, which reads it in only one way."""
    cuts = [each.view for each in parts if isinstance(each, Viewed) and isinstance(each.view, Slice)]
    if len(parts) != 2 or len(cuts) != 2 or (source := parts[0].inputs[0]) is not parts[1].inputs[0]:
        return None
    extent, shift = source.shape[axis], parts[0].shape[axis]

    def span(start: int, length: int) -> Slice:
        shape, starts, steps = (list(each) for each in (cuts[0].shape, cuts[0].starts, cuts[0].steps))
        shape[axis], starts[axis], steps[axis] = length, start, 1
        return Slice(source.shape, tuple(shape), tuple(starts), tuple(steps))

    if not is_fixed(extent, shift) or cuts != [span(extent - shift, shift), span(0, extent - shift)]:
        return None
    widths = [(shift * (each == axis), 0) for each in range(len(source.shape))]
    wrapped = pad.define(source, widths, mode="wrap")
    return viewed(wrapped, replace(span(0, extent), source=wrapped.shape))


@Operation
def gather(x: Tensor, indices: Tensor, axis: int = 0, *, fill: float | None = None) -> Tensor:
    """NumPy's take. A negative index counts from the end.

    One that is out of range gives `fill`. Without that it is an error, raised when the result is read.
    """
    axis = one_axis(axis, len(tensor("x", x).shape))
    if tensor("indices", indices).dtype in (*FLOATS, BOOL):
        raise ArgumentTypeError(f"indices must be integers, not {indices.dtype}")
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    filler = () if fill is None else (full((), number_of(fill), x.dtype),)
    if x.size:
        return Gather(shape, x.dtype, (x, indices, *filler), axis=axis)
    if fill is None and indices.size and not x.shape[axis]:
        raise TensorIndexError("every index is out of range for an axis of length 0")
    return full(shape, fill or 0, x.dtype)
