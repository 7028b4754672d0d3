"""Called once by the shim: connects the entry points, and fits Python into the host's process."""

import atexit
import pkgutil
import signal
import sys
import warnings
from functools import partial
from importlib import import_module
from typing import Any

from acl import AclWarning, Status
from acl.runtime import process

from . import _handles, entries
from ._entry import ENTRIES, guarded
from ._ffi import bridges, digest, ffi

_kept: list[object] = []  # for the life of the process


def start(bridge_address: int) -> None:
    bridge = ffi.cast("AclBridge *", bridge_address)
    if ffi.string(bridge.digest) != digest:
        raise ImportError(f"the library is of another build than the package in {entries.__path__[0]}")
    bridges.append(bridge)
    if bridge.owns_python:
        _leave_the_process_to_the_host()

    for module in pkgutil.iter_modules(entries.__path__, f"{entries.__name__}."):
        import_module(module.name)
    table = ffi.cast("AclEntries *", bridge.entries)
    for name, field in ffi.typeof("AclEntries").fields:
        if name not in ENTRIES:
            raise ImportError(f"{name} is in the headers, but has no entry point")
        call = guarded(ENTRIES[name], bridge.set_error)
        _kept.append(callback := ffi.callback(field.type, call, error=Status.RUNTIME_ERROR))
        setattr(table, name, callback)
    _kept.append(callback := ffi.callback("void(uint8_t)", partial(_at_exit, bridge)))
    bridge.at_exit = callback


def _leave_the_process_to_the_host() -> None:
    # Importing `signal` takes SIGINT, even in a Python that was told to install no handlers.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Our own warnings are for the host's user. Those of the packages beneath are not.
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
        warnings.simplefilter("default", AclWarning)
    warnings.formatwarning = lambda message, *_, **__: f"acl: warning: {message}\n"


def _at_exit(bridge: Any, last: bool) -> None:
    bridge.await_other_callers()
    process.drain()
    # The host may yet destroy objects, after the driver's compiler is gone. Their programs must stay.
    _kept.extend(context._engine for context in _handles.live_contexts())
    if last and bridge.owns_python:
        atexit._run_exitfuncs()
