"""The nodes of a tree. They name each other by id, as in a file, so nothing ever recurses over them."""

import math
from dataclasses import dataclass
from typing import TypeAlias

from mlgo import _float32
from mlgo._choice import Choice
from mlgo._errors import MlgoError, quote
from mlgo._vocabulary import FEATURES, GEMM_TYPES, LIST_FIELDS, OPERATORS, as_integer, as_tuple, check_word

Value: TypeAlias = str | tuple[int, ...] | Choice


@dataclass(frozen=True, slots=True)
class Branch:
    """Go to node `if_true` when `feature operator threshold` holds, and otherwise to `if_false`.

    The threshold is rounded to float32. `str` gives the condition, such as `m <= 150.5`.
    """

    id: int
    feature: str
    operator: str
    threshold: float
    if_true: int
    if_false: int

    def __post_init__(self) -> None:
        check_word(self.feature, FEATURES, "a feature")
        check_word(self.operator, OPERATORS, "an operator")
        object.__setattr__(self, "threshold", _as_threshold(self.threshold))
        for name in ("id", "if_true", "if_false"):
            object.__setattr__(self, name, as_integer(getattr(self, name), name))

    def __str__(self) -> str:
        return f"{self.feature} {self.operator} {_float32.to_text(self.threshold)}"


@dataclass(frozen=True, slots=True)
class Leaf:
    """An answer: a GEMM type, a tuple of integers or a `Choice`. `str` gives it as a file has it."""

    id: int
    value: Value

    def __post_init__(self) -> None:
        object.__setattr__(self, "id", as_integer(self.id, "id"))
        if isinstance(self.value, str):
            check_word(self.value, GEMM_TYPES, "a GEMM type")
        elif not isinstance(self.value, Choice):
            items = as_tuple(self.value, "a leaf's value, unless it is a GEMM type or a Choice,")
            object.__setattr__(self, "value", tuple(as_integer(item, "a leaf's item") for item in items))

    def __str__(self) -> str:
        if isinstance(self.value, tuple):
            return f"[{','.join(map(str, self.value))}]"
        return str(self.value)


Node: TypeAlias = Branch | Leaf


def leaf_of_kind(leaf: Leaf, kind: str) -> Leaf:
    """The leaf with its flags made 0 or 1, if its value suits a tree of this kind."""
    value = leaf.value
    if kind in LIST_FIELDS:
        sizes, flags = LIST_FIELDS[kind]
        names = sizes + flags
        if isinstance(value, tuple) and len(value) == len(names):
            plain = value[: len(sizes)] + tuple(min(flag, 1) for flag in value[len(sizes) :])
            return leaf if plain == value else Leaf(leaf.id, plain)
        wanted = f"{len(names)} integers ({', '.join(names)})"
    elif isinstance(value, str if kind == "gemm-type" else Choice):
        return leaf
    else:
        wanted = "a GEMM type" if kind == "gemm-type" else "a Choice"
    given = f"a list of {len(value)}" if isinstance(value, tuple) else quote(str(value))
    raise MlgoError(f"leaf {leaf.id} of a {kind} tree must hold {wanted}, not {given}")


def _as_threshold(value: float) -> float:
    try:
        threshold = _float32.rounded(float(value)) if value >= 0 else math.nan
    except (TypeError, OverflowError):
        threshold = math.nan
    if not math.isfinite(threshold):
        raise MlgoError(f"a threshold must be a finite float32 and not negative, not {quote(value)}")
    return abs(threshold)  # A file has no way to write -0.0.
