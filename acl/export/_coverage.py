"""Finds recipes that between them serve every size in the ranges of some Dims."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from acl.core import (
    AclError,
    Array,
    Assumptions,
    Atom,
    Dim,
    InvalidArgumentError,
    Sizes,
    UnsupportedConfigError,
    warn,
)
from acl.export._encoding import Formulas

T = TypeVar("T")
Box: TypeAlias = tuple[tuple[int, int], ...]  # the least and the greatest value of each symbol

RELATIONS = ("== 0", "!= 0", ">= 0")
MOST_RECIPES, _MOST_REFUSED = 256, 64
_POINTS_AT_ONCE, _MOST_POINTS = 1 << 18, 1 << 27


def conditions_of(known: Assumptions, symbols: Iterable[Atom]) -> list[tuple[int, int]]:
    """Each size that is tested, with the place of its test in `RELATIONS`. The ranges come first."""
    tests: list[tuple[int, str]] = []
    for symbol in symbols:
        name, least, most = symbol.operands
        dim, (low, high) = Dim(name, min=least, max=most), known.ranges.get(symbol, (least, most))
        tests += [(dim - low, ">= 0")] * (low > least) + [(high - dim, ">= 0")] * (high < most)
    tests += [(size, test) for size, test in known.conditions if test != ">= 0" or known.bounds(size)[0] < 0]
    return [(size, RELATIONS.index(test)) for size, test in tests]


class _Reach:
    """The sizes that one recipe serves."""

    def __init__(self, known: Assumptions, symbols: Sequence[Atom]) -> None:
        self.box: Box = tuple(known.ranges.get(each, each.operands[1:]) for each in symbols)
        self._symbols, self._conditions = symbols, conditions_of(known, symbols)
        self._formulas = Formulas(dict.fromkeys(symbols, 1))
        self._tests = [(self._formulas.of(size), test) for size, test in self._conditions]

    def meets(self, box: Box) -> bool:
        return all(
            low <= most and least <= high for (low, high), (least, most) in zip(self.box, box, strict=True)
        )

    def has(self, points: Sequence[Array]) -> Any:
        values, found = self._formulas.values(points), np.True_
        for place, test in self._tests:
            value, is_fit = values[place]
            found = found & is_fit & (value == 0, value != 0, value >= 0)[test]
        return found

    def surely_has(self, box: Box) -> bool:
        known = Assumptions()
        known.ranges = dict(zip(self._symbols, box, strict=True))
        try:
            ends = ((*known.bounds(size), test) for size, test in self._conditions)
            return all((low == high == 0, low > 0 or high < 0, low >= 0)[test] for low, high, test in ends)
        except (ZeroDivisionError, ValueError):
            return False


class Coverage(Generic[T]):
    """`plan` gives a recipe for some sizes, and the assumptions under which it holds."""

    def __init__(self, steps: Mapping[Atom, int], plan: Callable[[Sizes], tuple[T, Assumptions]]) -> None:
        self._steps, self._symbols, self._plan = steps, list(steps), plan
        self._recipes: list[T] = []
        self._reaches: list[_Reach] = []
        self._refused: dict[tuple[int, ...], AclError] = {}

    def recipes(self, samples: Iterable[Sizes]) -> list[T]:
        """In the order in which to try them. Starting from an operator's `samples` gives its very recipes."""
        for sizes in samples:
            self._serve(tuple(dict(sizes)[each] for each in self._symbols))
        boxes, points = [tuple(each.operands[1:] for each in self._symbols)] * bool(self._symbols), 0
        while boxes:
            box = boxes.pop()
            if any(each.meets(box) and each.surely_has(box) for each in self._reaches):
                continue
            if (count := math.prod(high - low + 1 for low, high in box)) > _POINTS_AT_ONCE:
                boxes += self._halves(box)
            elif (points := points + count) <= _MOST_POINTS:
                self._fill(box)
            else:
                raise UnsupportedConfigError(
                    f"the Dims have more than {_MOST_POINTS:,} sizes to check; narrow their ranges"
                )
        for point, error in self._refused.items():
            if not self._recipes:
                raise error
            others = f", nor at {len(self._refused) - 1} other sizes" * (len(self._refused) > 1)
            warn(f"the file will not run at {self._named(point)}{others}: {error}")
            break
        return self._recipes

    def _halves(self, box: Box) -> list[Box]:
        """Cut where a recipe's range ends, or else across the longest side."""
        self._serve(tuple(low for low, _ in box))
        cuts = [
            (axis, cut)
            for each in self._reaches
            if each.meets(box)
            for axis, (low, high) in enumerate(each.box)
            for cut in (low, high + 1)
            if box[axis][0] < cut <= box[axis][1]
        ]
        longest = max(range(len(box)), key=lambda axis: box[axis][1] - box[axis][0])
        axis, cut = cuts[0] if cuts else (longest, (sum(box[longest]) + 1) // 2)
        return [
            (*box[:axis], side, *box[axis + 1 :]) for side in ((cut, box[axis][1]), (box[axis][0], cut - 1))
        ]

    def _fill(self, box: Box) -> None:
        grid = np.meshgrid(*(np.arange(low, high + 1) for low, high in box), indexing="ij")
        left, seen = np.array([each.ravel() for each in grid]), 0
        while left.size:
            for each in self._reaches[seen:]:
                if each.meets(box):
                    left = left[:, ~np.broadcast_to(each.has([*left]), left.shape[1])]
            seen = len(self._reaches)
            if left.size:
                self._serve(tuple(left[:, 0].tolist()))
                left = left[:, 1:]

    def _serve(self, point: tuple[int, ...]) -> None:
        if point in self._refused or any(each.has([*map(np.array, point)]) for each in self._reaches):
            return
        if len(self._recipes) >= MOST_RECIPES:
            raise UnsupportedConfigError(
                f"these ranges need more than {MOST_RECIPES} recipes, the next for {self._named(point)}; "
                "narrow them, give them a step, or fix some of the sizes"
            )
        try:
            recipe, known = self._plan(tuple(zip(self._symbols, point, strict=True)))
        except (InvalidArgumentError, UnsupportedConfigError) as error:
            self._refused[point] = error
            if len(self._refused) <= _MOST_REFUSED:
                return
            point, first = next(iter(self._refused.items()))
            if not self._recipes:
                raise first from None
            raise InvalidArgumentError(
                f"more than {_MOST_REFUSED} sizes cannot run, so narrow the ranges or give them a step. "
                f"At {self._named(point)}: {first}"
            ) from None
        self._recipes.append(recipe)
        self._reaches.append(_Reach(known, self._symbols))

    def _named(self, point: Sequence[int]) -> str:
        pairs = zip(self._steps.items(), point, strict=True)
        return ", ".join(f"{symbol.operands[0]}={value * step}" for (symbol, step), value in pairs)
