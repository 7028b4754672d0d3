"""The worker processes round one device: one that measures, and one for each core that compiles."""

import math
import queue
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext, suppress
from dataclasses import replace

from acl import configs
from acl.core import AclError, DeviceError, Launch, logger
from acl.runtime import digest, most_builders
from acl.tuning._lowering import launches_of
from acl.tuning._messages import Busy, Heat, Setup
from acl.tuning._problem import Topic, topic_of
from acl.tuning._record import Board, Failure, Measurement
from acl.tuning._worker import Worker

Sink = Callable[[list[Measurement]], None]

_START_SECONDS = _BUILD_SECONDS = 120
_SLOWEST_FLOPS = 2e8
_SLOWEST_RATIO = 200  # a run that takes this many times the best one's has hung


class Rig:
    """Runs heats. A candidate that hangs or crashes is reported, and the worker is replaced.

    On a GPU, compiling goes on beside measuring, and threads may call `run` at once to keep both busy.
    On a CPU, each would disturb the other, so they take turns.
    """

    def __init__(self, setup: Setup, timeout: float, jobs: int | None = None) -> None:
        self._setup, self._timeout = setup, timeout
        self._workers: set[Worker] = set()
        self._closed = False
        self._state, self._device, self._turn = threading.Lock(), threading.Lock(), threading.Lock()
        self._builds: dict[bytes, Future[None]] = {}
        self._idle_builders: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        self._build_seconds: list[float] = []
        self._broken: set[tuple[Topic, str]] = set()
        self._measurer: Worker | None
        try:
            self._measurer, self.board = self._start(math.inf)
        except TimeoutError:
            raise DeviceError(f"the worker process did not open the device in {_START_SECONDS} s") from None
        info = self.board.info
        self._builders = jobs or max(1, most_builders(info, spare_cores=0 if info.is_cpu else 2))
        self._pool = ThreadPoolExecutor(self._builders)

    @property
    def build_seconds(self) -> float:
        """What one more program adds to the time of a run."""
        recent = [1.0, *self._build_seconds[-50:]]
        return sum(recent) / len(recent) / self._builders + 0.02

    def run(self, heats: Sequence[Heat], seconds: float, sink: Sink) -> None:
        """Hand over the measurements of each heat as it ends. What does not fit in `seconds` is left out."""
        started = time.monotonic()
        deadline, is_cpu, programs, measuring = (
            started + seconds,
            self.board.info.is_cpu,
            len(self._builds),
            0.0,
        )
        with self._turn if is_cpu else nullcontext():
            build_deadline = started + seconds * (0.75 if is_cpu else 1)
            pending = [(heat, self._request_builds(heat, build_deadline)) for heat in heats]
            if is_cpu:
                wait({each for _, builds in pending for futures in builds.values() for each in futures})
            while pending and (left := deadline - time.monotonic()) > 0 and not self._closed:
                waiting, unfinished = [], set()
                for heat, builds in pending:
                    if busy := {each for futures in builds.values() for each in futures if not each.done()}:
                        waiting.append((heat, builds))
                        unfinished |= busy
                        continue
                    built = [name for name, each in builds.items() if not any(f.exception() for f in each)]
                    with self._device:
                        measuring -= time.monotonic()
                        self._measure(replace(heat, configs=tuple(built)), deadline, sink)
                        measuring += time.monotonic()
                if len(waiting) == len(pending):
                    wait(unfinished, min(left, 1), FIRST_COMPLETED)
                pending = waiting
        logger.info(
            "%d configs on %d problems, with %d new programs: %.1f s, of which %.1f s measuring",
            *(sum(len(heat.configs) for heat in heats), len(heats), len(self._builds) - programs),
            *(time.monotonic() - started, measuring),
        )

    def close(self) -> None:
        """End the workers at once. A `run` in another thread returns."""
        with self._state:
            self._closed = True
            workers, self._workers = self._workers, set()
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.close()
        self._pool.shutdown()

    def _start(self, deadline: float, *, background: bool = False) -> tuple[Worker, Board]:
        with self._state:
            if self._closed or time.monotonic() >= deadline:
                raise TimeoutError
            worker = Worker(self._setup, background=background)
            self._workers.add(worker)
        try:
            return worker, worker.receive(min(_START_SECONDS, deadline - time.monotonic()))
        except BaseException:
            self._retire(worker)
            raise

    def _retire(self, worker: Worker) -> None:
        with self._state:
            self._workers.discard(worker)
        worker.close()

    def _request_builds(self, heat: Heat, deadline: float) -> dict[str, list[Future[None]]]:
        builds = {}
        for config in heat.configs:
            launches: list[Launch] = []
            with suppress(AclError):  # the worker will report it
                launches = launches_of(heat.problem, configs.parse(config), self.board.info)
            futures = []
            for launch in launches:
                key = digest([launch.source, launch.ptx_target or ""])
                with self._state:
                    if self._closed:
                        return {}
                    future = self._builds.get(key)
                    if future is None or (future.done() and future.exception()):
                        future = self._builds[key] = self._pool.submit(self._build, launch, deadline)
                futures.append(future)
            builds[config] = futures
        return builds

    def _build(self, launch: Launch, deadline: float) -> None:
        """Put a program in the disk cache. It raises only if time runs out."""
        if self._closed or time.monotonic() >= deadline:
            raise TimeoutError
        worker = None
        try:
            try:
                worker = self._idle_builders.get_nowait()
            except queue.Empty:
                worker, _ = self._start(deadline, background=not self.board.info.is_cpu)
            worker.send(launch)
            self._build_seconds.append(worker.receive(min(_BUILD_SECONDS, deadline - time.monotonic())))
            self._idle_builders.put(worker)
        except (TimeoutError, AclError):
            # If it was the compiler that hung or crashed, the measuring worker will find that out too.
            if worker is not None:
                self._retire(worker)
            if time.monotonic() >= deadline:
                raise TimeoutError from None

    def _measure(self, heat: Heat, deadline: float, sink: Sink) -> None:
        problem = heat.problem
        patience = self._timeout + (
            _SLOWEST_RATIO * heat.best_seconds if heat.best_seconds else problem.flops / _SLOWEST_FLOPS
        )
        names = [name for name in heat.configs if (topic_of(problem), name) not in self._broken]
        while names and time.monotonic() < deadline and not self._closed:
            if self._measurer is None:
                try:
                    self._measurer, _ = self._start(deadline)
                except (TimeoutError, AclError):
                    if self._closed or time.monotonic() >= deadline:
                        return
                    raise DeviceError("the device cannot be opened again after a candidate failed") from None
            worker, busy, results = self._measurer, Busy(None, running=False), []
            worker.send(replace(heat, configs=tuple(names)))
            try:
                while message := worker.receive(
                    min(patience + _BUILD_SECONDS * (not busy.running), deadline - time.monotonic())
                ):
                    if isinstance(message, Busy):
                        busy = message
                    else:
                        results.append(message)
                names = []
            except (TimeoutError, AclError) as error:
                self._measurer = None
                self._retire(worker)
                if not self._closed and time.monotonic() < deadline:
                    results += self._blame(heat, names, busy, error)
            self._broken |= {
                (topic_of(problem), r.config) for r in results if r.failure not in (None, "refused")
            }
            names = [name for name in names if name not in {each.config for each in results}]
            sink(results)

    def _blame(self, heat: Heat, names: list[str], busy: Busy, error: Exception) -> list[Measurement]:
        failure: Failure = "hung" if isinstance(error, TimeoutError) else "crashed"
        if busy.config is None:  # it was making the operands, so no config is at fault
            failure = "refused"
        key, detail = secrets.token_hex(6), str(error)[:300] or "it did not finish in time"
        return [
            Measurement(self.board.key, heat.problem, name, key, failure=failure, detail=detail)
            for name in (names if busy.config is None else [busy.config])
        ]
