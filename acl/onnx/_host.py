"""NumPy's counterparts of acl.ops, for folding constants and shape arithmetic. Data never comes here."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from acl.core import Array, InvalidArgumentError, leaves, mapped, saturated
from acl.onnx._allowance import affords, counted
from acl.onnx._tensors import numpy_type

_NAMESAKES = (
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fmod", "negative", "abs"),
    *("sqrt", "exp", "log", "sin", "cos", "floor", "ceil", "round", "reciprocal", "sign"),
    *("maximum", "minimum", "pow"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "where", "isnan"),
    *("logical_and", "logical_or", "logical_xor", "logical_not", "prod", "max", "min"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "matmul"),
    *("reshape", "transpose", "broadcast_to", "concat"),
)


def _cast(x: Array, dtype: str) -> Array:
    target = numpy_type(dtype)
    return saturated(x, target).astype(target, copy=False)


def _sum(x: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
    if x.dtype.kind in "biu":
        return np.sum(x, axes, keepdims=keepdims)
    return np.sum(x, axes, np.float64, keepdims=keepdims).astype(x.dtype)


def _mean(x: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
    count = math.prod(x.shape[axis] for axis in axes)  # np.mean warns if this is 0
    if x.dtype.kind in "iu":  # exact and rounded towards zero, from sums that cannot overflow
        divisor = np.array(count, f"{x.dtype.kind}8")
        carried, rest = np.divmod(_sum(x % divisor, axes, keepdims), divisor)
        floor = _sum(x // divisor, axes, keepdims) + carried
        return (floor + ((floor < 0) & (rest != 0))).astype(x.dtype)
    return (np.sum(x, axes, np.float64, keepdims=keepdims) / count).astype(x.dtype)


def _true_places(mask: Array) -> Array:
    places = np.flatnonzero(mask)
    return np.concatenate([[places.size], places, np.full(mask.size - places.size, -1)]).astype(np.int32)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _NAMESAKES},
    "cast": _cast,
    "relu": lambda x: np.maximum(x, x.dtype.type(0)),
    "sum": _sum,
    "mean": _mean,
    "index": lambda x, key: x[key],
    "gather": np.take,
    "true_places": _true_places,
}


def unrepeated(array: Array) -> Array:
    """A view with length 1 along each axis that is broadcast."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def fold(name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Array | None:
    """The function's result, or None if NumPy lacks the function or the memory limit forbids it."""
    arrays = [each for each in leaves(arguments) if isinstance(each, np.ndarray)]
    if name not in _FUNCTIONS or not affords(size := _bytes_needed(name, arguments, arrays)):
        return None
    with np.errstate(all="ignore"):
        result = np.asarray(_FUNCTIONS[name](*(mapped(arguments, _plain) if size else arguments), **keywords))
    if name not in ("cast", "gather") and result.dtype.kind == "f":
        for each in arrays:
            _require_held(each, result.dtype)
    return result if any(np.may_share_memory(result, each) for each in arrays) else counted(result)


def _plain(value: Any) -> Any:
    """Any byte but 0 is true, and some of NumPy's loops know only 1."""
    if isinstance(value, np.ndarray) and value.dtype == bool:
        return np.broadcast_to(unrepeated(value).view(np.uint8) != 0, value.shape)
    return value


def _require_held(operand: Array, dtype: np.dtype[Any]) -> None:
    if operand.dtype.kind in "iu" and operand.size:
        worst = max(int(operand.min()), int(operand.max()), key=abs)
        if abs(worst) > 2 << np.finfo(dtype).nmant:
            raise InvalidArgumentError(f"it computes in {dtype}, which may not hold {worst}; cast it first")


def _bytes_needed(name: str, arguments: Sequence[Any], arrays: Sequence[Array]) -> int:
    """About what the function allocates. A reduction counts what it reads, which limits its time too."""
    first, itemsize = arrays[0], max(each.itemsize for each in arrays)
    if name in ("transpose", "broadcast_to", "index") or (name == "reshape" and first.flags.c_contiguous):
        return 0
    if name == "gather":  # np.take first copies a table or indices that are not dense
        indices, axis = arrays[1], arguments[2]
        others = math.prod(first.shape[:axis]) * math.prod(first.shape[axis + 1 :])
        return first.nbytes * (not first.flags.c_contiguous) + indices.size * (8 + others * first.itemsize)
    if name == "matmul":
        return math.prod(extent or 1 for each in arrays for extent in each.shape) * itemsize
    if name == "concat":
        return sum(each.size for each in arrays) * itemsize
    if name in ("sum", "prod", "mean", "true_places"):
        return 8 * math.prod(extent or 1 for extent in first.shape)
    if name == "cast":
        target = numpy_type(arguments[1])
        saturates = target.kind in "iu" and first.dtype.kind not in "biu"  # through several float64 arrays
        itemsize = 32 if saturates else target.itemsize
    elif len({each.dtype for each in arrays} - {np.dtype(bool)}) > 1:
        itemsize = 8
    return math.prod(np.broadcast_shapes(*(each.shape for each in arrays))) * itemsize
