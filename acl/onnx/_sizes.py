"""Shape arithmetic on short arrays that hold Dims."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from acl.core import Array, DataType, is_fixed, leaves, mapped
from acl.graph import limits

_MOST = 64
_ARITHMETIC = {
    "add",
    "subtract",
    "multiply",
    "negative",
    "abs",
    "maximum",
    "minimum",
    "sum",
    "prod",
    "max",
    "min",
}
_ARITHMETIC |= {
    "equal",
    "not_equal",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "floor_divide",
    "remainder",
}
_MOVEMENT = {"reshape", "transpose", "broadcast_to", "concat", "where"}


def has_dims(arguments: Sequence[Any]) -> bool:
    """Whether an operator's attributes have any."""
    parts = ((each.start, each.stop) if isinstance(each, slice) else (each,) for each in leaves(arguments))
    return not all(is_fixed(*each) for each in parts)


def fold(name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Array | None:
    """As the function of that name in acl.ops, if its result is known and whole: objects, or bools."""
    operands = [each for each in leaves(arguments) if isinstance(each, np.ndarray | float)]
    if not all(np.size(each) <= _MOST and _is_whole(np.asarray(each)) for each in operands):
        return None
    x, *others = mapped(arguments, _as_objects)
    if name == "cast":
        return (
            None
            if others[0] in ("float16", "bfloat16")
            else np.asarray(x != 0)
            if others[0] == "bool"
            else _held(x, others[0])
        )
    if name in ("floor", "ceil", "round"):
        return np.asarray(x)
    if name in _ARITHMETIC or name == "fmod":
        others = (
            others if name in ("sum", "prod", "max", "min") else [np.asarray(each, object) for each in others]
        )
        if name in ("fmod", "floor_divide", "remainder") and not all(others[0].flat):
            return None
        if name == "fmod":
            return (
                np.asarray(np.remainder(x, others[0]), object)
                if all(n >= 0 for n in (*x.flat, *others[0].flat))
                else None
            )
        result = getattr(np, name)(np.asarray(x, object), *others, **keywords)
        return np.asarray(result, None if np.asarray(result).dtype == bool else object)
    if has_dims(arguments) or (name == "broadcast_to" and math.prod(others[0]) > _MOST):
        return None
    if name == "gather":
        return (
            None if arguments[1].dtype == object else np.asarray(np.take(x, arguments[1], others[1]), object)
        )
    if name == "index":
        return np.asarray(x[others[0]], object)
    return np.asarray(getattr(np, name)(x, *others), object) if name in _MOVEMENT else None


def _is_whole(array: Array) -> bool:
    return array.dtype.kind in "biuO" or all(float(each).is_integer() for each in array.flat)


def _as_objects(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind not in "bO":
        return np.array([int(each) for each in value.flat], object).reshape(value.shape)
    return int(value) if isinstance(value, float) else value


def _held(x: Array, dtype: str) -> Array | None:
    """The same numbers, if the type holds them."""
    low, high = (-(1 << 24), 1 << 24) if dtype.startswith("float") else limits(DataType(dtype))
    return x if all(low <= each <= high for each in x.flat) else None
