"""NumPy's counterparts of acl.ops, for folding constants and shape arithmetic. Data never comes here."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from acl.core._dtypes import Array, saturated
from acl.onnx._tensors import numpy_type

_NAMESAKES = (
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fmod", "negative", "abs"),
    *("sqrt", "exp", "log", "sin", "cos", "floor", "ceil", "round", "reciprocal", "sign"),
    *("maximum", "minimum", "pow"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "where", "isnan"),
    *("logical_and", "logical_or", "logical_xor", "logical_not", "sum", "prod", "max", "min"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "matmul"),
    *("reshape", "transpose", "broadcast_to", "concat"),
)


def _cast(x: Array, dtype: str) -> Array:
    target = numpy_type(dtype)
    return saturated(x, target).astype(target, copy=False)


def _mean(x: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
    count = math.prod(x.shape[axis] for axis in axes)  # np.mean warns if this is 0
    return (np.sum(x, axes, np.float64, keepdims=keepdims) / count).astype(x.dtype)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _NAMESAKES},
    "cast": _cast,
    "relu": lambda x: np.maximum(x, x.dtype.type(0)),
    "mean": _mean,
    "index": lambda x, key: x[key],
    "gather": np.take,
}


def unrepeated(array: Array) -> Array:
    """A view with length 1 along each axis that is broadcast."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def result_size(name: str, shapes: Sequence[tuple[int, ...]]) -> int:
    """About how many elements the function has to write, for operands of these shapes."""
    sizes = [math.prod(shape) for shape in shapes]
    if name in ("transpose", "broadcast_to", "index"):
        return 0
    if name == "gather":
        return sizes[1] * sizes[0] // max(1, *shapes[0])
    if name == "matmul":
        return math.prod(sizes)
    return sum(sizes) if name == "concat" else math.prod(np.broadcast_shapes(*shapes))
