"""The extensions by which a driver makes a buffer of memory that it did not allocate, and never copies it."""

import ctypes
import os
import re
from contextlib import suppress
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any, Literal

import pyopencl as cl

from acl.core import Array, logger
from acl.runtime._api import code_name, driver, extension_function, failure, function
from acl.runtime._engine import Engine
from acl.runtime._host import address_of
from acl.runtime._sharing import fills_its_lines
from acl.runtime._stream import Stream

_ARM_TYPE, _ARM_HOST, _ARM_DMA_BUF = 0x40B2, 0x40B3, 0x40B4
_KHR_DMA_BUF = 0x2067


def arm_host_buffer(engine: Engine, host: Array, is_heap: bool) -> cl.Buffer | None:
    """The driver keeps the caches right by itself. It refuses to map, read, write or fill the result."""
    if "cl_arm_import_memory_host" not in engine.info.extensions or not fills_its_lines(host):
        return None
    if not is_heap and _may_be_a_devices(address_of(host)):  # Arm leaves the import of such pages undefined
        return None
    return _arm_buffer(engine, _ARM_HOST, c_void_p(address_of(host)), host)


def arm_dma_buffer(engine: Engine, fd: int, host: Array) -> cl.Buffer | None:
    """`host` is our map of the whole dma-buf. The file descriptor stays ours."""
    if "cl_arm_import_memory_dma_buf" not in engine.info.extensions:
        return None
    return _arm_buffer(engine, _ARM_DMA_BUF, byref(c_int(fd)), host)


def khr_dma_buffer(engine: Engine, fd: int, host: Array) -> cl.Buffer | None:
    """Kernels may use the result only while it is acquired; see `hand_over`."""
    if "cl_khr_external_memory_dma_buf" not in engine.info.extensions:
        return None
    create, given = function("clCreateBufferWithProperties", ctypes.CDLL), os.dup(fd)
    create.restype, properties = c_void_p, (c_uint64 * 3)(_KHR_DMA_BUF, given, 0)
    buffer = _made(create, engine, properties, _access(host), c_size_t(host.size), None)
    if buffer is None:  # on success, the driver owns the file descriptor
        os.close(given)
    return buffer


def hand_over(stream: Stream, buffer: cl.MemoryObjectHolder, step: Literal["Acquire", "Release"]) -> None:
    with driver(action := f"{step.lower()} a dma-buf"):
        name, buffers = f"clEnqueue{step}ExternalMemObjectsKHR", byref(c_void_p(buffer.int_ptr))
        enqueue = extension_function(stream.queue.device.platform.int_ptr, name, c_int)
        if code := enqueue(c_void_p(stream.queue.int_ptr), c_uint(1), buffers, c_uint(0), None, None):
            raise failure(action, code)


def _may_be_a_devices(address: int) -> bool:
    """Whether the address is in a map of a device's memory, such as a camera's buffer."""
    with suppress(OSError), open("/proc/self/maps", errors="replace") as maps:
        for line in maps:
            start, end = (int(each, 16) for each in line.partition(" ")[0].split("-"))
            if start <= address < end:
                return re.search(" /dev/(?!shm/|zero)|dma.?buf", line) is not None
    return True


def _arm_buffer(engine: Engine, kind: int, memory: Any, host: Array) -> cl.Buffer | None:
    create = extension_function(engine.device.platform.int_ptr, "clImportMemoryARM", c_void_p)
    properties = (ctypes.c_ssize_t * 3)(_ARM_TYPE, kind, 0)
    return _made(create, engine, _access(host), properties, memory, c_size_t(host.size))


def _access(host: Array) -> c_uint64:
    return c_uint64(cl.mem_flags.READ_WRITE if host.flags.writeable else cl.mem_flags.READ_ONLY)


def _made(create: Any, engine: Engine, *arguments: Any) -> cl.Buffer | None:
    """None if the driver refuses this memory, as it may for where or how that was allocated."""
    code = c_int()
    with driver("import memory"):
        if handle := create(c_void_p(engine.context.int_ptr), *arguments, byref(code)):
            buffer: cl.Buffer = cl.Buffer.from_int_ptr(handle, retain=False)  # type: ignore[assignment]
            return buffer
    logger.info("the driver would not import the memory: %s", code_name(code.value))
    return None
