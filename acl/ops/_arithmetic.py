"""Elementwise arithmetic, with NumPy's broadcasting."""

import numbers

from acl.core import FLOATS, ArgumentTypeError, DataType, DataTypeLike, InvalidArgumentError, data_type
from acl.fusion import Operation
from acl.graph import (
    BOOL,
    Node,
    Tensor,
    Value,
    apply,
    approximated,
    common_type,
    converted,
    float_type,
    formula,
    full,
    is_wide_integer,
    limits,
    number_of,
    required,
    rounded,
    select,
    tensor,
)
from acl.ops._comparisons import compare, logical_not

_NEGATIVE_POWER = "an integer has no negative power; cast it to a float first"


def _number_type(*values: Value) -> DataType:
    if (dtype := common_type(*values)) is BOOL:
        raise ArgumentTypeError("it has no meaning for bool; cast first")
    return dtype


def _bits_type(*values: Value) -> DataType:
    if (dtype := common_type(*values)) in FLOATS:
        raise ArgumentTypeError(f"it takes integers and bool, not {dtype}")
    return dtype


def _function(name: str, meaning: str, keeps_integers: bool = False, periodic: bool = False) -> Operation:
    def define(x: Tensor) -> Tensor:
        if keeps_integers and tensor("x", x).dtype not in FLOATS:
            return x
        return apply(name, (converted if periodic else approximated)(x, float_type(x)))

    define.__name__, define.__doc__ = name, meaning
    return Operation(define)


exp = _function("exp", "e to the power x.")
expm1 = _function("expm1", "exp(x) - 1, accurate near 0.")
log = _function("log", "The natural logarithm.")
log1p = _function("log1p", "log(1 + x), accurate near 0.")
sqrt = _function("sqrt", "The square root.")
rsqrt = _function("rsqrt", "1 / sqrt(x).")
erf = _function("erf", "The error function.")
sin = _function("sin", "The sine of radians.", periodic=True)
cos = _function("cos", "The cosine of radians.", periodic=True)
tan = _function("tan", "The tangent of radians.", periodic=True)
asin = _function("asin", "The inverse sine, in radians.")
acos = _function("acos", "The inverse cosine, in radians.")
atan = _function("atan", "The inverse tangent, in radians.")
sinh = _function("sinh", "The hyperbolic sine.")
cosh = _function("cosh", "The hyperbolic cosine.")
asinh = _function("asinh", "The inverse hyperbolic sine.")
acosh = _function("acosh", "The inverse hyperbolic cosine.")
atanh = _function("atanh", "The inverse hyperbolic tangent.")
tanh = _function("tanh", "The hyperbolic tangent.")
floor = _function("floor", "Rounds down.", True)
ceil = _function("ceil", "Rounds up.", True)
round = _function("round", "Rounds to the nearest integer, and a half to the even one.", True)


@Operation
def add(x: Value, y: Value) -> Tensor:
    """x + y."""
    return apply("or" if common_type(x, y) is BOOL else "add", x, y)


@Operation
def subtract(x: Value, y: Value) -> Tensor:
    """x - y."""
    return apply("subtract", x, y, dtype=_number_type(x, y))


@Operation
def multiply(x: Value, y: Value) -> Tensor:
    """x * y."""
    dtype = common_type(x, y)
    return apply("multiply", approximated(x, dtype), approximated(y, dtype))


@Operation
def divide(x: Value, y: Value) -> Tensor:
    """x / y, correctly rounded. Integers give float32."""
    dtype, common = float_type(x, y), common_type(x, y)
    ratio = apply("divide", approximated(x, dtype), approximated(y, dtype))
    if common in FLOATS or not (is_wide_integer(x) or is_wide_integer(y)):
        return ratio
    low, high = limits(common)
    if not all(isinstance(each, Node) or low <= number_of(each) <= high for each in (x, y)):
        return ratio
    # Rounding the operands first could move a whole quotient off its integer.
    whole = apply("and", compare("equal", apply("fmod", x, y), 0), compare("less", 0, converted(y, common)))
    return select(whole, approximated(apply("quotient", x, y)), ratio)


@Operation
def fmod(x: Value, y: Value) -> Tensor:
    """The remainder with the sign of x. For integers it is 0 where y is 0."""
    return apply("fmod", x, y, dtype=_number_type(x, y))


def _signs_differ(rest: Node, y: Value) -> Node:
    unlike = apply("xor", compare("less", rest, 0), compare("less", converted(y, rest.dtype), 0))
    return apply("and", compare("not_equal", rest, 0), unlike)


@Operation
def remainder(x: Value, y: Value) -> Tensor:
    """x % y, with the sign of y. For integers it is 0 where y is 0."""
    rest = fmod.define(x, y)
    return select(_signs_differ(rest, y), apply("add", rest, y), rest)


@Operation
def floor_divide(x: Value, y: Value) -> Tensor:
    """x // y. For integers it is 0 where y is 0."""
    rest = fmod.define(x, y)
    if rest.dtype in FLOATS:
        whole = apply("round", apply("divide", apply("subtract", x, rest), y))
        exact = apply("subtract", whole, _signs_differ(rest, y))
        return select(compare("equal", converted(y, rest.dtype), 0), apply("divide", x, y), exact)
    return apply("subtract", apply("quotient", x, y), _signs_differ(rest, y))


