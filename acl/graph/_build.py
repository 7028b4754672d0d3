"""The steps that operator definitions are made of: checks, type promotion, views and formulas."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from acl.core import (
    FLOATS,
    ArgumentTypeError,
    DataType,
    Dim,
    InvalidArgumentError,
    broadcast_shapes,
    data_type,
    integer,
    integers,
    same,
)
from acl.graph._nodes import Elementwise, Input, Node, Positions, Require, Scalar, Viewed, unviewed
from acl.graph._views import Broadcast, Permute, Reshape, Shape, View, is_identity, join

# Callers pass a ClTensor or a TensorInfo; definitions are given its node.
Tensor: TypeAlias = Node
Value: TypeAlias = Node | float

F32, BOOL = DataType.FLOAT32, DataType.BOOL
_ROUND_FIRST = "stay with integers, or convert them yourself if they may be rounded"


def tensor(name: str, value: Any, rank: int | None = None) -> Node:
    if not isinstance(value, Node):
        advice = "; ctx.tensor() makes one from an array" * isinstance(value, np.ndarray)
        raise ArgumentTypeError(f"{name} must be a tensor, not {type(value).__name__}{advice}")
    if rank is not None and len(value.shape) != rank:
        raise InvalidArgumentError(f"{name} must have {rank} dimensions, not {len(value.shape)}")
    return value


def floating(name: str, value: Any, rank: int | None = None) -> Node:
    node = tensor(name, value, rank)
    if node.dtype not in FLOATS:
        raise ArgumentTypeError(f"{name} must be {', '.join(FLOATS)}, not {node.dtype}")
    return node


def choice(name: str, value: Any, known: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise InvalidArgumentError(f"{name} is {value!r}; expected one of {', '.join(known)}")
    return value


def one_axis(axis: Any, rank: int) -> int:
    if not -rank <= (axis := integer("axis", axis)) < rank:
        raise InvalidArgumentError(f"axis {axis} is out of range for {rank} dimensions")
    return int(axis % rank)


def some_axes(axes: Any, rank: int) -> tuple[int, ...]:
    """In ascending order. None means all."""
    found = range(rank) if axes is None else [one_axis(axis, rank) for axis in integers("axis", axes)]
    if len(set(found)) < len(found):
        raise InvalidArgumentError(f"the axes {axes} name one twice")
    return tuple(sorted(found))


def number_of(value: Any) -> float:
    """A Python number for any real scalar."""
    if isinstance(value, Dim):
        return value
    if isinstance(value, np.generic):
        value = float(value) if value.dtype.name == "bfloat16" else value.item()
    if not isinstance(value, numbers.Real):
        tensor("an operand", value)
        raise ArgumentTypeError("expected a number, not a tensor")
    return value if isinstance(value, int) else float(value)


def common_type(*values: Any) -> DataType:
    """As in NumPy 2, where only Python's own numbers adapt to the tensor; but float32 for float64."""
    types, adapting = set(), []
    for value in values:
        if isinstance(value, Node):
            types.add(value.dtype)
            continue
        number = number_of(value)
        if isinstance(value, np.generic):
            types.add(F32 if value.dtype.kind == "f" and value.itemsize > 4 else data_type(value.dtype))
        else:
            adapting.append(number)
    if floats := types & set(FLOATS):
        holds_all = len(floats) == 1 and all(each.itemsize == 1 for each in types - floats)
        return floats.pop() if holds_all else F32
    if any(isinstance(number, float) for number in adapting):
        return F32
    if types <= {BOOL}:
        return BOOL if all(isinstance(number, bool) for number in adapting) else DataType.INT64
    if (joined := np.result_type(*(each.numpy for each in types))).kind == "f":
        raise ArgumentTypeError("no integer type holds both uint64 and a signed type; cast one")
    return data_type(joined)


def float_type(*values: Any) -> DataType:
    return dtype if (dtype := common_type(*values)) in FLOATS else F32


def is_wide_integer(value: Value) -> bool:
    """Whether it is a tensor of integers that float32 may not hold."""
    return isinstance(value, Node) and value.dtype not in FLOATS and value.dtype.itemsize > 2


