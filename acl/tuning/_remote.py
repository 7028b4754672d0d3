"""The task that an executor runs, on whichever machine it likes.

A task carries heats for every kind of device that is known so far, and runs those for the one that it
finds. Its workers stay for the next task, until they have been idle for a while.
"""

import atexit
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from acl.tuning._messages import Heat, Setup
from acl.tuning._record import Board, Measurement
from acl.tuning._rig import Rig, Sink

_IDLE_SECONDS = 30


@dataclass(frozen=True)
class Report:
    board: Board
    measurements: list[Measurement]
    seconds: float
    build_seconds: float


def run_on(rig: Rig, heats: Mapping[str, Sequence[Heat]], seconds: float, sink: Sink | None = None) -> Report:
    """The measurements go to `sink` as they come, or else into the report."""
    started, measurements = time.monotonic(), list[Measurement]()
    if own := heats.get(rig.board.key):
        rig.run(own, seconds, sink or measurements.extend)
    return Report(rig.board, measurements, time.monotonic() - started, rig.build_seconds)


class _Keeper:
    """This process's one rig. Tasks take turns at it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rig: Rig | None = None
        self._options: object = None
        self._timer: threading.Timer | None = None
        atexit.register(self._close)

    def run(
        self, options: tuple[Setup, float, int | None], heats: Mapping[str, Sequence[Heat]], seconds: float
    ) -> Report:
        deadline = time.monotonic() + seconds
        with self._lock:
            if self._timer is not None:
                self._timer.cancel()
            if self._rig is None or options != self._options:
                self._close()
                self._rig, self._options = Rig(*options), options
            try:
                return run_on(self._rig, heats, deadline - time.monotonic())
            finally:
                self._timer = threading.Timer(_IDLE_SECONDS, self._expire)
                self._timer.daemon = True
                self._timer.start()

    def _expire(self) -> None:
        with self._lock:
            if threading.current_thread() is self._timer:
                self._close()

    def _close(self) -> None:
        rig, self._rig = self._rig, None
        if rig is not None:
            rig.close()


_keeper = _Keeper()


def run_here(
    options: tuple[Setup, float, int | None], heats: Mapping[str, Sequence[Heat]], seconds: float
) -> Report:
    return _keeper.run(options, heats, seconds)
