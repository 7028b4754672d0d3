"""Moving a tensor's contents to and from the host, and mapping them."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from acl.core import (
    AclError,
    ArgumentTypeError,
    Array,
    DataType,
    InvalidArgumentError,
    TensorDescriptor,
    saturated,
)
from acl.runtime import _process
from acl.runtime._api import driver
from acl.runtime._engine import Engine
from acl.runtime._host import address_of, allocate_bytes, as_array, bytes_at, host_memory
from acl.runtime._pinned import pinned_bytes
from acl.runtime._runner import copier, require_distinct_elements
from acl.runtime._storage import Body, Storage

_LANDING_BYTES = 4096


def numbers(data: Any, dtype: DataType | None = None) -> Array:
    """Anything that NumPy can read as real numbers. As there, Python's integers must fit the `dtype`."""
    try:
        array = np.asarray(data)
    except AclError:
        raise
    except (TypeError, ValueError) as error:
        raise ArgumentTypeError(f"cannot read a {type(data).__name__} as an array: {error}") from None
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise ArgumentTypeError(f"a tensor holds real numbers, not {array.dtype}")
    if dtype is not None and not hasattr(data, "dtype") and array.size and array.dtype.kind in "iu":
        limits = np.iinfo(dtype.numpy) if dtype.numpy.kind in "iu" else None
        for extreme in (int(array.min()), int(array.max())):
            if limits is not None and not limits.min <= extreme <= limits.max:
                raise InvalidArgumentError(f"{extreme} does not fit in {dtype}")
    return array


def read(engine: Engine, body: Body) -> Array:
    """A dense copy, made after all the work that writes the tensor."""
    _process.refuse_after_fork()
    with host_memory(body.descriptor.nbytes):
        return _read(engine, body)


def _read(engine: Engine, body: Body) -> Array:
    descriptor, storage = body.descriptor, body.storage
    if (host := storage.host) is not None:
        storage.usage.await_writes()
        storage.verify()
        return as_array(host, descriptor, body.offset).copy()
    if body.end - body.start > 2 * descriptor.nbytes + (1 << 20):  # mostly gaps
        dense = engine.body(TensorDescriptor(descriptor.shape, descriptor.dtype))
        engine.service(copier).run(engine.stream, (body, dense))
        return _read(engine, dense)
    span = np.empty(body.end - body.start, np.uint8)
    storage.usage.await_writes()  # before the lock, which other threads need meanwhile
    storage.verify()
    with engine.lock:
        storage.download(engine.stream, span, body.start)
    return np.require(as_array(span, descriptor, body.offset - body.start), requirements="C")


class _Landings(list[Array]):
    """Spare pinned memory for small reads. A driver waits for a read into any other kind."""

    def __init__(self, engine: Engine) -> None:
        super().__init__()


def read_later(engine: Engine, body: Body) -> Callable[[], Array]:
    _process.refuse_after_fork()
    storage, size, landings = body.storage, body.end - body.start, engine.service(_Landings)
    if storage.mirror is not None or not size:
        return read(engine, body).copy
    with engine.lock:
        stream, is_small = storage.usage.writer or engine.stream, size <= _LANDING_BYTES
        span = landings.pop() if is_small and landings else pinned_bytes(engine, max(size, _LANDING_BYTES))
        reading, check = stream.begin_reading(), storage.check
        event: Any = storage.download(stream, span[:size], body.start, wait=False)
        stream.flush()
    layout, start = body.descriptor, body.offset - body.start

    @cache
    def arrived() -> Array:
        with driver("copy from the device"):
            event.wait()
        stream.end_reading(reading)
        array = as_array(span, layout, start).copy()
        landings.extend([span] * is_small)
        return array

    def result() -> Array:
        array = arrived()
        if check is not None:
            check.verify()
        return array

    return result


def write(engine: Engine, body: Body, array: Array) -> None:
    """Overwrite the tensor, after all the work that uses it. `array`, of any real type, is broadcast."""
    _process.refuse_after_fork()
    descriptor, storage = body.descriptor, body.storage
    if storage.read_only:
        raise InvalidArgumentError("the tensor is read-only")
    require_distinct_elements("the tensor", descriptor)
    storage.version += 1
    if storage.check is not None and storage.check.was_reported:
        storage.check = None
    with host_memory(array.nbytes):
        array = np.broadcast_to(saturated(array, descriptor.dtype.numpy), descriptor.shape)
    if (host := storage.host) is not None:
        storage.usage.await_all()
        np.copyto(as_array(host, descriptor, body.offset), array, casting="unsafe")
    elif descriptor.is_dense:
        with host_memory(descriptor.nbytes):
            data = np.ascontiguousarray(array, descriptor.dtype.numpy).reshape(-1).view(np.uint8)
        storage.usage.await_all()  # before the lock, which other threads need meanwhile
        with engine.lock:
            storage.upload(engine.stream, data, body.start)
    else:
        dense = engine.body(TensorDescriptor(descriptor.shape, descriptor.dtype))
        write(engine, dense, array)
        engine.service(copier).run(engine.stream, (dense, body))


def host_view(body: Body) -> Array:
    """The tensor in host memory. The view holds the storage, so never dangles or sees the block reused."""
    storage, host = body.storage, body.storage.host
    assert host is not None
    memory = bytes_at(address_of(host), host.size, (storage, host), writable=not storage.read_only)
    return as_array(memory, body.descriptor, body.offset)


def begin_map(engine: Engine, storage: Storage) -> None:
    _process.refuse_after_fork()
    storage.usage.await_all()
    storage.verify()
    with engine.lock:
        if storage.host is None:
            mirror = allocate_bytes(storage.block.size, engine.settings.allocator)
            storage.download(engine.stream, mirror, 0)
            storage.mirror = mirror
        storage.maps += 1
        storage.version += 1


def end_map(engine: Engine, storage: Storage) -> None:
    _process.refuse_after_fork()
    with engine.lock:
        storage.maps -= 1
        storage.version += 1
        if not storage.maps and storage.mirror is not None and not storage.mirrors_import:
            mirror, storage.mirror = storage.mirror, None
            if not storage.read_only:
                storage.upload(engine.stream, mirror, 0)
