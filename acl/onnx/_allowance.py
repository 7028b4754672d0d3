"""The limit on host memory for the arrays that loading or planning a model computes.

A few bytes of a file can describe a constant of any size, or any number of large ones. So whatever makes
an array asks first, and the array counts against the limit until it is freed.
"""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from acl.core import Array, UnsupportedConfigError

LEAST_LIMIT = 1 << 28
_UNCOUNTED = 1 << 12  # bytes; shape arithmetic goes on when the rest is spent


@dataclass
class _Allowance:
    limit: int
    used: int = 0

    def add(self, size: int) -> None:
        self.used += size


_current: ContextVar[_Allowance] = ContextVar("allowance")


@contextmanager
def allowance(stored_bytes: int = 0) -> Iterator[None]:
    """A model's own weights add room, so that they can be widened and then rearranged."""
    token = _current.set(_Allowance(LEAST_LIMIT + 4 * stored_bytes))
    try:
        yield
    finally:
        _current.reset(token)


def affords(size: int) -> bool:
    return size <= _UNCOUNTED or size <= (current := _current.get()).limit - current.used


def require_room(size: int, what: str) -> None:
    """For an array that the device cannot make instead."""
    if not affords(size):
        current = _current.get()
        raise UnsupportedConfigError(
            f"{what} would take {size:,} bytes of host memory, but the limit is {current.limit:,} "
            f"and {current.used:,} are in use; work on smaller pieces"
        )


def counted(array: Array) -> Array:
    """The array, which must be new and not a view of an older one."""
    if array.nbytes > _UNCOUNTED:
        owner, current = array, _current.get()
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        current.add(array.nbytes)
        weakref.finalize(owner, current.add, -array.nbytes).atexit = False
    return array
