"""Structs that begin with their size. The host's may be from an earlier release, or a later one."""

from acl import InvalidArgumentError

from ._entry import UnimplementedError
from ._ffi import Pointer, ffi, required

_LARGEST = 4096


def read_sized(name: str, pointer: Pointer) -> Pointer:
    """A copy at this release's size, with 0 in the fields that the host lacks."""
    size, copy = _size(name, pointer), ffi.new(ffi.typeof(pointer))
    given, known = bytes(ffi.buffer(pointer, size)), ffi.sizeof(copy[0])
    if any(given[known:]):
        raise UnimplementedError(f"{name} sets a field past its first {known} bytes; upgrade acl-runtime")
    ffi.memmove(copy, given, min(size, known))
    return copy


def write_sized(name: str, pointer: Pointer, /, **fields: object) -> None:
    size = _size(name, pointer)
    filled = ffi.new(ffi.typeof(pointer), {"struct_size": size, **fields})
    ffi.memmove(pointer, bytes(ffi.buffer(filled)).ljust(size, b"\0"), size)


def check_flags(name: str, flags: int, known: int) -> None:
    if flags & ~known:
        raise UnimplementedError(f"{name} has the unknown bits {flags & ~known:#x}; upgrade acl-runtime")


def _size(name: str, pointer: Pointer) -> int:
    size: int = required(name, pointer).struct_size
    if not 0 < size <= _LARGEST or size % 8:
        kind = ffi.typeof(pointer).item.cname.removeprefix("struct ")
        raise InvalidArgumentError(f"{name}'s struct_size is {size}; set it to sizeof({kind})")
    return size
