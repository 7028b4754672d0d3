"""Arithmetic that CPU drivers do slowly, written out."""

from acl.codegen._access import INLINE
from acl.codegen._variables import grouped
from acl.codegen._writer import TemplateWriter

_EXP2 = """\
// 2^x for x <= 0, to within 2 ulp; 0 below 2^-126. Adding 1.5 * 2^23 leaves x, rounded, in the low bits.
{inline}
float{n} exp2_falling{n}(const float{n} x)
{{
    const uint{n} whole = as_uint{n}(x + 0x1.8p23f) - 0x4b400000u;
    const float{n} part = x - convert_float{n}(as_int{n}(whole));
    float{n} p = 0.000154614478f;
{terms}
    return x < -126.0f ? (float{n})0 : p * as_float{n}((whole + 127u) << 23);
}}"""
_EXP2_TERMS = (0.00133908668, 0.00961805694, 0.0555035695, 0.240226507, 0.693147182, 1.0)
_ADD_LANES = """\
{inline}
float add_lanes{n}(const float{n} x)
{{
    const float4 four = {four};
    return four.x + four.y + (four.z + four.w);
}}"""


def falling_exp2(writer: TemplateWriter, width: int) -> str:
    """The name of an exp2 for arguments up to 0, which unlike the driver's is inlined and has no branches."""
    n = str(width) if width > 1 else ""
    terms = "\n".join(f"    p = fma(p, part, (float{n}){term}f);" for term in _EXP2_TERMS)
    return writer.helper(f"exp2_falling{n}", _EXP2.format(inline=INLINE, n=n, terms=terms))


def add_lanes(writer: TemplateWriter, width: int) -> str:
    """The name of a function that sums the lanes of a vector of 4, 8 or 16 floats."""
    four = {4: "x", 8: "x.lo + x.hi", 16: "x.lo.lo + x.lo.hi + (x.hi.lo + x.hi.hi)"}[width]
    return writer.helper(f"add_lanes{width}", _ADD_LANES.format(inline=INLINE, n=width, four=four))


def wide_divide(
    writer: TemplateWriter, value: str, name: str, divisor: int, quotient: str, remainder: str
) -> None:
    """As `TemplateWriter.divide`, by one 64-bit product, which costs a CPU far less than PoCL's mul_hi."""
    shift, scalar = 31 + (divisor - 1).bit_length(), writer.variables.scalar
    factor = scalar(f"{name}_factor", "ulong", (1 << shift) // divisor + 1)
    bits = scalar(f"{name}_bits", "int", shift)
    writer.line(f"const int {quotient} = (uint){grouped(value)} * {factor} >> {bits};")
    writer.line(f"const int {remainder} = {value} - {quotient} * {scalar(name, 'int', divisor)};")