def converted(value: Value, dtype: DataType) -> Node:
    """The value in another type. Nothing is rounded to a 16-bit float, since those compute in f32.

    An integer that the float cannot hold is an error: now for a NumPy scalar, and for a tensor in the kernel.
    """
    if not isinstance(value, Node):
        scalar = _scalar(number_of(value), dtype)
        if dtype in FLOATS and isinstance(value, np.integer) and int(np.float32(value)) != int(value):
            raise InvalidArgumentError(f"float32 cannot hold {value}; {_ROUND_FIRST}")
        return scalar
    if dtype not in FLOATS or not is_wide_integer(value):
        return approximated(value, dtype)
    real, top = approximated(value), full((), limits(value.dtype)[1], value.dtype)  # a cast saturates there
    changed = formula("not_equal", BOOL, formula("cast", value.dtype, real), value)
    lost = formula("or", BOOL, changed, formula("equal", BOOL, value, top))
    return approximated(
        required(real, lost, f"float32 cannot hold one of its integers; {_ROUND_FIRST}"), dtype
    )


def approximated(value: Value, dtype: DataType = F32) -> Node:
    """As `converted`, but integers round to the nearest float: for results that are as exact either way."""
    if not isinstance(value, Node):
        return _scalar(number_of(value), dtype)
    if value.dtype is dtype:
        return value
    if dtype in FLOATS and dtype is not F32 and value.dtype not in FLOATS:
        value = approximated(value)
    name = "copy" if value.dtype in FLOATS and dtype in FLOATS else "cast"
    return Elementwise(value.shape, dtype, (value,), formula=name)


def _scalar(number: float, dtype: DataType) -> Node:
    if dtype in FLOATS and isinstance(number, Dim):
        return Scalar((), dtype, value=number)
    if dtype in FLOATS:
        number = max(min(number, 1e300), -1e300) if isinstance(number, int) else number
        return Scalar((), dtype, value=float(number))
    low, high = limits(dtype)
    if not low <= number <= high or number % 1:
        raise InvalidArgumentError(f"{number} does not fit in {dtype}")
    return Scalar((), dtype, value=number if isinstance(number, Dim) else int(number))


def required(value: Node, failed: Node, message: str) -> Node:
    """The value, and an error with this message if `failed`, of the same shape, is true anywhere."""
    return Require(value.shape, value.dtype, (value, failed), message=message)


def limits(dtype: DataType) -> tuple[int, int]:
    """The least and the greatest value of an integer type or bool."""
    return (0, 1) if dtype is BOOL else (int(np.iinfo(dtype.numpy).min), int(np.iinfo(dtype.numpy).max))


def full(shape: Shape, value: float, dtype: DataType) -> Node:
    return spread(converted(value, dtype), shape)


def positions(count: int) -> Node:
    return Positions((count,), DataType.INT64)


def viewed(node: Node, view: View) -> Node:
    if is_identity(view):
        return node
    if isinstance(node, Viewed) and len(joined := join((node.view,), (view,))) < 2:
        return viewed(node.inputs[0], *joined) if joined else node.inputs[0]
    return Viewed(view.shape, node.dtype, (node,), view=view)


def reshaped(node: Node, shape: Sequence[int]) -> Node:
    return viewed(node, Reshape(node.shape, tuple(shape)))


def permuted(node: Node, axes: Sequence[int]) -> Node:
    return viewed(node, Permute(node.shape, tuple(axes)))


def spread(node: Node, shape: Shape) -> Node:
    if broadcast_shapes(node.shape, shape) != shape:
        raise InvalidArgumentError(f"cannot broadcast {node.shape} to {shape}")
    view = Reshape(node.shape, shape)
    return viewed(
        node, view if same(node.size, math.prod(shape)) and node.size > 0 else Broadcast(node.shape, shape)
    )


def formula(name: str, dtype: DataType, *nodes: Node) -> Node:
    shape = broadcast_shapes(*(node.shape for node in nodes))
    return Elementwise(shape, dtype, tuple(spread(node, shape) for node in nodes), formula=name)


def apply(name: str, *values: Value, dtype: DataType | None = None) -> Node:
    """A formula whose inputs and result all have one type."""
    dtype = dtype or common_type(*values)
    return formula(name, dtype, *(converted(value, dtype) for value in values))


def rounded(node: Node) -> Node:
    """The value that the node would have in memory. Only a 16-bit float that is computed may differ."""
    base, _ = unviewed(node)
    exact = isinstance(base, Input) or (isinstance(base, Elementwise) and base.formula == "cast")
    return node if exact or not node.is_half else formula("cast", node.dtype, node)


def select(condition: Node, x: Value, y: Value) -> Node:
    dtype = common_type(x, y)
    return formula("where", dtype, converted(x, dtype), converted(y, dtype), converted(condition, BOOL))
