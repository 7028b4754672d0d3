"""Errors. Each carries its C status and is also the built-in that a Python user would catch."""

from enum import IntEnum
from pathlib import Path
from typing import ClassVar


class Status(IntEnum):
    """The C ABI's AclStatus."""

    SUCCESS = 0
    RUNTIME_ERROR = 1
    OUT_OF_MEMORY = 2
    UNIMPLEMENTED = 3
    UNSUPPORTED_TARGET = 4
    INVALID_TARGET = 5
    INVALID_ARGUMENT = 6
    UNSUPPORTED_CONFIG = 7
    INVALID_OBJECT_STATE = 8


class AclError(Exception):
    """The base of every error that acl raises."""

    status: ClassVar[Status] = Status.RUNTIME_ERROR


class DeviceError(AclError, RuntimeError):
    """The driver failed, or cannot be used from this process."""


class BuildError(DeviceError):
    """A program did not compile."""

    def __init__(self, message: str, log: str = "", options: str = "", source_path: Path | None = None):
        super().__init__(message)
        self.log = log
        self.options = options
        self.source_path = source_path


class OutOfMemoryError(AclError, MemoryError):
    """The device or the host has too little memory."""

    status = Status.OUT_OF_MEMORY


class UnsupportedTargetError(AclError, RuntimeError):
    """No working device serves the target."""

    status = Status.UNSUPPORTED_TARGET


class InvalidTargetError(AclError, ValueError):
    """The request has no meaning on this kind of context or device."""

    status = Status.INVALID_TARGET


class InvalidArgumentError(AclError, ValueError):
    """An argument has the wrong value, shape or owner."""

    status = Status.INVALID_ARGUMENT


class ArgumentTypeError(InvalidArgumentError, TypeError):
    """An argument is of the wrong class or element type."""


class TensorIndexError(InvalidArgumentError, IndexError):
    """An index is out of range, or of a kind that no view can express."""


class RangeError(InvalidArgumentError, ArithmeticError):
    """A kernel met a value that its type cannot hold, or that its operator does not take."""


class ExchangeError(InvalidTargetError, BufferError):
    """A tensor's memory cannot be shared in the way that was asked for."""


class UnsupportedConfigError(AclError, ValueError):
    """A well-formed operator or kernel config that cannot run here."""

    status = Status.UNSUPPORTED_CONFIG


class InvalidStateError(AclError, RuntimeError, ValueError):
    """The object is closed, mapped, or has no memory."""

    status = Status.INVALID_OBJECT_STATE


class AclWarning(UserWarning):
    """acl went on, but not in the way that was asked for."""
