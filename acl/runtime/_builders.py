"""Shares the building of programs among processes, because drivers compile in one thread at a time.

A builder is only ever a help: whatever it fails to build, the caller builds, and so meets the error itself.
"""

import marshal
import math
import os
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Collection, Generator
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeAlias

import pyopencl as cl

from acl.core import DeviceInfo, logger
from acl.runtime._api import driver
from acl.runtime.drivers import child_environment, quirks_of

_SCRIPT = Path(__file__).with_name("_builder_process.py")
_PATIENCE_SECONDS = 120
_MEMORY_PER_BUILDER = {True: 1 << 29, False: 2 << 30}  # by whether the device is a CPU
# A build's time goes with the length of its source. These are what the shortest one costs, and the work
# that repays the start of a builder, both in characters.
_LEAST_WORK, _WORK_PER_BUILDER = 3_000, 24_000


class Job(NamedTuple):
    """A program to build. `key` names it in the caches."""

    name: str
    source: str | bytes
    options: str
    key: bytes
    ptx_target: str = ""
    ours: bool = False  # it uses only what acl's generators do, so may take the driver's shortcut

    @property
    def label(self) -> str:
        return f"{self.name}#{self.key.hex()[:32]}"


Outcome: TypeAlias = tuple[Job, bytes | None]


def most_builders(info: DeviceInfo, spare_cores: int = 0) -> int:
    """One for each core that this process may use, as far as the device's memory goes."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores - spare_cores, info.global_memory // _MEMORY_PER_BUILDER[info.is_cpu])


def shared_out(jobs: Collection[Job], device: cl.Device, info: DeviceInfo) -> Generator[Outcome, None, None]:
    """Each job once, with its binary, or with None for the caller to build. Closing it ends the builders."""
    work = sum(_LEAST_WORK + len(job.source) for job in jobs)
    count = min(len(jobs), work // _WORK_PER_BUILDER)
    if not info.is_cpu:  # a GPU takes 0.13 s to open for each, in turn, so later ones would find no work left
        count = min(count, math.isqrt(2 * len(jobs)))
    if count < 2 or (count := min(count, most_builders(info))) < 2 or not _has_python():
        yield from ((job, None) for job in jobs)
        return
    crew = _Crew(jobs, info)
    with ExitStack() as stack:
        try:
            with driver("describe the device"):
                platform = device.platform
                address = [platform.name, platform.version], platform.get_devices().index(device)
            for _ in range(count - crew.caller_builds):
                crew.hire(stack, address)
        except (OSError, RuntimeError, ValueError) as error:
            logger.info("cannot start a process to build programs: %s", error)
        stack.callback(crew.dismiss)
        yield from crew.outcomes()


def _has_python() -> bool:
    """In a frozen or embedding application, `sys.executable` may be the application itself."""
    return Path(sys.executable or "").name.startswith("python") and not hasattr(sys, "frozen")


class _Crew:
    """The builders of one batch, each fed by a thread. They take the longest sources first."""

    def __init__(self, jobs: Collection[Job], info: DeviceInfo) -> None:
        self._info, self._quirks = info, quirks_of(info.platform)
        # What the caller builds for such a driver is compiled once more later, on one core.
        self.caller_builds = not self._quirks.compiles_at_first_launch
        self._count, self._waiting = len(jobs), deque(sorted(jobs, key=lambda job: len(job.source)))
        self._done: SimpleQueue[Outcome | None] = SimpleQueue()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._ready: set[subprocess.Popen[bytes]] = set()
        self._opening = threading.Lock()

    def hire(self, stack: ExitStack, address: tuple[list[str], int]) -> None:
        ours, theirs = map(stack.enter_context, socket.socketpair())
        ours.settimeout(_PATIENCE_SECONDS)
        theirs.settimeout(None)
        command, quiet = [sys.executable, "-S", "-P", str(_SCRIPT)], subprocess.DEVNULL
        with theirs:
            process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=quiet, stderr=quiet, env=child_environment()
            )
        stack.enter_context(process)
        stack.callback(process.kill)
        self._processes.append(process)
        threading.Thread(target=self._feed, args=(process, ours, address), daemon=True).start()

    def dismiss(self) -> None:
        """All at once, so that they close the device side by side."""
        self._waiting.clear()
        for process in self._processes:
            process.kill()

    def outcomes(self) -> Generator[Outcome, None, None]:
        while self._count:
            try:
                builds = self._waiting and (self.caller_builds or not self._ready)
                outcome = self._done.get(block=not builds)
            except Empty:
                outcome = None
                with suppress(IndexError):
                    outcome = self._waiting.popleft(), None
            if outcome is not None:
                self._count -= 1
                yield outcome

    def _feed(
        self, process: "subprocess.Popen[bytes]", line: socket.socket, address: tuple[list[str], int]
    ) -> None:
        def ask(request: Any) -> Any:
            line.sendall(marshal.dumps(request), getattr(socket, "MSG_NOSIGNAL", 0))  # SIGPIPE ends a C host
            with line.makefile("rb") as replies:
                return marshal.load(replies)

        try:
            if ask((cl._cl.__file__, *address)).strip() != self._info.name:
                raise ValueError("it found another device")
            # Contexts that are made at once on a GPU are all ready only when the last one is.
            with self._opening:
                if not self._waiting:
                    return
                ask(None)
            self._ready.add(process)
            while True:
                job, binary = self._waiting.pop(), None
                try:
                    binary = self._build(ask, job)
                finally:
                    self._done.put((job, binary))
        except (OSError, EOFError, ValueError, IndexError) as error:
            if self._waiting:
                logger.info("a process that builds programs has failed: %r", error)
        finally:
            self._ready.discard(process)
            self._done.put(None)  # the caller may have to take over
            process.kill()

    def _build(self, ask: Callable[[object], bytes | None], job: Job) -> bytes | None:
        assert isinstance(job.source, str)
        shortcut = job.ours and self._quirks.shortcut(job.source, job.options, self._info)
        binary = ask(shortcut or (job.source, job.options))
        if binary and job.ptx_target:
            binary = self._quirks.retarget(binary, job.ptx_target)
            ask((binary, job.options))  # the driver's own cache then makes it quick to load
        return binary
