"""What `+=` and assignment compute. A write to a traced tensor makes a new node for all of its memory."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl import ops
from acl.core import FLOATS, ArgumentTypeError, DataType, InvalidArgumentError
from acl.fusion import Operation
from acl.graph import Broadcast, Node, Slice, Tensor, Value, full, inverse, reshaped, spread, unviewed, viewed
from acl.ops._arithmetic import cast
from acl.ops._movement import concat, index


@Operation
def in_place(x: Tensor, name: str, y: Value) -> Tensor:
    """The operator of that name on x and y, in the type of x, if NumPy would store it there."""
    result: Node = getattr(ops, name).define(x, y)
    if result.shape != x.shape:
        raise InvalidArgumentError(f"the result of {name} has the shape {result.shape}")
    if result.dtype is x.dtype:
        return result
    if not np.can_cast(_kind(result.dtype), _kind(x.dtype), "same_kind"):
        raise ArgumentTypeError(f"{name} gives {result.dtype}, which {x.dtype} cannot hold")
    return cast.define(result, x.dtype)


def _kind(dtype: DataType) -> np.dtype[Any]:
    return np.dtype(np.float32) if dtype in FLOATS else dtype.numpy


@Operation
def assign(x: Tensor, views: Sequence[tuple[str, tuple[Any, ...]]], value: Value) -> Tensor:
    """x, with the value in the part of it that these view operators and their arguments lead to."""
    part = Node(x.shape, x.dtype)
    for name, arguments in views:
        part = getattr(ops, name).define(part, *arguments)
    if not part.size:
        return x
    if isinstance(value, Node):
        extra = max(0, len(value.shape) - len(part.shape))  # as in NumPy, leading axes of 1 are dropped
        value = reshaped(value, value.shape[extra:]) if math.prod(value.shape[:extra]) == 1 else value
        value = spread(value if value.dtype is x.dtype else cast.define(value, x.dtype), part.shape)
    else:
        value = full(part.shape, value, x.dtype)

    chain, sources = unviewed(part)[1], [x]
    for view in chain[:-1]:
        sources.append(viewed(sources[-1], view))
    for view, source in zip(reversed(chain), reversed(sources), strict=False):
        if isinstance(view, Broadcast):
            raise InvalidArgumentError("cannot write a broadcast view, whose elements share memory")
        value = (
            _inserted(source, view, value) if isinstance(view, Slice) else viewed(value, *inverse((view,)))
        )
    return value


def _inserted(x: Node, view: Slice, value: Node, axis: int = 0) -> Node:
    """x with the value in the slice. Its axes before `axis` are already cut to the slice."""
    if axis == len(x.shape):
        return value
    start, count, step = view.starts[axis], view.shape[axis], view.steps[axis]
    picked = range(start, start + count * step, step)
    key = slice(start, None if picked.stop < 0 else picked.stop, step)
    value = _inserted(index.define(x, (*[slice(None)] * axis, key)), view, value, axis + 1)
    if picked == range(x.shape[axis]):
        return value

    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    old, new = reshaped(x, (outer, x.shape[axis], inner)), reshaped(value, (outer, count, inner))
    if step < 0:
        picked, new = picked[::-1], index.define(new, np.s_[:, ::-1])
    first, last, step = picked[0], picked[-1], abs(step)
    if step > 1:  # each new element but the last heads a run of old ones
        runs = reshaped(index.define(old, np.s_[:, first:last]), (outer, count - 1, step, inner))
        runs = concat.define([index.define(new, np.s_[:, :-1, None]), index.define(runs, np.s_[:, :, 1:])], 2)
        new = concat.define(
            [reshaped(runs, (outer, last - first, inner)), index.define(new, np.s_[:, -1:])], 1
        )
    parts = [index.define(old, np.s_[:, :first]), new, index.define(old, np.s_[:, last + 1 :])]
    return reshaped(concat.define(parts, 1), x.shape)