@Operation
def pow(x: Value, y: Value) -> Tensor:
    """x ** y. For integers it is exact, or wraps as in NumPy, and a negative power is an error."""
    dtype = _number_type(x, y)
    if isinstance(y, Node):
        if dtype in FLOATS:
            return apply("pow", x, y)
        return apply("power", x, required(y, compare("less", y, 0), _NEGATIVE_POWER))
    if (y := number_of(y)) == 0.5:
        return apply("sqrt", approximated(x, dtype))
    if y < 0 and dtype not in FLOATS:
        raise InvalidArgumentError(_NEGATIVE_POWER)
    if not (0 <= y <= 8 and y % 1 == 0):
        return apply("pow" if dtype in FLOATS else "power", x, y, dtype=dtype)
    base = result = converted(x, dtype)
    for bit in f"{int(y):b}"[1:]:
        result = apply("multiply", result, result)
        result = apply("multiply", result, base) if bit == "1" else result
    return result if y else full(base.shape, 1, dtype)


@Operation
def square(x: Tensor) -> Tensor:
    """x * x."""
    return apply("multiply", x, x)


@Operation
def reciprocal(x: Tensor) -> Tensor:
    """1 / x."""
    return divide.define(1, x)


@Operation
def negative(x: Tensor) -> Tensor:
    """-x."""
    return apply("negative", x, dtype=_number_type(x))


@Operation
def abs(x: Tensor) -> Tensor:
    """The absolute value."""
    return apply("abs", x)


@Operation
def sign(x: Tensor) -> Tensor:
    """-1, 0 or 1."""
    return apply("sign", x, dtype=_number_type(x))


@Operation
def maximum(x: Value, y: Value) -> Tensor:
    """The greater of x and y, or NaN if either is."""
    return apply("maximum", x, y)


@Operation
def minimum(x: Value, y: Value) -> Tensor:
    """The lesser of x and y, or NaN if either is."""
    return apply("minimum", x, y)


@Operation
def clamp(x: Tensor, min: Value | None = None, max: Value | None = None) -> Tensor:
    """x held between two bounds, either of which may be None."""
    if isinstance(min, numbers.Real) and isinstance(max, numbers.Real) and max < min:
        raise InvalidArgumentError(f"max, {max}, is less than min, {min}")
    if tensor("x", x).dtype not in (*FLOATS, BOOL):
        low, high = limits(x.dtype)
        min = None if isinstance(min, int) and min < low else min
        max = None if isinstance(max, int) and max > high else max
    x = x if min is None else apply("maximum", x, min)
    return x if max is None else apply("minimum", x, max)


@Operation
def where(condition: Tensor, x: Value, y: Value) -> Tensor:
    """x where the condition holds, and y elsewhere."""
    return select(tensor("condition", condition), x, y)


@Operation
def cast(x: Tensor, dtype: DataTypeLike) -> Tensor:
    """x in another type. A float beyond an integer type saturates, and NaN becomes 0."""
    return rounded(x) if tensor("x", x).dtype is data_type(dtype) else formula("cast", data_type(dtype), x)


@Operation
def bitwise_and(x: Value, y: Value) -> Tensor:
    """x & y."""
    return apply("and", x, y, dtype=_bits_type(x, y))


@Operation
def bitwise_or(x: Value, y: Value) -> Tensor:
    """x | y."""
    return apply("or", x, y, dtype=_bits_type(x, y))


@Operation
def bitwise_xor(x: Value, y: Value) -> Tensor:
    """x ^ y."""
    return apply("xor", x, y, dtype=_bits_type(x, y))


@Operation
def invert(x: Tensor) -> Tensor:
    """~x."""
    return logical_not.define(x) if _bits_type(x) is BOOL else apply("invert", x)


def _shifted(name: str, x: Value, count: Value) -> Node:
    if (dtype := _bits_type(x, count)) is BOOL:
        raise ArgumentTypeError("it has no meaning for bool; cast first")
    bits, is_signed = 8 * dtype.itemsize, limits(dtype)[0] < 0
    if not isinstance(count, Node) and 0 <= number_of(count) < bits:
        return apply(name, x, count, dtype=dtype)
    count = converted(count, dtype)
    fits = apply("and", compare("less_equal", 0, count), compare("less", count, bits))
    beyond = apply(name, x, bits - 1, dtype=dtype) if is_signed and name == "right_shift" else 0
    return select(fits, apply(name, x, select(fits, count, 0), dtype=dtype), beyond)


@Operation
def left_shift(x: Value, count: Value) -> Tensor:
    """x << count. A count that is negative, or as large as the type's bits, gives 0."""
    return _shifted("left_shift", x, count)


@Operation
def right_shift(x: Value, count: Value) -> Tensor:
    """x >> count. A count that is negative, or as large as the type's bits, leaves only the sign."""
    return _shifted("right_shift", x, count)


@Operation
def bitcast(x: Tensor, dtype: DataTypeLike) -> Tensor:
    """The same bits as another type of their size. It takes integers and float32."""
    target, source = data_type(dtype), tensor("x", x).dtype
    if target is source:
        return x
    if target.itemsize != source.itemsize or {source, target} & {BOOL, DataType.FLOAT16, DataType.BFLOAT16}:
        raise ArgumentTypeError(f"it takes integers and float32 of one size, not {source} and {target}")
    return formula("reinterpret", target, x)
