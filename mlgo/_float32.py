"""float32 arithmetic and decimal text, without NumPy.

A float32 is held in a Python float. One float64 operation on float32 values, rounded to float32, gives
the float32 result exactly, since float64 has more than twice the precision.
"""

import math
import struct

LARGEST = float.fromhex("0x1.fffffep127")

_FLOAT32 = struct.Struct("<f")


def rounded(value: float) -> float:
    """The nearest float32, or infinity past the largest."""
    try:
        result: float = _FLOAT32.unpack(_FLOAT32.pack(value))[0]
    except OverflowError:
        return math.copysign(math.inf, value)
    return result


def divide(dividend: float, divisor: float) -> float:
    """The IEEE quotient of two values that are not negative."""
    if divisor == 0:
        return math.inf if dividend > 0 else math.nan
    return rounded(dividend / divisor)


def parse(text: str) -> float:
    """The float32 nearest to an unsigned decimal number, and at most `LARGEST`."""
    wide = float(text)
    if wide >= LARGEST:
        return LARGEST
    narrow = rounded(wide)
    if narrow == wide:
        return narrow
    below, above = rounded(math.nextafter(wide, 0)), rounded(math.nextafter(wide, math.inf))
    if below == above or wide != (below + above) / 2:
        return narrow

    # Rounding to float64 landed half-way between two float32 values, so only the digits can decide.
    from decimal import Decimal

    exact, middle = Decimal(text), Decimal.from_float(wide)
    if exact == middle:
        return narrow
    return below if exact < middle else above


def to_text(value: float) -> str:
    """Digits, a dot and as few further digits as `parse` needs to give `value` back."""
    decimals = 1
    while parse(text := f"{value:.{decimals}f}") != value:
        decimals += 1
    return text
