"""ClContext and CpuContext."""

from typing import Any
from weakref import ref

import numpy as np
import pyopencl as cl

import mlgo
from acl.core import (
    ArgumentTypeError,
    Arithmetic,
    DataTypeLike,
    DeviceInfo,
    ExecutionMode,
    InvalidArgumentError,
    Target,
    TensorDescriptor,
    TuningMode,
    byte_range,
    data_type,
    instance,
    integer,
    member,
    require_plain,
)
from acl.runtime import _exchange, _transfer
from acl.runtime._compile import CompileContext
from acl.runtime._engine import Engine
from acl.runtime._owner import EngineOwner
from acl.runtime._queue import ClQueue, adopt_queue
from acl.runtime._storage import Body
from acl.runtime._stream import Stream
from acl.runtime._tensor import ClTensor


class Context(EngineOwner):
    """What both kinds of context do. `acl.create_context` makes them."""

    def __init__(self, engine: Engine, arithmetic: Arithmetic) -> None:
        super().__init__(engine, arithmetic)
        self._default_queue: ref[ClQueue] | None = None
        self._settings, self._info = engine.settings, engine.info

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._info.name!r}{', closed' * self.closed})"

    @property
    def target(self) -> Target:
        return self._settings.target

    @property
    def device(self) -> DeviceInfo:
        return self._info

    @property
    def ip_target(self) -> str:
        """The name under which heuristics files are searched."""
        return self._settings.ip_target or self._info.ip_target

    @property
    def mlgo(self) -> mlgo.Heuristics:
        """The trees of `kernel_config_file` or `heuristics`. There are none if neither was given, or bad."""
        return self._settings.heuristics

    @property
    def mode(self) -> ExecutionMode:
        return self._settings.mode

    @property
    def compile_context(self) -> CompileContext:
        return self._engine.compiler

    @property
    def default_queue(self) -> ClQueue:
        """The queue that serves when none is named. It does not count in `refcount`."""
        queue = None if self._default_queue is None else self._default_queue()
        if queue is None or queue.closed:
            queue = ClQueue(self, None)
            self._default_queue = ref(queue)  # weakly, or the two could only be freed by the cycle collector
        return queue

    @property
    def memory_used(self) -> int:
        """Bytes held by tensors, packed weights and scratch."""
        return self._engine.pool.used_bytes

    @property
    def memory_pooled(self) -> int:
        """Bytes that were freed, and are kept for reuse."""
        return self._engine.pool.idle_bytes

    def trim(self) -> None:
        """Give back pooled memory, and the scratch of the operators behind `acl.gemm` and `@`."""
        self._engine.trim()

    def create_queue(
        self, *, tuning: TuningMode | str | int = TuningMode.NONE, cl_queue: cl.CommandQueue | None = None
    ) -> ClQueue:
        """A new queue, or one that sends its work to an in-order pyopencl queue of yours.

        With `tuning`, a product that has only its built-in config is tuned when it first runs here.
        """
        engine, mode = self._open_engine(), member("tuning", tuning, TuningMode)
        stream = engine.new_stream() if cl_queue is None else adopt_queue(engine, cl_queue)
        stream.tuning = mode
        return ClQueue(self, stream)

    def create_tensor(
        self, descriptor: TensorDescriptor, allocate: bool = True, *, offset: int = 0
    ) -> ClTensor:
        """A tensor with undefined contents. Its element 0 lies at least `offset` bytes into its memory."""
        self._open_engine()
        instance("descriptor", descriptor, TensorDescriptor, "acl.TensorDescriptor(shape, dtype) makes one")
        require_plain(descriptor)
        itemsize, offset = descriptor.dtype.itemsize, integer("offset", offset)
        if offset < 0 or offset % itemsize:
            raise InvalidArgumentError(
                f"the offset {offset} must be a multiple of {itemsize} bytes, from 0 up"
            )
        tensor = ClTensor(self, Body(descriptor, None, max(offset, -byte_range(descriptor)[0])))
        tensor._declared_offset = offset
        if allocate:
            try:
                tensor.allocate()
            except BaseException:
                tensor.close()
                raise
        return tensor

    def tensor(self, array: Any, dtype: DataTypeLike | None = None) -> ClTensor:
        """A dense copy of an array. float64 is refused unless `dtype` says what to make of it."""
        engine, array = (
            self._open_engine(),
            _transfer.numbers(array, None if dtype is None else data_type(dtype)),
        )
        if dtype is None and array.dtype.kind == "f" and array.dtype.itemsize > 4:
            raise ArgumentTypeError(
                f"{array.dtype.name} is not supported; pass dtype='float32' to convert it"
            )
        body = engine.body(TensorDescriptor(array.shape, array.dtype if dtype is None else dtype))
        _transfer.write(engine, body, array)
        return ClTensor(self, body)

    def import_array(self, array: Any) -> ClTensor:
        """A tensor over the memory of a NumPy array, a DLPack producer or a pyopencl array."""
        engine = self._open_engine()
        if isinstance(array, ClTensor):
            array._require_owner("the tensor", self)
            return array[...]
        if isinstance(array, np.ndarray) or not hasattr(array, "base_data"):
            return ClTensor(self, _exchange.import_array(engine, array))
        descriptor = TensorDescriptor(array.shape, array.dtype, array.strides)
        if array.base_data is None:  # pyopencl gives an empty array no buffer
            return self.create_tensor(descriptor)
        body = _exchange.import_buffer(engine, array.base_data, descriptor, int(array.offset))
        array.finish()
        if array.queue is not None:
            Stream(array.queue).finish()
        return ClTensor(self, body)

    def import_buffer(
        self, buffer: cl.MemoryObjectHolder, descriptor: TensorDescriptor, offset: int = 0
    ) -> ClTensor:
        """A tensor over a pyopencl buffer, with element 0 `offset` bytes in. Finish your work on it first."""
        require_plain(instance("descriptor", descriptor, TensorDescriptor))
        engine = self._open_engine()
        return ClTensor(self, _exchange.import_buffer(engine, buffer, descriptor, integer("offset", offset)))

    def import_dma_buf(self, fd: int, descriptor: TensorDescriptor, offset: int = 0) -> ClTensor:
        """A tensor over a dma-buf or a memfd, with element 0 `offset` bytes in. `fd` stays yours to close."""
        from acl.runtime._dma_buf import import_dma_buf  # which needs a Unix

        require_plain(instance("descriptor", descriptor, TensorDescriptor))
        engine = self._open_engine()
        body = import_dma_buf(engine, integer("fd", fd), descriptor, integer("offset", offset))
        return ClTensor(self, body)


class CpuContext(Context):
    """Runs on the CPU's OpenCL device, over host memory. Each run waits for its result."""


class ClContext(Context):
    """Runs on an OpenCL device. Runs only enqueue."""

    @property
    def cl_ctx(self) -> cl.Context:
        return self._engine.context

    @property
    def cl_dev(self) -> cl.Device:
        return self._engine.device

    def set_cl_ctx(self, context: cl.Context) -> bool:
        """Move to the first device of an OpenCL context. Returns False, and stays, unless `refcount` is 0."""
        old = self._open_engine()
        instance("context", context, cl.Context, "pass a pyopencl context")
        if self.refcount:
            return False
        engine = Engine(context, self._settings)
        engine.compiler.kernel_path = old.compiler.kernel_path
        self._resources, self._info = engine, engine.info
        old.close()
        return True
