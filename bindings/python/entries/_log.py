"""The host's callback for the log."""

import logging
import warnings
from typing import Any

from acl import AclWarning, InvalidArgumentError
from acl.core import follow_environment, logger

from .._entry import entry
from .._ffi import Pointer, bridges, constant, encode

_LEVELS = [constant(f"AclLog{name}") for name in ("Debug", "Info", "Warning", "Error")]  # as logging's are


class _Forwarder(logging.Handler):
    """Its lock makes the calls take turns, and keeps a callback from being replaced while it runs."""

    callback: Pointer = None
    user_data: Pointer = None
    _level_before, _show_before = logging.NOTSET, staticmethod(warnings.showwarning)

    def emit(self, record: logging.LogRecord) -> None:
        if self.callback and record.levelno >= self.level:
            level = max(each for each in _LEVELS if each <= record.levelno)
            self.callback(self.user_data, level, encode(self.format(record)))

    def replace(self, callback: Pointer, user_data: Pointer, level: int) -> None:
        if self.callback:
            logger.removeHandler(self)
            logger.setLevel(self._level_before)
            if bridges[0].owns_python:
                warnings.showwarning = self._show_before
            follow_environment()  # which may first have set its level while the callback had the log
        self.callback, self.user_data = callback, user_data
        if callback:
            self._level_before, self._show_before = logger.level, warnings.showwarning
            self.setLevel(level)
            logger.setLevel(min(level, logger.getEffectiveLevel()))
            logger.addHandler(self)
            if bridges[0].owns_python:  # else what becomes of warnings is for that Python's program to say
                warnings.showwarning = self._show

    def _show(self, message: Any, category: type[Warning], *place: Any, **more: Any) -> None:
        if not issubclass(category, AclWarning):  # ours are in the log already
            self._show_before(message, category, *place, **more)


_forwarder = _Forwarder()


@entry
def AclSetLogCallback(callback: Pointer, user_data: Pointer, level: int) -> None:
    if callback and level not in _LEVELS:
        raise InvalidArgumentError(f"the level is {level}; expected one of AclLogDebug to AclLogError")
    _forwarder.acquire()
    try:
        _forwarder.replace(callback, user_data, level)
    finally:
        _forwarder.release()
