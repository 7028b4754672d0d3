"""The sizes for which a recipe holds, as conditions for the file and as a test of many sizes at once."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from acl.core import Array, Assumptions, Atom, Dim
from acl.export._encoding import Formulas

Box: TypeAlias = tuple[tuple[int, int], ...]  # the least and the greatest value of each symbol

RELATIONS: tuple[Any, ...] = ("== 0", "!= 0", ">= 0")


def conditions_of(known: Assumptions, symbols: Iterable[Atom]) -> list[tuple[int, int]]:
    """Each size that is tested, with the place of its test in `RELATIONS`. The ranges come first."""
    tests: list[tuple[int, str]] = []
    for symbol in symbols:
        name, least, most = symbol.operands
        dim, (low, high) = Dim(name, min=least, max=most), known.ranges.get(symbol, (least, most))
        tests += [(dim - low, ">= 0")] * (low > least) + [(high - dim, ">= 0")] * (high < most)
    tests += [(size, test) for size, test in known.conditions if test != ">= 0" or known.bounds(size)[0] < 0]
    return [(size, RELATIONS.index(test)) for size, test in tests]


class Reach:
    """The sizes that one recipe serves."""

    def __init__(self, known: Assumptions, symbols: Sequence[Atom]) -> None:
        self.known = known
        self.box: Box = tuple(known.ranges.get(each, each.operands[1:]) for each in symbols)
        self._symbols, self._conditions = symbols, conditions_of(known, symbols)
        self._formulas = Formulas(dict.fromkeys(symbols, 1))
        self._tests = [(self._formulas.of(size), test) for size, test in self._conditions]

    def meets(self, box: Box) -> bool:
        return all(
            low <= most and least <= high for (low, high), (least, most) in zip(self.box, box, strict=True)
        )

    def has(self, points: Sequence[Array]) -> Array:
        values, found = self._formulas.values(points), np.True_
        for place, test in self._tests:
            value, is_fit = values[place]
            found = found & is_fit & (value == 0, value != 0, value >= 0)[test]
        return np.broadcast_to(found, points[0].shape if points else ())

    def surely_has(self, box: Box) -> bool:
        known = Assumptions()
        known.ranges = dict(zip(self._symbols, box, strict=True))
        try:
            ends = ((*known.bounds(size), test) for size, test in self._conditions)
            return all((low == high == 0, low > 0 or high < 0, low >= 0)[test] for low, high, test in ends)
        except (ZeroDivisionError, ValueError):
            return False
