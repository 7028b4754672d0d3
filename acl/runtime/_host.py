"""Host memory as NumPy byte arrays, each of which keeps its memory alive."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from acl.core import (
    AclError,
    Allocator,
    Array,
    InvalidArgumentError,
    OutOfMemoryError,
    TensorDescriptor,
    integer,
)

HOST_ALIGNMENT = 128


class _Region:
    def __init__(self, address: int, size: int, owner: object, writable: bool) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (address, not writable),
        }


class _Allocation:
    _address = 0  # if Ctrl-C cuts __init__ short

    def __init__(self, allocator: Allocator, address: int) -> None:
        self._allocator, self._address = allocator, address

    def __del__(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._address and not finalizing():
            self._allocator.free(self._address)


def address_of(array: Array) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def bytes_at(address: int, size: int, owner: object, writable: bool = True) -> Array:
    """Memory that is valid for as long as `owner` lives."""
    return np.asarray(_Region(address, size, owner, writable))


@contextmanager
def host_memory(size: int) -> Iterator[None]:
    """Turn NumPy's failure to make an array of `size` bytes into an AclError."""
    try:
        if size > sys.maxsize:
            raise MemoryError
        yield
    except AclError:
        raise
    except MemoryError:
        raise OutOfMemoryError(f"the host cannot give {size:,} bytes") from None


def allocate_bytes(size: int, allocator: Allocator | None, least_alignment: int = 16) -> Array:
    """An allocator is asked for HOST_ALIGNMENT, and refused only if it falls short of `least_alignment`."""
    if allocator is None:
        alignment = max(HOST_ALIGNMENT, least_alignment)
        with host_memory(size):
            padded = np.empty(size + alignment, np.uint8)
        return padded[-address_of(padded) % alignment :][:size]
    with host_memory(size):
        address = integer("the allocator's address", allocator.allocate(size, HOST_ALIGNMENT) or 0)
    if address <= 0:
        raise OutOfMemoryError(f"the allocator could not give {size:,} bytes")
    owner = _Allocation(allocator, address)
    if address % least_alignment:
        raise InvalidArgumentError(
            f"the allocator gave {address:#x}, which is not aligned to {HOST_ALIGNMENT} bytes"
        )
    return bytes_at(address, size, owner)


def as_array(memory: Array, descriptor: TensorDescriptor, offset: int) -> Array:
    """The tensor whose element 0 is `offset` bytes into `memory`."""
    if 0 in descriptor.shape:
        return np.empty(descriptor.shape, descriptor.dtype.numpy)
    return np.ndarray(descriptor.shape, descriptor.dtype.numpy, memory, offset, descriptor.strides)
