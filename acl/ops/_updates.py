"""What `+=` and assignment compute."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import FLOATS, ArgumentTypeError, DataType, InvalidArgumentError, UnsupportedConfigError
from acl.fusion import Operation, fuse
from acl.graph import (
    BOOL,
    Broadcast,
    Elementwise,
    Node,
    Scatter,
    Tensor,
    Value,
    Write,
    apply,
    approximated,
    full,
    permuted,
    positions,
    reshaped,
    select,
    spread,
    unviewed,
)
from acl.ops import _arithmetic, _products
from acl.ops._arithmetic import cast
from acl.ops._comparisons import compare
from acl.ops._movement import broadcast_to, gather, index, indexed_axis, reshape, transpose
from acl.ops._reductions import max as greatest

_VIEWS = {each.__name__: each for each in (broadcast_to, index, reshape, transpose)}
_MOST_INDICES = 1 << 16


@Operation
def in_place(x: Tensor, name: str, y: Value) -> Tensor:
    """The operator of that name on x and y, in the type of x, if NumPy would store it there."""
    result: Node = getattr(_products if name == "matmul" else _arithmetic, name).define(x, y)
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
def assign(x: Tensor, path: Sequence[tuple[str, tuple[Any, ...]]], key: Any, value: Value) -> Tensor:
    """x after `part[key] = value`, where these view operators and their arguments lead from x to the part."""
    part = Node(x.shape, x.dtype)
    for name, arguments in path:
        part = _VIEWS[name].define(part, *arguments)
    found, before = indexed_axis(part.shape, key), _own(x, None)
    part = index.define(part, key if found is None else found.key)
    region = unviewed(part)[1]
    if any(isinstance(view, Broadcast) for view in region) and part.size:
        raise InvalidArgumentError("cannot write a broadcast view, whose elements share memory")
    if found is None:
        stored = _own(_fitted(value, part.shape, x.dtype), x)
    else:
        shape = gather.define(part, found.indices, found.axis).shape
        order = found.order(len(shape))
        value = _fitted(value, tuple(shape[axis] for axis in order), x.dtype)
        value, indices = permuted(value, [*map(order.index, range(len(order)))]), _own(found.indices, None)
        inputs = _own(value, None), indices, _is_last(indices, part.shape[found.axis])
        stored = Scatter(shape, x.dtype, inputs, axis=found.axis, extent=part.shape[found.axis])
    return Write(x.shape, x.dtype, (before, stored), region=region) if stored.size else x


@fuse
def scatter(x: Any, key: Any, value: Any) -> None:
    x[key] = value


scatter._is_ours = True


def _own(node: Node, target: Node | None) -> Node:
    """A node that only the write uses. It never reads the target directly, so that can be done first."""
    if unviewed(node)[0] is target:
        node = _own(node, None)
    return Elementwise(node.shape, node.dtype, (node,), formula="copy")


def _fitted(value: Value, shape: tuple[int, ...], dtype: DataType) -> Node:
    if not isinstance(value, Node):
        return full(shape, value, dtype)
    extra = max(0, len(value.shape) - len(shape))  # as in NumPy, leading axes of 1 are dropped
    value = reshaped(value, value.shape[extra:]) if math.prod(value.shape[:extra]) == 1 else value
    return spread(value if value.dtype is dtype else cast.define(value, dtype), shape)


def _is_last(indices: Node, extent: int) -> Node:
    """As in NumPy, the last of equal indices wins. Finding those compares each with every other."""
    if (count := indices.size) < 2:
        return full(indices.shape, True, BOOL)
    if count > _MOST_INDICES:
        raise UnsupportedConfigError(f"a write takes at most {_MOST_INDICES:,} indices; write in pieces")
    flat = approximated(reshaped(indices, (count,)), DataType.INT64)
    flat, places = select(compare("less", flat, 0), apply("add", flat, extent), flat), positions(count)
    equal = compare("equal", reshaped(flat, (count, 1)), flat)
    return reshaped(compare("equal", greatest.define(select(equal, places, 0), 1), places), indices.shape)
