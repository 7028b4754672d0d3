"""Moving a tensor's contents to and from the host, and mapping them."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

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
from acl.runtime._regions import Region
from acl.runtime._runner import copier, require_distinct_elements
from acl.runtime._storage import Body, Storage
from acl.runtime._window import Mapping, Mirror, Window

T = TypeVar("T")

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
    if storage.window is not None or storage.block.host is not None:
        storage.usage.await_writes()
        storage.verify()
        return _on_host(engine, body, np.ndarray.copy, changes=False)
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
    if storage.window is not None or not size:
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
    if storage.window is not None or storage.block.host is not None:
        storage.usage.await_all()
        _on_host(engine, body, lambda view: np.copyto(view, array, casting="unsafe"), changes=True)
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


def _lasting_host(storage: Storage) -> Array | None:
    """The contents, if the host sees them with no map. An import's block may be only a working copy."""
    window = storage.window
    return window.host if window is not None and window.is_lasting else storage.block.host


def _on_host(engine: Engine, body: Body, action: Callable[[Array], T], changes: bool) -> T:
    """Call `action` with the tensor in host memory. Wait for the work on it first."""
    storage = body.storage
    if (host := _lasting_host(storage)) is not None:
        return action(as_array(host, body.descriptor, body.offset))
    region = Region.of(body.descriptor, body.offset)
    with engine.lock:
        window = _open(engine, storage, region)
        try:
            return action(as_array(window.host, body.descriptor, body.offset))
        finally:
            _close(engine, storage, region, changes)


def _open(engine: Engine, storage: Storage, region: Region) -> Window:
    window = storage.window or _new_window(engine, storage)
    window.open(engine.stream, region)
    storage.window = window
    return window


def _new_window(engine: Engine, storage: Storage) -> Window:
    block = storage.block
    if block.host is not None:
        return Window(block, block.host)
    if block.pages is not None:
        return Mapping(block, block.pages, engine.map_stream, not storage.read_only)
    # The system gives pages only to the part of it that is used.
    return Mirror(block, allocate_bytes(block.size, engine.settings.allocator))


def _close(engine: Engine, storage: Storage, region: Region, changed: bool) -> None:
    if (window := storage.window) is not None:
        try:
            window.close(engine.stream, region, changed)
        finally:
            if window.is_idle:
                storage.window = None


def _view(body: Body, host: Array) -> Array:
    """It holds the storage, so never dangles or sees the block reused."""
    storage = body.storage
    memory = bytes_at(address_of(host), host.size, (storage, host), writable=not storage.read_only)
    return as_array(memory, body.descriptor, body.offset)


def begin_map(engine: Engine, body: Body, region: Region) -> Array:
    _process.refuse_after_fork()
    storage = body.storage
    storage.usage.await_all()
    storage.verify()
    with engine.lock:
        window = _open(engine, storage, region)
        storage.maps += 1
        storage.version += 1
    return _view(body, window.host)


def end_map(engine: Engine, storage: Storage, region: Region) -> None:
    _process.refuse_after_fork()
    with engine.lock:
        storage.maps -= 1
        storage.version += 1
        _close(engine, storage, region, not storage.read_only)


def is_host_visible(storage: Storage) -> bool:
    """Whether `lasting_view` can give it."""
    block, window = storage.block, storage.window
    if window is not None and (window.is_lasting or not window.can_last):
        return window.is_lasting
    return block.host is not None or block.pages is not None


def lasting_view(engine: Engine, body: Body) -> Array:
    """The tensor in host memory, for good. From now on it is like an import."""
    storage = body.storage
    storage.usage.await_all()
    storage.verify()
    storage.exposed = True
    if (host := _lasting_host(storage)) is not None:
        return _view(body, host)
    with engine.lock:
        window = storage.window
        if window is None or not window.is_lasting:
            window = _open(engine, storage, Region(0, storage.block.size))
            window.is_lasting = True
    return _view(body, window.host)
