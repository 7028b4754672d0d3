"""Tensors over memory that others own: host arrays and OpenCL buffers."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyopencl as cl

from acl.core import (
    ArgumentTypeError,
    Array,
    DeviceError,
    ExchangeError,
    InvalidArgumentError,
    OutOfMemoryError,
    TensorDescriptor,
    byte_range,
    instance,
    logger,
)
from acl.runtime import _dlpack
from acl.runtime._api import driver, host_address
from acl.runtime._engine import Engine
from acl.runtime._external import arm_host_buffer
from acl.runtime._host import address_of, bytes_at
from acl.runtime._pool import Block, block_over
from acl.runtime._storage import Body, Storage
from acl.runtime._window import Mapping, Mirror, Window


def shared_array(source: Any) -> Array:
    """A NumPy array over the memory of an array, a DLPack producer or a Python buffer."""
    try:
        if isinstance(source, np.ndarray):
            if source.dtype.hasobject:
                raise TypeError("it holds Python objects")
            return source
        return _dlpack.consume(source) if hasattr(source, "__dlpack__") else np.asarray(memoryview(source))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ArgumentTypeError(
            f"cannot share the memory of a {type(source).__name__} ({error}); ctx.tensor() makes a copy"
        ) from None


def import_array(engine: Engine, source: Any) -> Body:
    array = shared_array(source)
    if not array.dtype.isnative:
        raise InvalidArgumentError("cannot share a byte-swapped array; ctx.tensor() makes a copy")
    body = Body(TensorDescriptor(array.shape, array.dtype, array.strides))
    attach_host(engine, body, address_of(array), array, array.flags.writeable)
    return body


def attach_host(engine: Engine, body: Body, address: int, owner: object, writable: bool = True) -> None:
    """Put a body on host memory, with element 0 at `address`."""
    descriptor = body.descriptor
    low, high = byte_range(descriptor)
    if low == high:
        body.attach(engine.storage(0), 0)
        return
    if address % descriptor.dtype.itemsize:
        raise InvalidArgumentError(
            f"cannot share memory at {address:#x}: {descriptor.dtype} must be aligned to "
            f"{descriptor.dtype.itemsize} bytes; ctx.tensor() makes an aligned copy"
        )
    engine.pool.check(high - low)
    storage = host_storage(engine, bytes_at(address + low, high - low, owner, writable), _is_heap(owner))
    storage.read_only = not writable
    body.attach(storage, -low)


def host_storage(engine: Engine, host: Array, is_heap: bool = False) -> Storage:
    """Kernels work in the memory itself if the device allows that, and otherwise in a copy."""
    sharing = engine.sharing
    if engine.shared_alignment and sharing.takes(host):
        return Storage(block_over(engine.context, host, engine.host_usage))
    if (buffer := arm_host_buffer(engine, host, is_heap)) is not None:
        block = Block(buffer, usage=engine.host_usage, pages=host)
        return Storage(block, window=Window.over(block, host))
    # A driver may keep a copy of pages that it cannot pin, and then a map writes to them.
    if sharing.takes(host) and (host.flags.writeable or is_heap):
        with suppress(DeviceError, OutOfMemoryError):
            block = block_over(engine.context, host, engine.host_usage, by_maps=True)
            return Storage(block, window=Mapping.of_import(block, host, engine.map_stream))
    if sharing.needs_maps:
        logger.info(
            "%s cannot share the %d bytes at %#x, so each run copies what it uses",
            *(engine.info.name, host.size, address_of(host)),
        )
    block = engine.pool.take(host.size)
    return Storage(block, engine.pool, Mirror.over(block, host))


def _is_heap(owner: object) -> bool:
    """Whether its pages can be written, even if the array is read-only."""
    while isinstance(owner, np.ndarray | memoryview):
        if isinstance(owner, np.ndarray) and owner.flags.owndata:
            return True
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, bytes | bytearray)


def require_inside(descriptor: TensorDescriptor, offset: int, size: int, what: str) -> None:
    low, high = byte_range(descriptor)
    if offset + low < 0 or offset + high > size:
        raise InvalidArgumentError(
            f"{descriptor} at offset {offset} needs bytes {offset + low} to {offset + high}, "
            f"and {what} has {size}"
        )
    if offset % descriptor.dtype.itemsize:
        raise InvalidArgumentError(f"the offset {offset} is in bytes, so must suit {descriptor.dtype}")


def import_buffer(engine: Engine, buffer: Any, descriptor: TensorDescriptor, offset: int) -> Body:
    instance("buffer", buffer, cl.MemoryObjectHolder)
    with driver("describe the buffer"):
        if buffer.context != engine.context:
            raise InvalidArgumentError("the buffer belongs to another OpenCL context; make it in ctx.cl_ctx")
        if buffer.type != cl.mem_object_type.BUFFER:
            raise InvalidArgumentError("an image cannot be imported; pass a buffer")
        require_inside(descriptor, offset, buffer.size, "the buffer")
        read_only = bool(buffer.flags & cl.mem_flags.READ_ONLY)
        # Working on the parent of a sub-buffer lets overlaps between sub-buffers be seen.
        if (parent := buffer.associated_memobject) is not None and not read_only:
            buffer, offset = parent, offset + buffer.offset
        with engine.lock:
            storage = engine.imported_buffers.get(buffer.int_ptr)
            if storage is None:
                storage = engine.imported_buffers[buffer.int_ptr] = Storage(_adopt(engine, buffer))
                storage.read_only = read_only
    return Body(descriptor, storage, offset)


def export_buffer(engine: Engine, storage: Storage) -> cl.Buffer:
    """The storage's buffer, with all our work on it done. It never goes back to the pool."""
    if storage.window is not None and storage.window.hides_buffer:
        raise ExchangeError(
            f"the tensor is mapped or imported, so {engine.info.name} has it only during a run, "
            "or has only a working copy of it; "
            "unmap it, or use a copy()"
        )
    storage.usage.await_all()
    storage.verify()
    storage.exposed = True
    engine.imported_buffers[storage.block.buffer.int_ptr] = storage
    buffer: cl.Buffer = storage.block.buffer  # type: ignore[assignment]
    return buffer


def _adopt(engine: Engine, buffer: cl.MemoryObjectHolder) -> Block:
    # A pyopencl pool would reuse the buffer once its wrapper died, so the block holds the wrapper itself.
    address = host_address(buffer)
    if address and engine.shared_alignment and address % engine.shared_alignment == 0:
        return Block(buffer, bytes_at(address, buffer.size, buffer), engine.host_usage)
    return Block(buffer, borrowed=True)
