"""What the process's own life does to a driver: fork and exit."""

import atexit
import ctypes
import os
import shutil
import tempfile
from contextlib import suppress
from typing import Protocol
from weakref import WeakSet

from acl.core._errors import AclError, DeviceError


class _Drainable(Protocol):
    def finish(self) -> None: ...


drivers_loaded = False
forked = False
streams: WeakSet[_Drainable] = WeakSet()
engines: WeakSet[object] = WeakSet()
_temporary_folders: list[str] = []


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
    """Wait for all queued work. PoCL crashes if the process exits while it compiles for a first launch."""
    for stream in [reference() for reference in streams.data.copy()]:  # type: ignore[attr-defined]
        with suppress(AclError):
            if stream is not None:
                stream.finish()


def temporary_folder(prefix: str) -> str:
    """A folder that is removed at exit, once the driver has finished with it."""
    _temporary_folders.append(tempfile.mkdtemp(prefix=prefix))
    return _temporary_folders[-1]


def _at_exit() -> None:
    drain()
    for folder in _temporary_folders:
        shutil.rmtree(folder, ignore_errors=True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=note_fork)
atexit.register(_at_exit)
