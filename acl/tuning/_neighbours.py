"""Problems near given ones. With guessed times, they show a tree where its borders belong."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from acl.graph import MAX_EXTENT
from acl.tuning._lists import distinct
from acl.tuning._problem import Problem

_OCTAVES = 0.75  # further out, guesses mislead more than they help


def neighbours(problems: Sequence[Problem], each: int) -> list[Problem]:
    """Up to `each` for every problem, with its layout and alignment. They are the same in every call."""
    near = partial(_near, chance=random.Random(0))
    return distinct(
        replace(problem, m=near(problem.m), n=near(problem.n), k=near(problem.k), batch=near(problem.batch))
        for problem in problems
        for _ in range(each)
    )


def _near(size: int, chance: random.Random) -> int:
    """As round as `size` is, and with the same remainder by 16 if it is not small."""
    scaled = min(size * 2 ** chance.uniform(-_OCTAVES, _OCTAVES), MAX_EXTENT - 256)
    if size < 32 and size % 16:
        return 1 if size == 1 else max(2, round(scaled))
    step = max(16, math.gcd(size, 256 if size >= 1024 else 64 if size >= 256 else 16))
    return max(1, round(scaled / step)) * step + size % 16
