"""Letting a long command save its work when it is asked to stop."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def sigterm_as_ctrl_c() -> Iterator[None]:
    """In the block, the first SIGTERM raises KeyboardInterrupt. It ends the process after the block."""
    is_ours = signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    if not is_ours or threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        if signal.signal(signal.SIGTERM, signal.SIG_DFL) is not interrupt:
            with suppress(OSError):
                sys.stdout.flush()
            signal.raise_signal(signal.SIGTERM)
