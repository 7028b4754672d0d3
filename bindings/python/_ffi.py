"""The C types, the shim's services, and the checks of pointers that every entry point needs."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, TypeAlias

from acl import InvalidArgumentError

Pointer: TypeAlias = Any  # a cffi pointer, which is false if it is null
Struct: TypeAlias = Any

_declarations = import_module(f"{__package__}.native.declarations")
ffi: Any = _declarations.ffi
digest: bytes = _declarations.digest

# The AclBridge of each copy of the library in the process. Their services are interchangeable.
bridges: list[Pointer] = []


def constant(name: str) -> int:
    """The value of an enumerator in the headers."""
    return int(ffi.integer_const(name))


def address(pointer: Pointer) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def is_validate_marker(pointer: Pointer) -> bool:
    return int(ffi.cast("intptr_t", pointer)) == -1


def required(name: str, pointer: Pointer) -> Pointer:
    if not pointer:
        raise InvalidArgumentError(f"{name} is a null pointer")
    if is_validate_marker(pointer):
        raise InvalidArgumentError(f"{name} cannot be ARM_COMPUTE_VALIDATE_OPERATOR_SUPPORT")
    return pointer


def read_text(pointer: Pointer) -> str | None:
    """A C string, or None if it is null or empty. Bytes that are not text survive, as in a path."""
    return os.fsdecode(ffi.string(pointer)) or None if pointer else None


def read_bytes(name: str, pointer: Pointer, size: int) -> memoryview:
    """The host's own memory, for use during the call."""
    if size > sys.maxsize:
        raise InvalidArgumentError(f"{name} has {size:,} bytes, which is more than any memory")
    return memoryview(ffi.buffer(required(name, pointer), size))


def encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


class Texts(dict[str, Pointer]):
    """C strings by their text. Each lasts as long as this does."""

    def __missing__(self, text: str) -> Pointer:
        return self.setdefault(text, ffi.new("char[]", encode(text)))


@contextmanager
def drivers_may_load() -> Iterator[None]:
    """Around work that may start a driver or its compiler, which would take the host's signals."""
    bridges[0].before_drivers()
    try:
        yield
    finally:
        bridges[0].after_drivers()
