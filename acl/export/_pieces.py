"""Cuts the range of one Dim wherever the compiler's choice of kernels changes.

Python chooses the kernels for a band of sizes at the first size that it meets there, and other kernels sum in
another order. So a file has the bits and the speed of a new session only if each size has its own choice.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from acl.core import Array

MOST_SIZES = 1 << 20
# A probe compiles the model. Past either limit, a piece ends before the next size that was probed.
_MOST_PROBES, _MOST_CHOICES = 400, 128
_WIDEST_GAP = 1.15  # between probes that agree, since a choice may come back after another


class Probe(NamedTuple):
    """What compiling at one size gave. `has` tells the sizes at which it would be right."""

    kernels: Hashable
    has: Callable[[Any], Array]
    conditions: Mapping[Any, None]


class Piece(NamedTuple):
    """The recipe for `size` serves the sizes from `low` to `high` that meet these conditions."""

    size: int
    low: int
    high: int
    conditions: Mapping[Any, None]


def pieces(least: int, most: int, probe: Callable[[int], Probe | None]) -> Iterator[Piece]:
    """In the order in which to try them. `probe` gives None for a size that cannot run."""
    probed, choices = cache(probe), set()
    sets: list[tuple[Array, Mapping[Any, None]]] = [(np.arange(least, most + 1), {})]
    while sets:
        sizes, conditions = sets.pop()
        kernels: dict[int, Hashable] = {}  # by place in `sizes`
        gaps, due = deque([(0, sizes.size - 1)]), deque([0, sizes.size - 1] if sizes.size else [])
        while due:
            found = probed(int(sizes[place := due.popleft()]))
            itself = np.arange(sizes.size) == place
            inside = ~itself if found is None else found.has(sizes) | itself
            if not inside.all():  # the sizes that meet its conditions are tried first, so are taken next
                sets += [(sizes[~inside], conditions)] * (found is not None)
                sets.append((sizes[inside], {**conditions, **(found.conditions if found else {})}))
                break
            kernels[place] = found and found.kernels
            choices.add(kernels[place])
            may_go_on = probed.cache_info().currsize < _MOST_PROBES and len(choices) < _MOST_CHOICES
            while gaps and not due and may_go_on:
                low, high = gaps.popleft()
                if high - low > 1 and (
                    kernels[low] != kernels[high] or sizes[high] > _WIDEST_GAP * sizes[low]
                ):
                    due.append(middle := _roundest(sizes, low, high))
                    gaps += [(low, middle), (middle, high)]
        else:
            runs = [[*run] for _, run in groupby(sorted(kernels), kernels.__getitem__)]
            for run, end in zip(runs, [*(each[0] for each in runs[1:]), sizes.size], strict=False):
                yield Piece(
                    int(sizes[run[len(run) // 2]]), int(sizes[run[0]]), int(sizes[end - 1]), conditions
                )


def _roundest(sizes: Array, low: int, high: int) -> int:
    """A place near the middle. Round sizes are the likeliest to get kernels that others cannot have."""
    margin = max(1, (high - low) // 3)
    middle = sizes[low + margin : high - margin + 1]
    return low + margin + int(np.argmax(middle & -middle))
