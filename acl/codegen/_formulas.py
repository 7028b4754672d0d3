"""The table of formulas: operators, activations and the writer's own calls, for scalars and vectors.

`{0}` and on are the inputs, and `{T}` is the type of the result. A bool is a
uchar of 0 or 1. A row that is named as in NumPy has NumPy's meaning: so `maximum`
keeps a NaN, and `fmax` passes over it.
"""

from collections.abc import Sequence

from acl.codegen._values import Vector, register_type, splat
from acl.core import FLOATS, DataType


def _truth(condition: str) -> str:
    return f"convert_{{T}}({condition}) & ({{T}})1"


_ANY = {
    "add": "{wrap}{0} + {1}",
    "subtract": "{wrap}{0} - {1}",
    "multiply": "{wrap}{0} * {1}",
    "negative": "-{wrap}{0}",
    "equal": _truth("{0} == {1}"),
    "not_equal": _truth("{0} != {1}"),
    "less": _truth("{0} < {1}"),
    "less_equal": _truth("{0} <= {1}"),
    "greater": _truth("{0} > {1}"),
    "greater_equal": _truth("{0} >= {1}"),
    "where": "convert_{T}({2}) != ({T})0 ? {0} : {1}",
    "reinterpret": "as_{T}({0})",
    "sign": "{0} > ({T})0 ? ({T})1 : {0} < ({T})0 ? ({T})-1 : {0}",
    "relu": "{0} < ({T})0 ? ({T})0 : {0}",
}
_FLOAT = {
    **{name: name + "({0})" for name in ("exp", "log", "log1p", "expm1", "rsqrt", "erf", "tanh")},
    **{name: name + "({0})" for name in ("sin", "cos", "floor", "ceil")},
    **{name: name + "({0})" for name in ("tan", "asin", "acos", "atan")},
    **{name: name + "({0})" for name in ("sinh", "cosh", "asinh", "acosh", "atanh")},
    "round": "rint({0})",
    "round_away": "round({0})",
    # As an int, for sizes up to 2^22: adding 1.5 * 2^23 leaves it, rounded, in the low bits.
    "nearest": "as_{T}({0} + 0x1.8p23f) - 0x4b400000",
    "abs": "fabs({0})",
    "divide": "DIVIDE({T}, {0}, {1})",
    "sqrt": "SQRT({T}, {0})",
    "pow": "pow({0}, {1})",
    "fmod": "fmod({0}, {1})",
    "fmin": "fmin({0}, {1})",
    "fmax": "fmax({0}, {1})",
    "clamp": "fmin(fmax({0}, {1}), {2})",
    "fma": "fma({0}, {1}, {2})",
    # These keep a NaN in {0} and pass over one in {1}. Each is one instruction on a CPU.
    "raised": "{1} > {0} ? {1} : {0}",
    "lowered": "{1} < {0} ? {1} : {0}",
    "maximum": "({0} > {1}) | ({0} != {0}) ? {0} : {1}",
    "minimum": "({0} < {1}) | ({0} != {0}) ? {0} : {1}",
    # The activations, by the names of ActivationKind. {1} and {2} are their `a` and `b`.
    "NONE": "{0}",
    "IDENTITY": "{0}",
    "LOGISTIC": "1.0f / (1.0f + exp(-{0}))",
    "TANH": "{1} * tanh({2} * {0})",
    "RELU": "{0} < 0.0f ? ({T})0 : {0}",
    "BOUNDED_RELU": "{0} == {0} ? fmin(fmax({0}, 0.0f), {1}) : {0}",
    "LU_BOUNDED_RELU": "{0} == {0} ? fmin(fmax({0}, {2}), {1}) : {0}",
    "LEAKY_RELU": "{0} < 0.0f ? {1} * {0} : {0}",
    "SOFT_RELU": "fmax({0}, 0.0f) + log1p(exp(-fabs({0})))",
    "ELU": "{0} < 0.0f ? {1} * expm1({0}) : {0}",
    "ABS": "fabs({0})",
    "SQUARE": "{0} * {0}",
    "SQRT": "SQRT({T}, {0})",
    "LINEAR": "{1} * {0} + {2}",
    "HARD_SWISH": "{0} * (clamp({0} + 3.0f, 0.0f, 6.0f) * (1.0f / 6.0f))",
}
# Dividing by 0 gives 0, as in NumPy. Dividing the least integer by -1 would trap on x86.
_TRAPS = "({1} == ({T})0) | (({1} == ({T})-1) & ({1} < ({T})0))"
_INTEGER = {
    "abs": "convert_{T}(abs({0}))",
    **dict.fromkeys(("maximum", "fmax"), "max({0}, {1})"),
    **dict.fromkeys(("minimum", "fmin"), "min({0}, {1})"),
    "clamp": "min(max({0}, {1}), {2})",
    "fma": "{0} * {1} + {2}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "invert": "~{0}",
    "centred": "convert_{T}({0}) - {1}",  # a code less its zero point, which is a float like the result
    # The count is from 0 up, and less than the type's bits.
    "left_shift": "{wrap}{0} << {1}",
    "right_shift": "{0} >> {1}",
    "logical_not": "{0} ^ ({T})1",
    "unchecked_quotient": "{0} / {1}",
    "unchecked_fmod": "{0} % {1}",
    "quotient": f"{_TRAPS} ? {{wrap}}{{0}} * {{1}} : {{0}} / ({_TRAPS} ? ({{T}})1 : {{1}})",
    "fmod": f"{{0}} % ({_TRAPS} ? ({{T}})1 : {{1}})",
}


def formula_text(formula: str, dtype: DataType) -> str:
    """The row for inputs of `dtype`, or "" if there is none."""
    return _ANY.get(formula) or (_FLOAT if dtype in FLOATS else _INTEGER).get(formula, "")


def expression(formula: str, dtype: DataType, vectors: Sequence[Vector], *, wraps: bool = True) -> str:
    """A formula whose result is of `dtype`. Without `wraps`, signed overflow is undefined, as in C."""
    width = max(vector.width for vector in vectors)
    if not (text := formula_text(formula, vectors[0].dtype)):
        raise KeyError(f"there is no formula {formula} for {vectors[0].dtype}")
    # Compilers assume that a signed scalar never overflows. Vectors wrap as they are.
    wrap = "" if width > 1 or dtype in FLOATS or not wraps else "(ulong)" if dtype.itemsize == 8 else "(uint)"
    return text.format(
        *(splat(vector, width) for vector in vectors), T=register_type(dtype, width), wrap=wrap
    )


def keep_lanes(vector: Vector, width: int, count: str, others: str) -> str:
    """An expression for the first `count` lanes of a vector, and the scalar `others` in the rest."""
    ctype = register_type(vector.dtype, width)
    lanes = f"({ctype})({', '.join(map(str, range(width)))})"
    kept = f"{lanes} < ({ctype})clamp((long)({count}), 0L, {width}L)"
    return f"{kept} ? {splat(vector, width)} : ({ctype}){others}"


def identity(kind: str, dtype: DataType) -> str:
    """The value that changes nothing in a sum, product, maximum or minimum."""
    if kind in ("sum", "prod"):
        return "0" if kind == "sum" else "1"
    if dtype in FLOATS:
        return "-INFINITY" if kind != "min" else "INFINITY"
    name = register_type(dtype).upper().replace("SHORT", "SHRT")
    if kind == "min":
        return f"{name}_MAX"
    return "0" if name.startswith("U") else f"{name}_MIN"
