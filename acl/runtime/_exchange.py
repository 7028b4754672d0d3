"""Tensors over memory that others own: host arrays and OpenCL buffers."""

from typing import Any

import numpy as np
import pyopencl as cl

from acl.core import (
    ArgumentTypeError,
    Array,
    ExchangeError,
    InvalidArgumentError,
    TensorDescriptor,
    byte_range,
    instance,
)
from acl.runtime import _dlpack
from acl.runtime._api import driver, host_address
from acl.runtime._engine import Engine
from acl.runtime._host import address_of, bytes_at
from acl.runtime._pool import Block, block_over
from acl.runtime._storage import Body, Storage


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
    host = bytes_at(address + low, high - low, owner, writable)
    if engine.shared_alignment and (address + low) % engine.shared_alignment == 0:
        storage = Storage(block_over(engine.context, host, engine.host_usage))
    else:
        storage = Storage(engine.pool.take(host.size), engine.pool, mirror=host)
        storage.exposed = True
    storage.read_only = not writable
    body.attach(storage, -low)


def import_buffer(engine: Engine, buffer: Any, descriptor: TensorDescriptor, offset: int) -> Body:
    instance("buffer", buffer, cl.MemoryObjectHolder)
    low, high = byte_range(descriptor)
    with driver("describe the buffer"):
        if buffer.context != engine.context:
            raise InvalidArgumentError("the buffer belongs to another OpenCL context; make it in ctx.cl_ctx")
        if buffer.type != cl.mem_object_type.BUFFER:
            raise InvalidArgumentError("an image cannot be imported; pass a buffer")
        if offset + low < 0 or offset + high > buffer.size:
            raise InvalidArgumentError(
                f"{descriptor} at offset {offset} needs bytes {offset + low} to {offset + high}, "
                f"and the buffer has {buffer.size}"
            )
        if offset % descriptor.dtype.itemsize:
            raise InvalidArgumentError(f"the offset {offset} is in bytes, so must suit {descriptor.dtype}")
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
    if storage.mirror is not None:
        raise ExchangeError(
            f"the tensor is mapped or imported, and {engine.info.name} has only a working copy of it; "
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
    block = Block(buffer)
    block.borrowed = True
    return block
