"""Keeps PoCL's threads from interrupting a host that is busy launching.

Each launch wakes them, and the one that is pinned to the host's core takes that core at once, which costs
more than the launch. Under SCHED_BATCH it waits its turn. But it then waits behind other libraries' spinning
threads too, so that policy lasts only until the host waits for a result.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

yielding = False
_threads: set[int] = set()


@contextmanager
def noted() -> Iterator[None]:
    """Remember the threads that start inside the block, where a driver is loaded."""
    before = _running()
    try:
        yield
    finally:
        _threads.update(_running() - before)


def yield_to_host() -> None:
    global yielding
    if _threads and not yielding:
        _switch(os.SCHED_OTHER, os.SCHED_BATCH)
        yielding = True  # last, so that a `resume` in another thread cannot be the final word


def resume() -> None:
    global yielding
    yielding = False
    _switch(os.SCHED_BATCH, os.SCHED_OTHER)


def _switch(old: int, new: int) -> None:
    """A thread that is not pinned is not a worker, and one under another policy was put there by the user."""
    for thread in tuple(_threads):
        try:
            if os.sched_getscheduler(thread) == old and len(os.sched_getaffinity(thread)) == 1:
                os.sched_setscheduler(thread, new, os.sched_param(0))
        except OSError:  # it has ended, or this system forbids the change
            _threads.discard(thread)


def _running() -> set[int]:
    with suppress(OSError):
        return set(map(int, os.listdir("/proc/self/task")))
    return set()
