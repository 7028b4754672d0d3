"""A worker process, as the tuner sees it."""

import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import Any

from acl.core import AclError, DeviceError
from acl.runtime import child_environment
from acl.tuning._messages import Setup

# A fresh interpreter, not multiprocessing: drivers do not survive fork, and a C host has no __main__.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[1:]; import acl; "
    "from acl.tuning._serve import serve; serve(acl.create_context)"
)
_EXIT_SECONDS = 5
_SLICE_SECONDS = 0.25
_STOPPED_SECONDS = 1  # a slice that takes this long was interrupted


class Worker:
    """Its first message is its Board. `receive` raises TimeoutError, or an AclError once it has ended."""

    def __init__(self, setup: Setup, *, background: bool = False) -> None:
        if not sys.executable:
            raise DeviceError("tuning starts Python processes, but sys.executable is empty")
        self._messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (the reader closes it)
        package_folder = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *map(str, sys.path), package_folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env={"OPENBLAS_NUM_THREADS": "1"} | child_environment(tuner=True),
                start_new_session=True,  # Ctrl-C is for the tuner, and must not look like a crash
            )
        except OSError as error:
            self._log.close()
            raise DeviceError(f"cannot start {sys.executable} to tune: {error.strerror}") from None
        if background and hasattr(os, "setpriority"):
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, self._process.pid, 10)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self.send(setup)

    def send(self, message: object) -> None:
        assert self._process.stdin is not None
        with suppress(OSError, ValueError):  # `receive` will say why it has gone
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def receive(self, seconds: float) -> Any:
        """Time for which this process was stopped, as by Ctrl-Z, is not held against the worker."""
        while True:
            started = time.monotonic()
            with suppress(queue.Empty):
                message = self._messages.get(timeout=min(max(seconds, 0), _SLICE_SECONDS))
                break
            if (waited := time.monotonic() - started) < _STOPPED_SECONDS:
                seconds -= waited
                if seconds <= 0:
                    raise TimeoutError
        if isinstance(message, AclError):
            self._messages.put(message)
            raise message
        return message

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._reader.join(_EXIT_SECONDS)

    def _read(self) -> None:
        process = self._process
        assert process.stdin is not None
        assert process.stdout is not None
        with process.stdout, self._log:
            with suppress(EOFError, OSError, pickle.UnpicklingError):
                while True:
                    self._messages.put(pickle.load(process.stdout))
            with suppress(OSError):
                process.stdin.close()
            code = process.wait()
            self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 300))
            last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        how = f"signal {-code}" if code < 0 else f"status {code}"
        self._messages.put(DeviceError(": ".join([f"the worker process ended with {how}", *last_words])))
