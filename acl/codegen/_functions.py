"""An elementwise operator as a statement: a row of the table, or a function too long for one."""

from collections.abc import Sequence

from acl.codegen._access import INLINE
from acl.codegen._arithmetic import falling_exp2
from acl.codegen._formulas import expression
from acl.codegen._values import Vector, register_type, splat
from acl.codegen._writer import TemplateWriter
from acl.core import DataType, DeviceInfo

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
_PRODUCT = """\
// NVIDIA's compiler would fuse a plain product into a later addition, even in another statement.
{inline}
float rounded_product(const float x, const float y)
{{
    float product;
    asm("mul.rn.f32 %0, %1, %2;" : "=f"(product) : "f"(x), "f"(y));
    return product;
}}"""
_GELU_TERMS = (-7.5570395e-05, -3.94762115e-04, 7.37767993e-03, -5.26906513e-02, -0.459154159, -1.15111005)


def write_formula(
    writer: TemplateWriter,
    name: str,
    formula: str,
    dtype: DataType,
    vectors: Sequence[Vector],
    device: DeviceInfo,
) -> Vector:
    """Declare `name` as a formula of the vectors. A vector of one value serves for every lane."""
    width, first = max(vector.width for vector in vectors), vectors[0]
    result = register_type(dtype, width)
    if formula == "copy":
        return Vector(first.name, dtype, width)
    if formula == "cast":
        return writer.convert(name, first, dtype)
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
    if formula == "LOGISTIC" and device.sm_version:  # within an ulp, at a fifth of the cost of a division
        return writer.declare(name, dtype, width, f"native_recip(1.0f + exp(-{splat(first, width)}))")
    if formula == "rounded_multiply":
        helper = writer.helper("rounded_product", _PRODUCT.format(inline=INLINE))
        lanes = (
            ", ".join(each.name + f".s{lane:x}" * (each.width > 1) for each in vectors)
            for lane in range(width)
        )
        return writer.declare(name, dtype, width, f"({result})({', '.join(f'{helper}({x})' for x in lanes)})")
    if formula == "power":
        unsigned = result if result.startswith("u") else f"u{result}"
        wrap = "(uint)" if width == 1 and dtype.itemsize < 4 else ""  # C would widen these to int
        any_left = "y" if width == 1 else f"any(y != ({unsigned})0)"
        text = _POWER.format(inline=INLINE, T=result, U=unsigned, wrap=wrap, any_left=any_left)
        operands = ", ".join(f"as_{unsigned}(({result}){splat(vector, width)})" for vector in vectors)
        return writer.declare(name, dtype, width, f"{writer.helper(f'power_{result}', text)}({operands})")
    return writer.declare(name, dtype, width, expression(formula, dtype, vectors))
