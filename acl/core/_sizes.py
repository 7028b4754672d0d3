"""Arithmetic on sizes, which may be Dims. None of it narrows the assumptions, unless it says so."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import zip_longest
from typing import Any

from acl.core._dim import Dim, bounds, current, extreme, symbols_in
from acl.core._errors import InvalidArgumentError


def ceil_div(size: int, step: int) -> int:
    return (size + step - 1) // step


def round_up(size: int, step: int) -> int:
    return ceil_div(size, step) * step


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def even_step(size: int, most: int, multiple: int = 1) -> int:
    """The step, a multiple of `multiple`, that cuts `size` as evenly as steps of `most` cut it often."""
    return round_up(ceil_div(size, ceil_div(size, most)), multiple)


def lesser(*sizes: int) -> int:
    return reduce(partial(extreme, "min"), sizes)


def greater(*sizes: int) -> int:
    return reduce(partial(extreme, "max"), sizes)


def is_fixed(*sizes: object) -> bool:
    return Dim not in map(type, sizes)


def same(first: Any, second: Any) -> bool:
    """Whether two sizes, or tuples of them, are sure to be equal. Ask this where "no" is always safe."""
    if first is second:
        return True
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(same, first, second))
    if type(first) is not Dim and type(second) is not Dim:
        return bool(first == second)
    known, gap = current().conditions, first - second
    return bounds(gap) == (0, 0) or (gap, "== 0") in known or (-gap, "== 0") in known


def common_factor(*sizes: int) -> int:
    """The greatest number that is sure to divide them all."""
    return math.gcd(*(map(current().factor, sizes) if Dim in map(type, sizes) else sizes))


def is_multiple(size: int, step: int) -> bool:
    """Whether that is sure. Ask this where "no" is always safe."""
    return same(size % step, 0)


def broadcast_shapes(*shapes: Sequence[int]) -> tuple[int, ...]:
    joint = []
    for extents in zip_longest(*map(reversed, shapes), fillvalue=1):
        longest, *others = [each for each in extents if each != 1] or [1]
        if any(each != longest for each in others):
            raise InvalidArgumentError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
        joint.append(next(filter(is_fixed, others), longest))
    return tuple(reversed(joint))


def require_equal(first: int, second: int) -> None:
    """Narrow the assumptions to the sizes at which these are equal, as they are now."""
    if first != second:
        raise ValueError(f"{first} and {second} differ")


def present(size: int) -> int:
    """The value at hand, for a choice in which any answer is right and none is much slower."""
    return current().value(size)


def typical(size: int) -> int:
    """The value at hand, for a choice that sets the speed. It narrows each symbol to its band."""
    for symbol in symbols_in([size]):
        current().narrow(symbol, *band(dict(current().sizes)[symbol]))
    return present(size)


def band(value: int) -> tuple[int, int]:
    """The sizes near this one that one config serves well enough: 1, 2 to 4, 5 to 16, 17 to 64 and so on."""
    top = 4 ** (((value - 1).bit_length() + 1) // 2)
    return (value, value) if value < 2 else (top // 4 + 1, top)
