"""Entry points: Python functions that the C functions of the same names forward to."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from acl import AclError, Status
from acl.core import logger

from ._ffi import encode

F = TypeVar("F", bound=Callable[..., None])

ENTRIES: dict[str, Callable[..., None]] = {}

_ORDER_NOTE = " (this message lists the fastest dimension last)"


class UnimplementedError(AclError, NotImplementedError):
    """The host was compiled for a later release, and uses something that this one lacks."""

    status = Status.UNIMPLEMENTED


def entry(function: F) -> F:
    """Returning gives AclSuccess. An exception gives its status, and becomes the thread's last error."""
    ENTRIES[function.__name__] = function
    return function


def guarded(function: Callable[..., None], set_error: Callable[[bytes], None]) -> Callable[..., int]:
    def call(*arguments: Any) -> int:
        try:
            function(*arguments)
        except BaseException as error:
            status, text = _explain(error)
            set_error(encode(f"{function.__name__}: {text}"))
            return status
        return 0

    return call


def _explain(error: BaseException) -> tuple[Status, str]:
    if isinstance(error, AclError):
        quotes_shape = re.search(r"\(-?\d+, -?\d", str(error))
        return error.status, f"{error}{_ORDER_NOTE if quotes_shape else ''}"
    if isinstance(error, MemoryError):
        return Status.OUT_OF_MEMORY, str(error) or "the host is out of memory"
    logger.error("unexpected error in a call from C", exc_info=error)
    with suppress(Exception):
        return Status.RUNTIME_ERROR, f"{type(error).__name__}: {error}"
    return Status.RUNTIME_ERROR, type(error).__name__
