"""Driver errors, and the few OpenCL calls that are made directly.

pyopencl generates Python code for each new kernel and an event for each launch. Both cost more than a
small kernel takes to run, so plans call the driver through ctypes.
"""

import ctypes
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from functools import cache, partial
from typing import Any

import pyopencl as cl

from acl.core import AclError, DeviceError, OutOfMemoryError
from acl.runtime import _process

_OUT_OF_MEMORY = (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY)


def code_name(code: int) -> str:
    return next((name for name, value in vars(cl.status_code).items() if value == code), f"error {code}")


def failure(action: str, code: int) -> AclError:
    kind = OutOfMemoryError if code in _OUT_OF_MEMORY else DeviceError
    return kind(f"the driver could not {action}: {code_name(code)}")


class driver(_process.DriverCall):
    """A block that calls the driver, whose failure to do `action` becomes an AclError."""

    def __init__(self, action: str) -> None:
        self._action = action

    def _failed(self, error: BaseException) -> None:
        if isinstance(error, cl.Error):
            raise failure(self._action, error.code) from error


@cache
def function(name: str, library: type[ctypes.CDLL] = ctypes.PyDLL) -> Any:
    """The function that pyopencl itself is bound to: the process's if it has one, else its own loader's.

    PyDLL keeps the GIL. Most calls end sooner than that could be handed on, and exit cannot overtake them.
    """
    with suppress(AttributeError):
        return library(None)[name]
    return library(cl._cl.__file__)[name]


@cache
def extension_function(platform: int, name: str, result: Any) -> Any:
    """A function of an extension that the platform lists. It gives up the GIL."""
    find = function("clGetExtensionFunctionAddressForPlatform")
    find.restype = c_void_p
    if not (address := find(c_void_p(platform), name.encode())):
        raise DeviceError(f"the driver lists the extension of {name}, but lacks that function")
    call = ctypes.CFUNCTYPE(result)(address)
    call.argtypes = None  # type: ignore[assignment]
    return call


def enqueue_map(
    queue: cl.CommandQueue, buffer: cl.MemoryObjectHolder, host: int, start: int, size: int, writable: bool
) -> None:
    """Map part of a buffer that was made over the address `host`. It does not wait."""
    enqueue, code = function("clEnqueueMapBuffer", ctypes.CDLL), c_int()
    enqueue.restype, handles = c_void_p, (c_void_p(queue.int_ptr), c_void_p(buffer.int_ptr))
    access = c_uint64(cl.map_flags.READ | cl.map_flags.WRITE * writable)
    with _process.DriverCall():
        address = enqueue(*handles, 0, access, c_size_t(start), c_size_t(size), 0, None, None, byref(code))
    if code.value:
        raise failure(f"map {size:,} bytes", code.value)
    if address != host + start:
        raise DeviceError("the driver mapped a buffer away from the memory that it was made over")


def enqueue_unmap(queue: cl.CommandQueue, buffer: cl.MemoryObjectHolder, address: int) -> None:
    enqueue = function("clEnqueueUnmapMemObject", ctypes.CDLL)
    with _process.DriverCall():
        code = enqueue(c_void_p(queue.int_ptr), c_void_p(buffer.int_ptr), c_void_p(address), 0, None, None)
    if code:
        raise failure("unmap a buffer", code)


def host_address(buffer: cl.MemoryObjectHolder) -> int:
    """The host memory that a buffer was made over, or 0."""
    address = c_void_p()
    size = c_size_t(ctypes.sizeof(address))
    function("clGetMemObjectInfo")(c_void_p(buffer.int_ptr), cl.mem_info.HOST_PTR, size, byref(address), None)
    return address.value or 0


class DriverKernel:
    """A kernel object with its arguments. It is not safe in two threads."""

    _handle, _first_field = None, sys.maxsize

    def __init__(self, program: cl.Program, name: str) -> None:
        self.name, self.items = name, c_size_t()
        create, code = function("clCreateKernel"), c_int()
        create.restype = c_void_p
        handle = create(c_void_p(program.int_ptr), name.encode(), byref(code))
        if code.value:
            raise failure(f"create the kernel {name}", code.value)
        self._handle = _pointer(handle)
        self._set = partial(function("clSetKernelArg"), self._handle)

    def __del__(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._handle is not None and not finalizing() and not _process.forked:
            function("clReleaseKernel")(self._handle)

    def set(self, index: int, value: bytes) -> None:
        if index < self._first_field:
            code = self._set(index, _SIZES[len(value)], value)
        else:
            start = self._offsets[index - self._first_field]
            self._fields[start : start + len(value)] = value  # type: ignore[call-overload]
            code = self._set_fields()
        if code:
            raise failure(f"set argument {index} of the kernel {self.name}", code)

    def join(self, first: int, offsets: Sequence[int]) -> None:
        """Make the argument `first` a struct, whose fields `set` knows by the numbers after that.

        `offsets` has the place of each, and then the size of the whole.
        """
        self._first_field, self._offsets = first + 1, offsets
        self._fields = ctypes.create_string_buffer(offsets[-1])
        self._set_fields = partial(self._set, first, _pointer(offsets[-1]), self._fields)

    def setter(self, index: int) -> Callable[[bytes], int]:
        """A call that sets an argument of 8 bytes and returns the driver's code. Keep the kernel alive."""
        return partial(self._set, index, _SIZES[8])

    def work_group_limit(self, device: cl.Device) -> int:
        limit = c_size_t()
        query = function("clGetKernelWorkGroupInfo")
        what = cl.kernel_work_group_info.WORK_GROUP_SIZE
        if code := query(self._handle, c_void_p(device.int_ptr), what, c_size_t(8), byref(limit), None):
            raise failure(f"describe the kernel {self.name}", code)
        return limit.value

    def launcher(self, queue: cl.CommandQueue, size: int) -> Callable[[], int]:
        """A call that enqueues `items` and returns the driver's code. Keep the kernel and queue alive."""
        ranges = byref(self.items), byref(c_size_t(size))
        enqueue = function("clEnqueueNDRangeKernel", ctypes.CDLL)  # a full queue makes it wait
        return partial(enqueue, _pointer(queue.int_ptr), self._handle, 1, None, *ranges, 0, None, None)


def _pointer(value: int) -> Any:
    """A pointer-sized argument in the form that ctypes passes on without converting it again."""
    return c_void_p.from_param(value)


_SIZES = {size: _pointer(size) for size in (1, 2, 4, 8, 16)}
