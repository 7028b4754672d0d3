"""The resources behind a context."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import pyopencl as cl

import mlgo
from acl.core import (
    AclError,
    Allocator,
    DataType,
    ExecutionMode,
    ShapeObserver,
    Target,
    TensorDescriptor,
    Tuner,
    byte_range,
    with_fast_math,
)
from acl.runtime import _process
from acl.runtime._api import driver
from acl.runtime._compile import CompileContext, PathLike
from acl.runtime._pool import Pool
from acl.runtime._probe import probe
from acl.runtime._sharing import Sharing
from acl.runtime._storage import Body, Storage
from acl.runtime._stream import Stream, Usage

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The checked options of `create_context`."""

    target: Target = Target.GPU_OCL
    heuristics: mlgo.Heuristics = mlgo.Heuristics()  # noqa: RUF009 (frozen)
    heuristics_file: str = ""
    ip_target: str | None = None
    mode: ExecutionMode = ExecutionMode.FAST_RERUN
    fast_math: bool = False
    max_compute_units: int | None = None
    allocator: Allocator | None = None
    cache_dir: PathLike | None = None
    tuner: Tuner | None = None
    shape_observers: tuple[ShapeObserver, ...] = ()


class Engine:
    """One OpenCL context on a device that has passed its probe.

    Nothing in here refers to the acl context, so dropping that closes it at once.
    """

    def __init__(self, context: cl.Context, settings: Settings, device: cl.Device | None = None) -> None:
        self.context = context
        self.settings = settings
        self.compiler = CompileContext(context, cache_dir=settings.cache_dir)
        self.compiler._owned = True
        # A context made of a sub-device may list its parent; only a queue on the former is limited.
        self.device = device or self.compiler.device
        info = with_fast_math(self.compiler._info, settings.fast_math)
        self.info = replace(
            info, compute_units=min(info.compute_units, settings.max_compute_units or 1 << 30)
        )
        self.ip_target = settings.ip_target or info.ip_target
        self.blocking = settings.target is Target.CPU
        self.stream = self.new_stream()
        self.sharing = probe(self.compiler, self.stream) or Sharing()
        # At which kernels work in host memory with no maps, as a CPU's do; or 0.
        self.shared_alignment = 0 if self.sharing.needs_maps else self.sharing.alignment
        self.map_stream = self.new_stream() if self.sharing.needs_maps else self.stream
        self.pool = Pool(context, info, self.sharing, settings.allocator)
        # Held while arguments are bound and work is enqueued; never while compiling.
        self.lock = threading.RLock()
        # Two imports may be the same memory, so all share one record of use.
        self.host_usage = Usage()
        self.imported_buffers: WeakValueDictionary[int, Storage] = WeakValueDictionary()
        self.shape_observers = list(settings.shape_observers)
        self.unsaved_tuning: dict[str, Any] = {}  # where the cache folder cannot be written
        self.unbuildable: dict[object, AclError] = {}  # by `Launch.program`
        self.trials: dict[tuple[str, DataType], str | None] = {}  # why a family failed its trial in a type
        self._services: dict[Callable[[Engine], Any], Any] = {}
        _process.engines.add(self)

    def new_stream(self) -> Stream:
        with driver("create a queue"):
            return Stream(cl.CommandQueue(self.context, self.device))

    def storage(self, size: int) -> Storage:
        return Storage(self.pool.take(size), self.pool)

    def body(self, descriptor: TensorDescriptor) -> Body:
        low, high = byte_range(descriptor)
        return Body(descriptor, self.storage(high - low), -low)

    def service(self, kind: Callable[["Engine"], T]) -> T:
        """The one `kind(engine)`: a cache that a higher layer keeps for as long as the context."""
        service: T | None = self._services.get(kind)
        return self._services.setdefault(kind, kind(self)) if service is None else service

    def trim(self) -> None:
        self._services = {}
        self.pool.trim()

    def close(self) -> None:
        with suppress(AclError):
            self.stream.finish()
        self._services = {}
        self.pool.close()
