"""The format's words and limits, and the checks of single values against them."""

import operator
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from mlgo._errors import MlgoError, quote

NEWEST_VERSION = 3

MAX_BYTES = 64 << 20
MAX_TREES = 100
MAX_NODES = 100_000
MAX_INTEGER = 2**31 - 1


class Asked(NamedTuple):
    """The features of one of version 3's kinds. A query must give `sizes`, and may give `traits`."""

    sizes: tuple[str, ...]
    traits: dict[str, int]  # with their defaults
    products: dict[str, tuple[str, ...]]  # features that are worked out from the sizes


_WINDOWS = Asked(
    ("images", "height", "width", "channels"),
    {"taps": 3, "stride": 1},
    {"rows": ("images", "height", "width"), "elements": ("images", "height", "width", "channels")},
)
_MAPS = Asked(("rows", "columns"), {"transposed": 0}, {"elements": ("rows", "columns")})
ASKED = {
    "attention-config": Asked(
        ("heads", "queries", "keys", "size"),
        {"sharing": 1, "causal": 0, "masked": 0},
        {"rows": ("heads", "queries"), "elements": ("heads", "queries", "keys")},
    ),
    "depthwise-config": _WINDOWS,
    "pool-config": _WINDOWS,
    "reduce-config": Asked(
        ("outer", "length", "inner"),
        {"passes": 1},
        {"rows": ("outer", "inner"), "elements": ("outer", "length", "inner")},
    ),
    "copy-config": _MAPS,
    "elementwise-config": _MAPS,
    "quantized-config": Asked(("rows", "columns", "depth"), {"bits": 4}, {"elements": ("columns", "depth")}),
}

# Each word maps to the version of the format that brought it in.
DTYPES = {"f32": 1, "f16": 1, "qasymm8": 1, "bf16": 2}
KINDS = {
    "gemm-type": 1,
    "gemm-config-native": 1,
    "gemm-config-reshaped-only-rhs": 1,
    "gemm-config-reshaped": 1,
    "gemm-config": 2,
    **dict.fromkeys(ASKED, 3),
}
_GEMM_FEATURES = {
    **dict.fromkeys(("m", "n", "k", "b", "r_mn", "r_mk", "r_nk", "r_mnk", "workload"), 1),
    **dict.fromkeys(("trans_a", "trans_b", "align", "const_rhs", "conv"), 2),
}
FEATURES_OF = dict.fromkeys(KINDS, _GEMM_FEATURES) | {
    kind: dict.fromkeys((*asked.sizes, *asked.traits, *asked.products), 3) for kind, asked in ASKED.items()
}
FEATURES = {name: version for features in FEATURES_OF.values() for name, version in features.items()}

OPERATORS = ("<", "<=", "==", ">=", ">")
PRIORITIES = ("best-performance", "best-memory-usage")
BEHAVIOURS = ("static", "dynamic")
GEMM_TYPES = ("native", "reshaped", "reshaped-only-rhs")

# For each kind whose leaf is a list of integers: its sizes, then its flags.
LIST_FIELDS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "gemm-config-native": (("m0", "n0", "k0"), ()),
    "gemm-config-reshaped-only-rhs": (
        ("m0", "n0", "k0", "h0"),
        ("interleave_rhs", "transpose_rhs", "export_cl_image"),
    ),
    "gemm-config-reshaped": (
        ("m0", "n0", "k0", "v0", "h0"),
        ("interleave_lhs", "interleave_rhs", "transpose_rhs", "export_cl_image"),
    ),
}

# C's isspace. Python's idea of white space is wider, and would trim names that upstream keeps whole.
SPACE = " \t\n\r\v\f"

# Free text, as in a target. The surrogates left out here are those that stand for no byte.
_NAME = re.compile(r"(?![0-9.])[^,\n\[\]\ud800-\udc7f\udd00-\udfff]+")


def one_of(words: Collection[str]) -> str:
    """The words as a phrase: 'a', 'b' or 'c'."""
    *others, last = map(repr, words)
    return f"{', '.join(others)} or {last}" if others else last


def check_word(word: object, words: Collection[str], what: str) -> None:
    if not isinstance(word, str) or word not in words:
        raise MlgoError(f"{what} must be {one_of(words)}, not {quote(word)}")


def check_name(name: object, what: str) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name) or name != name.strip(SPACE):
        raise MlgoError(
            f"{what} must be text with no comma, bracket, newline or outer space, "
            f"and no digit or dot at its start, not {quote(name)}"
        )


def as_integer(value: Any, what: str, largest: int = MAX_INTEGER) -> int:
    """A plain int from an int, a bool or a NumPy integer."""
    try:
        number = int(operator.index(value))
    except TypeError:
        number = -1
    if not 0 <= number <= largest:
        raise MlgoError(f"{what} must be an integer from 0 to {largest}, not {quote(value)}")
    return number


def as_tuple(items: Any, what: str) -> tuple[Any, ...]:
    if isinstance(items, str | bytes) or not hasattr(items, "__iter__"):
        raise MlgoError(f"{what} must be a sequence, not {quote(items)}")
    return tuple(items)
