"""The steps that operator definitions are made of: checks, type promotion, views and formulas."""

import numbers
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np

from acl.core._checks import integer, integers
from acl.core._dtypes import FLOATS, DataType, data_type
from acl.core._errors import ArgumentTypeError, InvalidArgumentError
from acl.fusion._nodes import Elementwise, Input, Node, Scalar, Viewed, unviewed
from acl.fusion._views import Broadcast, Permute, Reshape, Shape, View, is_identity, join

# Callers pass a ClTensor or a TensorInfo; definitions are given its node.
Tensor: TypeAlias = Node
Value: TypeAlias = Node | float

F32, BOOL = DataType.FLOAT32, DataType.BOOL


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


def common_type(*values: Any) -> DataType:
    """As in NumPy, where a Python number adapts to the tensor; but never float64."""
    types = {value.dtype for value in values if isinstance(value, Node)}
    for value in values:
        if not isinstance(value, Node | numbers.Real | np.bool_):
            tensor("an operand", value)
    if floats := types & set(FLOATS):
        return floats.pop() if len(floats) == 1 else F32
    if not all(isinstance(value, Node | numbers.Integral | np.bool_) for value in values):
        return F32
    if types <= {BOOL}:
        return BOOL if all(isinstance(value, Node | bool | np.bool_) for value in values) else DataType.INT64
    if (joined := np.result_type(*(each.numpy for each in types))).kind == "f":
        raise ArgumentTypeError("no integer type holds both uint64 and a signed type; cast one")
    return data_type(joined)


def float_type(*values: Any) -> DataType:
    return dtype if (dtype := common_type(*values)) in FLOATS else F32


def converted(value: Value, dtype: DataType) -> Node:
    """The value in another type. Nothing is rounded to a 16-bit float, since those compute in f32."""
    if isinstance(value, Node):
        if value.dtype is dtype:
            return value
        if dtype in FLOATS and dtype is not F32 and value.dtype not in FLOATS:
            value = converted(value, F32)
        formula = "copy" if value.dtype in FLOATS and dtype in FLOATS else "cast"
        return Elementwise(value.shape, dtype, (value,), formula=formula)
    if not isinstance(value, numbers.Real | np.bool_):
        raise ArgumentTypeError(f"expected a number, not {type(value).__name__}")
    if dtype in FLOATS:
        value = max(min(value, 1e300), -1e300) if isinstance(value, int) else value
        return Scalar((), dtype, value=float(value))
    value = value.item() if isinstance(value, np.generic) else value
    low, high = limits(dtype)
    if not low <= value <= high or value != int(value):
        raise InvalidArgumentError(f"{value} does not fit in {dtype}")
    return Scalar((), dtype, value=int(value))


def limits(dtype: DataType) -> tuple[int, int]:
    """The least and the greatest value of an integer type or bool."""
    return (0, 1) if dtype is BOOL else (int(np.iinfo(dtype.numpy).min), int(np.iinfo(dtype.numpy).max))


def full(shape: Shape, value: float, dtype: DataType) -> Node:
    return spread(converted(value, dtype), shape)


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
    if joint_shape(node.shape, shape) != shape:
        raise InvalidArgumentError(f"cannot broadcast {node.shape} to {shape}")
    view = Reshape(node.shape, shape)
    return viewed(
        node, view if node.size == np.prod(shape, dtype=object) > 0 else Broadcast(node.shape, shape)
    )


def joint_shape(*shapes: Shape) -> Shape:
    joint = []
    for extents in zip_longest(*map(reversed, shapes), fillvalue=1):
        if len(longer := set(extents) - {1}) > 1:
            raise InvalidArgumentError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
        joint.append(longer.pop() if longer else 1)
    return tuple(reversed(joint))


def formula(name: str, dtype: DataType, *nodes: Node) -> Node:
    shape = joint_shape(*(node.shape for node in nodes))
    return Elementwise(shape, dtype, tuple(spread(node, shape) for node in nodes), formula=name)


def apply(name: str, *values: Value, dtype: DataType | None = None) -> Node:
    """A formula whose inputs and result all have one type."""
    dtype = dtype or common_type(*values)
    return formula(name, dtype, *(converted(value, dtype) for value in values))


def compare(name: str, x: Value, y: Value) -> Node:
    """As in NumPy, a number is rounded to a floating tensor's type, and may lie beyond an integer one's."""
    dtype = common_type(x, y)
    for number, other in ((x, y), (y, x)):
        if dtype not in FLOATS and isinstance(other, Node) and not isinstance(number, Node):
            low, high = limits(dtype)
            if not low <= number <= high:
                ascending = (number < low) == (number is x)
                return full(other.shape, name == "not_equal" or (name != "equal" and ascending), BOOL)
    return formula(name, BOOL, _as_stored(x, dtype), _as_stored(y, dtype))


def rounded(node: Node) -> Node:
    """The value that the node would have in memory. Only a 16-bit float that is computed may differ."""
    base, _ = unviewed(node)
    exact = isinstance(base, Input) or (isinstance(base, Elementwise) and base.formula == "cast")
    return node if exact or not node.is_half else formula("cast", node.dtype, node)


def _as_stored(value: Value, dtype: DataType) -> Node:
    if isinstance(value, Node):
        return converted(rounded(value), dtype)
    node = converted(value, dtype)
    if dtype not in FLOATS:
        return node
    assert isinstance(node, Scalar)
    with np.errstate(over="ignore"):
        return Scalar((), dtype, value=float(dtype.numpy.type(node.value)))


def select(condition: Node, x: Value, y: Value) -> Node:
    dtype = common_type(x, y)
    return formula("where", dtype, converted(x, dtype), converted(y, dtype), converted(condition, BOOL))
