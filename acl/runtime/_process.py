"""What the process's own life does to a driver: fork and exit.

At exit, Python ends a daemon thread as it returns from a call that gave up the GIL, which aborts the process
if that call was C++. Then the driver's compiler is torn down under any thread that is still in it. So each
such call is made in a `DriverCall`, or for launches under an engine's lock. After the last exit handler, we
wait for those in progress, and halt any other thread that would begin one.
"""

import atexit
import ctypes
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import RLock, current_thread, get_ident
from typing import Protocol, TypeVar
from weakref import WeakSet

from acl.core import AclError, DeviceError

T = TypeVar("T")


class Drainable(Protocol):
    def finish(self) -> None: ...


class _Launcher(Protocol):
    lock: RLock


drivers_loaded = False
forked = False
streams: WeakSet[Drainable] = WeakSet()
engines: WeakSet[_Launcher] = WeakSet()
_temporary_folders: list[str] = []
_callers: list[int] = []  # the thread of each DriverCall in progress
_exiting_thread: int | None = None
_halted_threads: set[int] = set()


class DriverCall:
    """A block that calls the driver. Inside it, wait for no lock but an engine's. Threads may share one."""

    def __enter__(self) -> None:
        if forked:
            refuse_after_fork()
        _callers.append(get_ident())  # before the test, so that exit either sees this call or stops it
        if _exiting_thread is not None and _exiting_thread != get_ident():
            _halt()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _callers.remove(get_ident())
        if error is not None:
            self._failed(error)

    def _failed(self, error: BaseException) -> None:
        """May raise another error in its place."""


def refuse_after_fork() -> None:
    if forked:
        raise DeviceError(
            "OpenCL cannot be used after fork: the driver's threads stayed in the parent. "
            "Start workers with multiprocessing's 'spawn' method, or fork before the first context is made"
        )


def note_fork() -> None:
    """Called in a child process."""
    global forked
    _temporary_folders.clear()  # they are the parent's to remove
    if drivers_loaded:
        forked = True
        for each in (*streams, *engines):
            abandon(each)


def abandon(owner: object) -> None:
    """Never free it: after a fork, releasing a driver's object could wait for threads that do not exist."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


def drain() -> None:
    """Wait for all queued work. Exiting while a driver compiles for a first launch may crash it."""
    for stream in _members(streams):
        with suppress(AclError):
            stream.finish()


@contextmanager
def ending_with_python() -> Iterator[None]:
    """An exiting Python refuses new threads and tasks. A daemon thread that needs one then ends quietly."""
    try:
        yield
    except RuntimeError as error:
        if current_thread().daemon and "shutdown" in str(error):
            raise SystemExit from None
        raise


def temporary_folder(prefix: str) -> str:
    """A folder that is removed at exit, once the driver has finished with it."""
    _temporary_folders.append(tempfile.mkdtemp(prefix=prefix))
    return _temporary_folders[-1]


def _members(weak: WeakSet[T]) -> list[T]:
    """Iterating over the set itself fails if another thread adds to it."""
    found = [reference() for reference in weak.data.copy()]  # type: ignore[attr-defined]
    return [each for each in found if each is not None]


def _halt() -> None:
    """Never return, and leave the engines to the exiting thread."""
    for engine in _members(engines):
        with suppress(RuntimeError):  # once this thread no longer holds it
            while True:
                engine.lock.release()
    _halted_threads.add(get_ident())
    while True:
        time.sleep(1e6)


def _stop_other_threads() -> None:
    global _exiting_thread
    _exiting_thread = get_ident()
    while set(_callers) - _halted_threads - {_exiting_thread}:
        time.sleep(0.001)
    for engine in _members(engines):
        engine.lock.acquire()


class _Exit:
    """Acts when atexit drops it, which is after every handler: one of those may join a daemon thread."""

    _begun = False  # atexit may also be cleared with no exit

    def __call__(self) -> None:
        self._begun = True

    def __del__(self) -> None:
        if not self._begun:
            return
        if not forked:
            _stop_other_threads()
            drain()
        for folder in _temporary_folders:
            shutil.rmtree(folder, ignore_errors=True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=note_fork)
atexit.register(_Exit())
