"""Comparisons and logic. An integer is compared with a float exactly."""

import math

import numpy as np

from acl.core import FLOATS, DataType, Dim
from acl.fusion import Operation
from acl.graph import (
    BOOL,
    F32,
    Node,
    Scalar,
    Tensor,
    Value,
    apply,
    approximated,
    common_type,
    converted,
    formula,
    full,
    is_wide_integer,
    limits,
    number_of,
    rounded,
    select,
)


def compare(name: str, x: Value, y: Value) -> Node:
    """`name` is equal, not_equal, less or less_equal."""
    x, y = (converted(each, DataType.INT64) if isinstance(each, Dim) else each for each in (x, y))
    if not isinstance(x, Node) and not isinstance(y, Node):
        x = converted(x, common_type(x))
    if not isinstance(y, Node):
        return _with_number(name, x, y, number_first=False)  # type: ignore[arg-type]
    if not isinstance(x, Node):
        return _with_number(name, y, x, number_first=True)
    dtype, x, y = common_type(x, y), rounded(x), rounded(y)
    if dtype in FLOATS and (is_wide_integer(x) or is_wide_integer(y)):
        return _integer_with_float(name, x, y)
    return formula(name, BOOL, converted(x, dtype), converted(y, dtype))


def _with_number(name: str, x: Node, given: float, number_first: bool) -> Node:
    """Decided by the greatest value of the tensor's type that is not above the number."""
    value = below = number_of(given)
    with np.errstate(over="ignore"):
        if x.dtype not in FLOATS:
            low, high = limits(x.dtype)
            if not low <= value <= high:
                ascending = value < low if number_first else value > high
                return full(x.shape, name == "not_equal" or (name != "equal" and ascending), BOOL)
            below = math.floor(value)
        elif isinstance(given, float) and not isinstance(given, np.generic):  # it adapts, as in NumPy
            value = below = float(x.dtype.numpy.type(value))
        elif (below := float(np.float32(max(min(value, 1e300), -1e300)))) > value:
            below = float(np.nextafter(np.float32(below), np.float32(-np.inf)))
    if below < value:
        if name in ("equal", "not_equal"):
            return full(x.shape, name == "not_equal", BOOL)
        name = "less" if number_first else "less_equal"
    pair = rounded(x), Scalar((), x.dtype, value=below if x.dtype in FLOATS else int(below))
    return formula(name, BOOL, *(pair[::-1] if number_first else pair))


def _integer_with_float(name: str, x: Node, y: Node) -> Node:
    """Rounding keeps the order, except that it can make a tie. The float is then whole, so can be cast."""
    whole, real = (x, y) if is_wide_integer(x) else (y, x)
    floats = approximated(x), approximated(y)
    past_the_type = compare("less_equal", float(limits(whole.dtype)[1] + 1), converted(real, F32))
    exact = formula(name, BOOL, *(formula("cast", whole.dtype, each) for each in (x, y)))
    beyond = name == "not_equal" or (name != "equal" and whole is x)
    tied = select(past_the_type, beyond, exact)
    return select(formula("equal", BOOL, *floats), tied, formula(name, BOOL, *floats))


@Operation
def equal(x: Value, y: Value) -> Tensor:
    """x == y."""
    return compare("equal", x, y)


@Operation
def not_equal(x: Value, y: Value) -> Tensor:
    """x != y."""
    return compare("not_equal", x, y)


@Operation
def less(x: Value, y: Value) -> Tensor:
    """x < y."""
    return compare("less", x, y)


@Operation
def less_equal(x: Value, y: Value) -> Tensor:
    """x <= y."""
    return compare("less_equal", x, y)


@Operation
def greater(x: Value, y: Value) -> Tensor:
    """x > y."""
    return compare("less", y, x)


@Operation
def greater_equal(x: Value, y: Value) -> Tensor:
    """x >= y."""
    return compare("less_equal", y, x)


@Operation
def isnan(x: Tensor) -> Tensor:
    """Whether x is NaN."""
    return compare("not_equal", x, x)


def _logic(name: str, *values: Value) -> Node:
    truths = (each if isinstance(each, Node) else bool(number_of(each)) for each in values)
    return apply(name, *truths, dtype=BOOL)


@Operation
def logical_and(x: Value, y: Value) -> Tensor:
    """Whether neither is 0."""
    return _logic("and", x, y)


@Operation
def logical_or(x: Value, y: Value) -> Tensor:
    """Whether either is not 0."""
    return _logic("or", x, y)


@Operation
def logical_xor(x: Value, y: Value) -> Tensor:
    """Whether just one is not 0."""
    return _logic("xor", x, y)


@Operation
def logical_not(x: Tensor) -> Tensor:
    """Whether x is 0."""
    return _logic("xor", x, True)
