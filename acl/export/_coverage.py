"""Finds recipes that between them serve every size in the ranges of some Dims."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from acl.core import (
    AclError,
    Assumptions,
    Atom,
    InvalidArgumentError,
    Sizes,
    UnsupportedConfigError,
    warn,
)
from acl.export._pieces import MOST_SIZES, Probe, pieces
from acl.export._reach import Box, Reach

T = TypeVar("T")
U = TypeVar("U")
_Point: TypeAlias = tuple[int, ...]
_Planner: TypeAlias = Callable[[Sizes], tuple[T, Assumptions]]

MOST_RECIPES, _MOST_REFUSED = 256, 64
_POINTS_AT_ONCE, _MOST_POINTS = 1 << 18, 1 << 27


class Coverage(Generic[T]):
    """`plan` gives a recipe for some sizes, and the assumptions under which it holds.

    `probe` gives, for less work, something that is equal for sizes that get the same kernels.
    """

    def __init__(self, steps: Mapping[Atom, int], plan: _Planner[T], probe: _Planner[Hashable]) -> None:
        self._steps, self._symbols, self._plan, self._probe = steps, list(steps), plan, probe
        self._recipes: list[T] = []
        self._reaches: list[Reach] = []
        self._refused: dict[_Point, AclError] = {}

    def recipes(self, samples: Iterable[Sizes]) -> list[tuple[T, Assumptions]]:
        """In the order in which to try them. With several Dims, they are made at the `samples`."""
        ends = [each.operands[1:] for each in self._symbols]
        varying = [axis for axis, (low, high) in enumerate(ends) if low < high]
        if len(varying) == 1 and ends[varying[0]][1] - ends[varying[0]][0] < MOST_SIZES:
            self._follow(*varying)
        for sizes in samples:
            self._serve(tuple(dict(sizes)[each] for each in self._symbols))
        boxes, points = [tuple(ends)] * bool(self._symbols), 0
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
        return [(each, reach.known) for each, reach in zip(self._recipes, self._reaches, strict=True)]

    def _follow(self, axis: int) -> None:
        """Give each size of the one Dim that varies the kernels that it would get on its own."""
        symbol, lows = self._symbols[axis], [each.operands[1] for each in self._symbols]

        def point(size: int) -> _Point:
            return *lows[:axis], size, *lows[axis + 1 :]

        def probe(size: int) -> Probe | None:
            if (found := self._attempt(self._probe, point(size))) is None:
                return None
            reach = Reach(found[1], self._symbols)
            has = lambda sizes: reach.has(np.broadcast_arrays(*point(sizes)))  # noqa: E731
            return Probe(found[0], has, reach.known.conditions)

        for piece in pieces(lows[axis], symbol.operands[2], probe):
            if (found := self._planned(point(piece.size))) is not None:
                known = Assumptions(found[1].sizes, found[1])
                known.narrow(symbol, piece.low, piece.high)
                known.conditions = {**piece.conditions, **known.conditions}
                self._add(found[0], known)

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
                    left = left[:, ~each.has([*left])]
            seen = len(self._reaches)
            if left.size:
                self._serve(tuple(left[:, 0].tolist()))
                left = left[:, 1:]

    def _serve(self, point: _Point) -> None:
        is_served = any(each.has([*map(np.array, point)]) for each in self._reaches)
        if not is_served and (found := self._planned(point)) is not None:
            self._add(*found)

    def _add(self, recipe: T, known: Assumptions) -> None:
        self._recipes.append(recipe)
        self._reaches.append(Reach(known, self._symbols))

    def _planned(self, point: _Point) -> tuple[T, Assumptions] | None:
        if len(self._recipes) >= MOST_RECIPES:
            raise UnsupportedConfigError(
                f"these ranges need more than {MOST_RECIPES} recipes, the next for {self._named(point)}; "
                "narrow them, give them a step, or fix some of the sizes"
            )
        return self._attempt(self._plan, point)

    def _attempt(self, planner: _Planner[U], point: _Point) -> tuple[U, Assumptions] | None:
        """None for sizes that the model does not take."""
        if point in self._refused:
            return None
        try:
            return planner(tuple(zip(self._symbols, point, strict=True)))
        except (InvalidArgumentError, UnsupportedConfigError) as error:
            self._refused[point] = error
        if len(self._refused) <= _MOST_REFUSED:
            return None
        point, first = next(iter(self._refused.items()))
        raise InvalidArgumentError(
            f"{first}. That is at {self._named(point)}, and over {_MOST_REFUSED} other sizes fail too; "
            "if some work, narrow the ranges or give them a step"
        )

    def _named(self, point: Sequence[int]) -> str:
        pairs = zip(self._steps.items(), point, strict=True)
        return ", ".join(f"{symbol.operands[0]}={value * step}" for (symbol, step), value in pairs)
