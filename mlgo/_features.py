"""What a branch asks about a problem, and how it compares. Every value is a float32."""

import operator
from collections.abc import Callable

from mlgo._errors import MlgoError
from mlgo._float32 import divide, rounded
from mlgo._vocabulary import as_integer

_LARGEST_SIZE = 2**53  # Past this, going through float64 would round twice.
_LARGEST_ALIGNMENT = 16
_TOLERANCE = rounded(0.0001)

COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    "==": lambda value, threshold: abs(rounded(value - threshold)) < _TOLERANCE,
    ">=": operator.ge,
    ">": operator.gt,
}


def shape_features(m: int, n: int, k: int, b: int) -> dict[str, float]:
    """The features of version 1."""
    rows, columns, inner, batches = (
        rounded(as_integer(size, name, _LARGEST_SIZE))
        for name, size in zip("mnkb", (m, n, k, b), strict=True)
    )
    return {
        "m": rows,
        "n": columns,
        "k": inner,
        "b": batches,
        "r_mn": divide(rows, columns),
        "r_mk": divide(rows, inner),
        "r_nk": divide(columns, inner),
        "r_mnk": divide(rows, divide(columns, inner)),
        "workload": divide(rounded(rounded(rows * columns) * batches), 20),
    }


def layout_features(align: int, **flags: bool) -> dict[str, float]:
    """The features that version 2 adds."""
    align = as_integer(align, "align", _LARGEST_SIZE)
    if align.bit_count() != 1:
        raise MlgoError(f"align must be a power of two, not {align}")
    return {"align": min(align, _LARGEST_ALIGNMENT)} | {name: bool(flag) for name, flag in flags.items()}
