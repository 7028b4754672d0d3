"""Keeps batches in flight until the budget is spent."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack

from acl.core import warn
from acl.tuning._messages import Heat, Setup
from acl.tuning._record import Board, Record
from acl.tuning._remote import Report, run_here, run_on
from acl.tuning._rig import Rig
from acl.tuning._search import Batch, Search

_Heats = Mapping[str, Sequence[Heat]]  # by the key of a board
_Submit = Callable[[_Heats, float], Future[Report]]

_FINAL_SHARE = 0.17
_BATCHES = 30
_SHORTEST_BATCH, _LONGEST_BATCH = 1.5, 20.0
_TICK_SECONDS = 0.5
_FIRST_ANSWER_SECONDS = 120  # however short the budget: there are no trees without a device to name
_MOST_ERRORS = 3  # in a row, for each task in flight


class Campaign:
    """One search for each kind of device that answers."""

    def __init__(
        self,
        new_search: Callable[[Board], Search],
        record: Record,
        budget: float,
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        self.searches: dict[str, Search] = {}
        self._new_search, self._record, self._budget, self._tick = new_search, record, budget, tick
        self._end = time.monotonic() + budget
        self._first_answer_by = time.monotonic() + max(budget, _FIRST_ANSWER_SECONDS)
        self._spare: dict[str, list[Batch]] = {}  # sent with a task that landed on another kind of device

    def run_locally(self, setup: Setup, timeout: float, jobs: int | None) -> None:
        with ExitStack() as stack:
            threads = stack.enter_context(ThreadPoolExecutor(2))
            rig = Rig(setup, timeout, jobs)
            stack.callback(rig.close)
            self._search_on(rig.board).build_seconds = rig.build_seconds

            def submit(heats: _Heats, seconds: float) -> Future[Report]:
                return threads.submit(run_on, rig, heats, seconds, self._record.add)

            self._run(submit, 1 if rig.board.info.is_cpu else 2, most_errors=0, transit=0)

    def run_through(
        self, executor: Executor, tasks: int, setup: Setup, timeout: float, jobs: int | None
    ) -> None:
        def submit(heats: _Heats, seconds: float) -> Future[Report]:
            return executor.submit(run_here, (setup, timeout, jobs), heats, seconds)

        self._run(submit, tasks, _MOST_ERRORS * tasks, transit=min(1, self._budget / 20))

    def _run(self, submit: _Submit, tasks: int, most_errors: int, transit: float) -> None:
        flying: dict[Future[Report], dict[str, Batch]] = {}
        errors = 0
        try:
            while (left := self._left()) > 0:
                while len(flying) < tasks and left > transit:
                    batches = {key: batch for key in self.searches if (batch := self._next(key, left)).heats}
                    if self.searches and not batches:
                        break
                    left = self._left()
                    flying[submit({key: each.heats for key, each in batches.items()}, left - transit)] = (
                        batches
                    )
                if not flying:
                    break
                for future in wait(flying, max(0, min(left, _TICK_SECONDS)), FIRST_COMPLETED).done:
                    batches, error = flying.pop(future), future.exception()
                    self._land(batches, None if error else future.result())
                    errors = errors + 1 if error else 0
                    if error and errors > most_errors:
                        raise error
                    if errors == 1:
                        warn(f"a batch of measurements failed, and will be tried again: {error}")
                self._tick()
        finally:
            for future in flying:
                if not future.cancel() and future.done() and not future.exception():
                    self._land({}, future.result())

    def _left(self) -> float:
        """The seconds until it is time to fit the trees."""
        if not self.searches:
            return self._first_answer_by - time.monotonic()
        fitting = sum(search.fitting_seconds() for search in self.searches.values())
        return self._end - time.monotonic() - min(fitting, self._budget / 2)

    def _next(self, key: str, left: float) -> Batch:
        if self._spare.get(key):
            return self._spare[key].pop(0)
        search = self.searches[key]
        length = min(max(self._budget / _BATCHES, _SHORTEST_BATCH, 10 * search.build_seconds), _LONGEST_BATCH)
        exploring = left - _FINAL_SHARE * self._budget if math.isfinite(left) else left
        final = exploring < length / 4
        return search.next_batch(min(length, 0.7 * left if final else exploring), final)

    def _land(self, batches: Mapping[str, Batch], report: Report | None) -> None:
        if report is not None:
            self._search_on(report.board).build_seconds = report.build_seconds
            self._record.add(report.measurements)
        for key, batch in batches.items():
            if report is not None and report.board.key == key:
                self.searches[key].end_batch(batch, report.seconds)
            else:
                self._spare.setdefault(key, []).append(batch)

    def _search_on(self, board: Board) -> Search:
        if board.key not in self.searches:
            self._record.add([board])
            self.searches[board.key] = self._new_search(board)
        return self.searches[board.key]
