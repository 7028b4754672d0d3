"""Elementwise formulas as OpenCL C, for scalars and vectors alike.

`{0}` and on are the inputs, and `{T}` is the type of the result. A bool is a
uchar of 0 or 1. Comparisons stand in for fmin and fmax, which would drop a NaN.
"""

from collections.abc import Sequence

from acl.codegen._access import INLINE
from acl.codegen._activation import FORMULAS
from acl.codegen._arithmetic import falling_exp2
from acl.codegen._values import Vector, register_type
from acl.codegen._writer import SourceWriter
from acl.core import FLOATS, DataType, DeviceInfo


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
    "where": "convert_{T}({2}) != ({T})0 ? {0} : {1}",
    "sign": "{0} > ({T})0 ? ({T})1 : {0} < ({T})0 ? ({T})-1 : {0}",
    "relu": "{0} < ({T})0 ? ({T})0 : {0}",
}
_FLOAT = {
    **{name: name + "({0})" for name in ("exp", "log", "log1p", "expm1", "rsqrt", "erf", "tanh")},
    **{name: name + "({0})" for name in ("sin", "cos", "floor", "ceil")},
    "round": "rint({0})",
    "abs": "fabs({0})",
    "divide": "DIVIDE({T}, {0}, {1})",
    "sqrt": "SQRT({T}, {0})",
    "pow": "pow({0}, {1})",
    "fmod": "fmod({0}, {1})",
    "fmax": "fmax({0}, {1})",
    "raised": "{1} > {0} ? {1} : {0}",  # fmax where {0} is never NaN; one instruction on a CPU
    "maximum": "({0} > {1}) | ({0} != {0}) ? {0} : {1}",
    "minimum": "({0} < {1}) | ({0} != {0}) ? {0} : {1}",
    **{kind.name: text.format(x="{0}", a="{1}", b="{2}", T="{T}") for kind, text in FORMULAS.items()},
}
# Dividing by 0 gives 0, as in NumPy. Dividing the least integer by -1 would trap on x86.
_TRAPS = "({1} == ({T})0) | (({1} == ({T})-1) & ({1} < ({T})0))"
_INTEGER = {
    "abs": "convert_{T}(abs({0}))",
    "maximum": "max({0}, {1})",
    "minimum": "min({0}, {1})",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "invert": "~{0}",
    "quotient": f"{_TRAPS} ? {{wrap}}{{0}} * {{1}} : {{0}} / ({_TRAPS} ? ({{T}})1 : {{1}})",
    "fmod": f"{{0}} % ({_TRAPS} ? ({{T}})1 : {{1}})",
}

_GELU = """\
// x times the normal distribution function. The polynomial is a fit to log2(2 * tail) / |x|, which gives
// the tail to within 1e-7 at a third of the cost of erf.
{inline}
{T} gelu_{T}(const {T} x)
{{
    const {T} t = fabs(x);
    {T} p = fma(t, ({T})-9.06263892e-07f, ({T})1.59188185e-05f);
{terms}
    const {T} tail = {exp2}(fma(p, t, ({T})-1.0f));
    return x * (x < 0.0f ? tail : 1.0f - tail);
}}"""
_POWER = """\
// By repeated squaring. Unsigned numbers wrap, and have the same bits as signed ones would.
{inline}
{T} power_{T}({U} x, {U} y)
{{
    {U} power = 1;
    for (; {any_left}; y >>= 1, x = {wrap}x * x) power = (y & ({U})1) != ({U})0 ? {wrap}power * x : power;
    return as_{T}(power);
}}"""
_GELU_TERMS = (-7.5570395e-05, -3.94762115e-04, 7.37767993e-03, -5.26906513e-02, -0.459154159, -1.15111005)


def write_formula(
    writer: SourceWriter,
    name: str,
    formula: str,
    dtype: DataType,
    tiles: Sequence[Vector],
    device: DeviceInfo,
) -> Vector:
    """Declare `name` as a formula of the tiles. A tile of one value serves for every lane."""
    width, first = max(tile.width for tile in tiles), tiles[0]
    result = register_type(dtype, width)
    if formula == "copy":
        return Vector(first.name, dtype, width)
    if formula == "cast":
        tile = writer.cast(f"{name}_wide" if dtype.itemsize == 2 and dtype in FLOATS else name, first, dtype)
        if dtype.itemsize == 2 and dtype in FLOATS:
            return writer.declare(name, dtype, width, writer.rounded(tile, dtype))
        return tile
    if formula in ("gelu", "weight"):
        # NVIDIA states that its native one is within 2 ulp; others promise nothing.
        exp2 = (
            falling_exp2(writer, width) if device.is_cpu else "native_exp2" if device.sm_version else "exp2"
        )
        if formula == "weight":
            # Half the work of exp. Its error grows with -x, where a softmax weight no longer counts.
            return writer.declare(name, dtype, width, f"{exp2}({first.name} * M_LOG2E_F)")
        terms = "\n".join(f"    p = fma(p, t, ({result}){term}f);" for term in _GELU_TERMS)
        helper = writer.helper(
            f"gelu_{result}", _GELU.format(inline=INLINE, T=result, terms=terms, exp2=exp2)
        )
        return writer.declare(name, dtype, width, f"{helper}({first.name})")
    if formula == "power":
        unsigned = result if result.startswith("u") else f"u{result}"
        wrap = "(uint)" if width == 1 and dtype.itemsize < 4 else ""  # C would widen these to int
        any_left = "y" if width == 1 else f"any(y != ({unsigned})0)"
        text = _POWER.format(inline=INLINE, T=result, U=unsigned, wrap=wrap, any_left=any_left)
        operands = ", ".join(f"as_{unsigned}(({result}){splat(tile, width)})" for tile in tiles)
        return writer.declare(name, dtype, width, f"{writer.helper(f'power_{result}', text)}({operands})")
    return writer.declare(name, dtype, width, expression(formula, dtype, tiles))


def expression(formula: str, dtype: DataType, tiles: Sequence[Vector]) -> str:
    width = max(tile.width for tile in tiles)
    text = _ANY.get(formula) or (_FLOAT if tiles[0].dtype in FLOATS else _INTEGER)[formula]
    # Compilers assume that a signed scalar never overflows. Vectors wrap as they are.
    wrap = "" if width > 1 or dtype in FLOATS else "(ulong)" if dtype.itemsize == 8 else "(uint)"
    return text.format(*(splat(tile, width) for tile in tiles), T=register_type(dtype, width), wrap=wrap)


def splat(tile: Vector, width: int) -> str:
    return tile.name if tile.width == width else f"({register_type(tile.dtype, width)}){tile.name}"


def keep_lanes(tile: Vector, width: int, count: str, others: str) -> str:
    """An expression for the first `count` lanes of a tile, and the scalar `others` in the rest."""
    vector = register_type(tile.dtype, width)
    lanes = f"({vector})({', '.join(map(str, range(width)))})"
    kept = f"{lanes} < ({vector})clamp((long)({count}), 0L, {width}L)"
    return f"{kept} ? {splat(tile, width)} : ({vector}){others}"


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
