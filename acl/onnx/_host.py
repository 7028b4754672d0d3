"""NumPy's counterparts of acl.ops, for folding constants and shape arithmetic. Data never comes here."""

from collections.abc import Callable
from typing import Any

import numpy as np

from acl.onnx._tensors import numpy_type

_NAMESAKES = (
    *(
        "add",
        "subtract",
        "multiply",
        "divide",
        "floor_divide",
        "remainder",
        "fmod",
        "negative",
        "abs",
        "sign",
    ),
    *(
        "sqrt",
        "exp",
        "log",
        "sin",
        "cos",
        "floor",
        "ceil",
        "round",
        "reciprocal",
        "maximum",
        "minimum",
        "pow",
    ),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "where", "isnan"),
    *("logical_and", "logical_or", "logical_xor", "logical_not", "sum", "prod", "max", "min"),
    *("reshape", "transpose", "broadcast_to", "concat"),
)

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _NAMESAKES},
    "cast": lambda x, dtype: x.astype(numpy_type(dtype), copy=False),
    "index": lambda x, key: x[key],
    "gather": np.take,
}
