"""Pow. The exponent may be of any type, and the result has that of the base."""

import math

from acl import ops
from acl.core import DataType
from acl.fusion import Operation
from acl.graph import Tensor, apply, approximated, formula, required, select
from acl.onnx._operators._registry import NUMBER, operator
from acl.onnx._value import Value, each
from acl.ops import compare

_POW_ERROR = 2.0**-18  # OpenCL allows pow 16 units in the last place, and rounding the base adds to that
_UNDECIDED = (
    "float32 cannot tell which integer a fractional power of an integer rounds down to; "
    "cast the base to a float first"
)


@operator("Pow", NUMBER, wide=True, note="A fractional power of an integer is exact or an error")
def power(x: Value, y: Value, /) -> Value:
    number = y.array.item() if y.is_known and y.size == 1 and y.ndim <= x.ndim else math.nan
    if not x.is_float:
        return each("pow", x, int(number)) if number in range(128) else _of_integers(x, y)
    if number == 0.5:  # a square root, except that of -inf and -0
        return each("abs", each("where", each("equal", x, -math.inf), x, each("sqrt", x)))
    if abs(number) <= 1 << 24:
        return each("pow", x, float(number))
    if y.is_float:
        return each("pow", x, y)
    result = each("pow", x, each("cast", y, "float32"))  # a large exponent is even once it is rounded
    is_negative = each("logical_and", each("less", x, 0.0), each("equal", each("bitwise_and", y, 1), 1))
    return each("where", is_negative, each("negative", each("abs", result)), result)


def _of_integers(x: Value, y: Value) -> Value:
    """The true power, rounded towards zero. A whole power wraps, and 1 / 0 is 0, as in Div."""
    if y.is_float:
        y = y.stored_as("float32")
        count = each("minimum", each("abs", y), 2.0**62)
    else:
        count = each("abs", y if y.dtype.startswith("u") else y.stored_as("int64"))
    whole = each("pow", x.stored_as("uint64"), count.stored_as("uint64")).stored_as(x.dtype)
    vanishes = each("logical_and", each("less", y, 0), each("not_equal", each("abs", x), 1))
    whole = each("where", vanishes, 0, whole)
    if not y.is_float:
        return whole
    is_whole = each("equal", each("floor", y), y)
    if is_whole.is_known and is_whole.array.all():
        return whole
    y = each("where", is_whole, 0.0, y)
    if x.is_known and y.is_known:
        fractional = each("pow", x.stored_as("float64"), y)
    else:
        fractional = Value(_fractional_power(x.tensor, y.tensor), x.builder)
    return each("where", is_whole, whole, fractional.stored_as(x.dtype))


@Operation
def _fractional_power(x: Tensor, y: Tensor) -> Tensor:
    """floor(x ** y), as a float. Near an integer n, and for quarters, x ** 4y against n ** 4 decides."""
    rough = apply("pow", approximated(x), y)
    nearest, quarters = apply("round", rough), apply("multiply", y, 4.0)
    margin = apply("multiply", rough, _POW_ERROR)
    is_near = compare("less", apply("abs", apply("subtract", rough, nearest)), margin)
    is_near = apply("and", is_near, apply("and", compare("not_equal", x, 1), compare("not_equal", y, 0.0)))

    base, count, root = (formula("cast", DataType.UINT64, node) for node in (x, quarters, nearest))
    # Both powers may wrap, but their difference is small.
    excess = apply("subtract", apply("power", base, count), ops.pow.define(root, 4))
    is_under = compare("less", formula("cast", DataType.INT64, excess), 0)
    decides = apply("and", compare("equal", approximated(count), quarters), compare("less", margin, 0.5))
    result = select(is_near, apply("subtract", nearest, is_under), apply("floor", rough))
    return required(result, apply("and", is_near, ops.logical_not.define(decides)), _UNDECIDED)
