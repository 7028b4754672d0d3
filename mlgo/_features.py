"""What a branch asks about a problem, and how it compares. Every value is a float32."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from mlgo._errors import MlgoError
from mlgo._float32 import divide, rounded
from mlgo._vocabulary import ASKED, as_integer

_LARGEST_SIZE = 2**53  # Past this, going through float64 would round twice.
_LARGEST_ALIGNMENT = 16
_TOLERANCE = rounded(0.0001)
_GEMM_DEFAULTS = {"b": 1, "align": 16} | dict.fromkeys(("trans_a", "trans_b", "const_rhs", "conv"), 0)

COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    "==": lambda value, threshold: abs(rounded(value - threshold)) < _TOLERANCE,
    ">=": operator.ge,
    ">": operator.gt,
}


def keywords_of(kind: str) -> tuple[tuple[str, ...], Mapping[str, int]]:
    """Those that a query must give, and the others with their defaults."""
    return (ASKED[kind].sizes, ASKED[kind].traits) if kind in ASKED else (("m", "n", "k"), _GEMM_DEFAULTS)


def features_of(kind: str, query: Mapping[str, Any]) -> dict[str, float]:
    """All that a tree of this kind may ask, from the keywords of a query."""
    sizes, traits = keywords_of(kind)
    given = {**traits, **query}
    if unknown := given.keys() - {*sizes, *traits}:
        raise MlgoError(f"a {kind} query has no {min(unknown)!r}; it has {', '.join((*sizes, *traits))}")
    if missing := [name for name in sizes if name not in given]:
        raise MlgoError(f"a {kind} query needs {', '.join(missing)}")
    if kind not in ASKED:
        return _shape_features(*map(given.pop, "mnkb")) | _layout_features(**given)
    whole = {name: as_integer(value, name, _LARGEST_SIZE) for name, value in given.items()}
    for name, factors in ASKED[kind].products.items():
        whole[name] = min(math.prod(whole[factor] for factor in factors), _LARGEST_SIZE)
    return {name: rounded(value) for name, value in whole.items()}


def _shape_features(m: int, n: int, k: int, b: int) -> dict[str, float]:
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


def _layout_features(align: int, **flags: bool) -> dict[str, float]:
    """The features that version 2 adds."""
    align = as_integer(align, "align", _LARGEST_SIZE)
    if align.bit_count() != 1:
        raise MlgoError(f"align must be a power of two, not {align}")
    return {"align": min(align, _LARGEST_ALIGNMENT)} | {name: bool(flag) for name, flag in flags.items()}
