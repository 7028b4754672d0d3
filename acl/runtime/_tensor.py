"""ClTensor."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyopencl as cl

from acl.core import (
    ArgumentTypeError,
    Array,
    DataTypeLike,
    Dim,
    ExchangeError,
    InvalidArgumentError,
    InvalidStateError,
    ITensor,
    TensorDescriptor,
    TensorSyntax,
    byte_range,
    has_tensor,
    integers,
    mapped,
    refuse_in_trace,
    tracing,
    views,
)
from acl.runtime import _dlpack, _exchange, _transfer
from acl.runtime._host import address_of
from acl.runtime._owner import EngineOwner
from acl.runtime._regions import Region
from acl.runtime._runner import copier
from acl.runtime._storage import Body

if TYPE_CHECKING:
    import pyopencl.array


class ClTensor(TensorSyntax, ITensor):
    """An array on a context's device. Contexts make these; indexing and `T` give views of the same memory."""

    _context: Any  # an `acl.Context`, until the tensor is closed
    _maps: tuple[Region, ...] = ()
    _declared_offset = 0  # as given to create_tensor

    def __init__(self, context: EngineOwner, body: Body) -> None:
        self._descriptor = body.descriptor
        self._body = body
        self._engine = context._engine
        super().__init__(context)

    def __repr__(self) -> str:
        return f"ClTensor({self.shape}, {self.dtype.value!r}{', closed' * self.closed})"

    @property
    def context(self) -> Any:
        """The `acl.Context` that made it."""
        return super().context

    @property
    def offset(self) -> int:
        """Bytes from the start of the memory to element 0."""
        return self._contents().offset

    @property
    def is_allocated(self) -> bool:
        return self._contents().place is not None

    def allocate(self) -> None:
        """Give memory to a tensor that was made without any."""
        body = self._contents()
        if body.place is None:
            body.attach(self._engine.storage(body.offset + byte_range(body.descriptor)[1]), body.offset)

    def import_memory(self, memory: Any) -> None:
        """Move the tensor, in every pack too, onto host memory: a contiguous array or buffer, or an address.

        The caller keeps the memory at an address valid until the tensor and its packs are closed.
        """
        refuse_in_trace("moving a tensor to other memory")
        body = self._contents()
        if self._maps:
            raise InvalidStateError("the tensor is mapped; unmap it before importing memory")
        if body.place is not None and body.storage.is_constant:
            raise InvalidStateError("the tensor is constant, so cannot move to other memory")
        start = max(self._declared_offset, -byte_range(body.descriptor)[0])
        if isinstance(memory, int | np.integer):
            if isinstance(memory, bool) or not 0 < memory < 1 << 63:
                raise InvalidArgumentError(f"{memory} is not an address")
            _exchange.attach_host(self._engine, body, int(memory) + start, None)
            return
        array, needed = _exchange.shared_array(memory), start + byte_range(body.descriptor)[1]
        if not array.flags.c_contiguous or array.nbytes < needed:
            given = (
                f"{array.nbytes:,}" if array.flags.c_contiguous else "memory with gaps or in another order"
            )
            raise InvalidArgumentError(f"{body.descriptor} needs {needed:,} contiguous bytes, not {given}")
        _exchange.attach_host(self._engine, body, address_of(array) + start, array, array.flags.writeable)

    # Views

    @property
    def T(self) -> "ClTensor":
        """The axes reversed, as in NumPy."""
        return self.transpose()

    @property
    def mT(self) -> "ClTensor":
        """Each matrix of a batch transposed."""
        if self.ndim < 2:
            raise InvalidArgumentError(f"mT needs two dimensions or more, and the shape is {self.shape}")
        return self.transpose(*range(self.ndim - 2), -1, -2)

    def transpose(self, *axes: int | Sequence[int]) -> "ClTensor":
        if (trace := tracing.get()) is not None:
            return trace.capture(self).transpose(*axes)  # type: ignore[no-any-return]
        order = _spread("axes", axes) if axes else range(self.ndim)[::-1]
        return self._view(views.permute(self._descriptor, order))

    def reshape(self, *shape: int | Sequence[int]) -> "ClTensor":
        """A view in another shape. Where NumPy would copy, this is an error."""
        if (trace := tracing.get()) is not None:
            return trace.capture(self).reshape(*shape)  # type: ignore[no-any-return]
        return self._view(views.reshape(self._descriptor, _spread("shape", shape)))

    def broadcast_to(self, shape: int | Sequence[int]) -> "ClTensor":
        if (trace := tracing.get()) is not None:
            return trace.capture(self).broadcast_to(shape)  # type: ignore[no-any-return]
        return self._view(views.broadcast(self._descriptor, integers("shape", shape)))

    def __getitem__(self, key: Any) -> "ClTensor":
        if (trace := tracing.get()) is not None:
            return trace.capture(self)[key]  # type: ignore[no-any-return]
        if has_tensor(key):
            return self._apply("index", self, key)
        return self._view(*views.index(self._descriptor, key))

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentTypeError("a tensor of no dimensions has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["ClTensor"]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> bool:
        raise ArgumentTypeError("a tensor has no truth value; test what numpy() returns")

    # Copies

    def numpy(self) -> Array:
        """A new dense array, read after all the work that writes this tensor."""
        if (trace := tracing.get()) is not None:
            trace.note_host_read(self._memory())
        return _transfer.read(self._engine, self._memory())

    def numpy_later(self) -> Callable[[], Array]:
        """Queue the copy that `numpy` makes. The result waits for it and gives it, but not for later work."""
        if tracing.get() is not None:
            refuse_in_trace("numpy_later")
        return _transfer.read_later(self._engine, self._memory())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InvalidArgumentError("reading a tensor makes a copy; map() gives a view")
        return np.asarray(self.numpy(), dtype)

    def copy(self) -> "ClTensor":
        """A dense copy."""
        return self.astype(self.dtype)

    def astype(self, dtype: DataTypeLike) -> "ClTensor":
        """A dense copy in another type. Floats saturate as integers, and NaN becomes 0."""
        if tracing.get() is not None:  # a copy made now would go stale
            return self._apply("cast", self, dtype)
        source, engine = self._memory(), self.context._open_engine()
        result = engine.body(TensorDescriptor(self.shape, dtype))
        engine.service(copier).run(engine.stream, (source, result))
        return ClTensor(self.context, result)

    def __setitem__(self, key: Any, value: Any) -> None:
        """Overwrite elements from a tensor, an array or a number, with broadcasting and casting."""
        body, engine = self._memory(), self._engine
        trace = tracing.get()
        if trace is not None and (
            isinstance(value, TensorSyntax | Dim) or has_tensor(key) or not trace.is_private(body)
        ):
            trace.capture(self)[key] = value
            return
        if has_tensor(key):
            self.context._arithmetic.scatter(self, *mapped((key, self._operand(value)), self._apart))
            return
        descriptor, moved = views.index(self._descriptor, key)
        target = Body(descriptor, body.storage, body.offset + moved)
        if isinstance(value, ClTensor):
            value._require_owner("the value", self.context)
            source = value._memory()
            source = Body(_fitted(source.descriptor, descriptor.shape), source.storage, source.offset)
            if source.place != target.place:  # as it is after t[key] += 1
                engine.service(copier).run(engine.stream, (source, target))
            return
        array = _transfer.numbers(value, self.dtype)
        _fitted(TensorDescriptor(array.shape, self.dtype), descriptor.shape)
        _transfer.write(engine, target, array[(0,) * (array.ndim - descriptor.ndim)])

    # Sharing

    def map(self) -> "MappedArray":
        """A NumPy view, after all the work on this tensor. Use it in a `with` block, or call `unmap`."""
        body = self._memory()
        return self._map(Region.of(body.descriptor, body.offset))

    def _map(self, region: Region) -> "MappedArray":
        refuse_in_trace("mapping a tensor")
        view = _transfer.begin_map(self._engine, self._memory(), region).view(MappedArray)
        self._maps += (region,)
        view._tensor = self
        return view

    def unmap(self) -> None:
        """End the latest `map`. On a discrete device, this is when changes are written back."""
        if self._maps:
            region, self._maps = self._maps[-1], self._maps[:-1]
            _transfer.end_map(self._engine, self._body.storage, region)

    @property
    def cl_mem(self) -> cl.Buffer:
        """The buffer, in which this tensor starts at `offset`. Waits for the work on it."""
        refuse_in_trace("sharing a tensor's memory")
        return _exchange.export_buffer(self._engine, self._memory().storage)

    def to_pyopencl(self) -> "pyopencl.array.Array":
        """A pyopencl array over the same buffer, on the default queue."""
        from pyopencl.array import Array

        buffer, stream, dtype = self.cl_mem, self._engine.stream, self.dtype.numpy
        with self._engine.lock:
            self._body.storage.usage.write(stream)  # so that reading the tensor waits for pyopencl's work
        return Array(stream.queue, self.shape, dtype, data=buffer, offset=self.offset, strides=self.strides)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CPU if self._is_host_visible else _dlpack.OPENCL, 0

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        refuse_in_trace("sharing a tensor's memory")
        if dl_device is not None and dl_device[0] != _dlpack.CPU:
            raise ExchangeError("tensors are exported to host memory only")
        if copy or (copy is None and dl_device is not None and not self._is_host_visible):
            return _dlpack.produce(self.numpy(), max_version, is_copy=True)
        if not self._is_host_visible:
            raise ExchangeError(
                f"the host cannot see memory on {self._engine.info.name}; use numpy() or map()"
            )
        return _dlpack.produce(_transfer.lasting_view(self._engine, self._body), max_version)

    def close(self) -> None:
        """Release the tensor. If others can read its memory, this raises a fault that spoilt that."""
        body = None if self.closed else self._body
        super().close()
        if body is not None and body.place is not None and body.storage.exposed:
            check = body.storage.check
            if check is not None and not check.was_reported:
                check.verify()

    def _drop(self) -> None:
        super().close()

    def _apply(self, name: str, *arguments: Any) -> Self:
        return self.context._arithmetic.apply(name, *arguments)  # type: ignore[no-any-return]

    def _update(self, name: str, other: Any) -> None:
        if (trace := tracing.get()) is not None:
            trace.capture(self)._update(name, other)
        else:
            self.context._arithmetic.in_place(name, self, other, out=self)

    def _operand(self, value: Any) -> "ClTensor":
        return value if isinstance(value, ClTensor) else self.context.tensor(value, self.dtype)

    def _apart(self, value: Any) -> Any:
        """The value, or a copy of it if it is a view of this tensor's memory."""
        return (
            value.copy()
            if isinstance(value, ClTensor) and value._memory().storage is self._body.storage
            else value
        )

    @property
    def _is_host_visible(self) -> bool:
        return _transfer.is_host_visible(self._memory().storage)

    def _contents(self) -> Body:
        if self._context is None:
            raise InvalidStateError("this ClTensor is closed")
        return self._body

    def _memory(self) -> Body:
        body = self._contents()
        body.require_memory("the tensor")
        return body

    def _view(self, descriptor: TensorDescriptor, moved: int = 0) -> "ClTensor":
        body = self._memory()
        return ClTensor(self.context, Body(descriptor, body.storage, body.offset + moved))

    def _release(self) -> None:
        try:
            while self._maps:
                self.unmap()
        finally:
            self._body = self._engine = None  # type: ignore[assignment]


class MappedArray(np.ndarray[Any, Any]):
    """What `ClTensor.map` returns: an array that unmaps at the end of a `with` block."""

    _tensor: ClTensor | None = None

    def __enter__(self) -> Array:
        return self.view(np.ndarray)

    def __exit__(self, *exception: object) -> None:
        tensor, self._tensor = self._tensor, None
        if tensor is not None:
            tensor.unmap()


def body_of(tensor: Any, name: str, context: EngineOwner) -> Body:
    """The body of an argument, which must be an open tensor of `context`."""
    if isinstance(tensor, ClTensor) and tensor._context is context:
        return tensor._body
    if not isinstance(tensor, ClTensor):
        advice = "; ctx.tensor() makes one from an array" * isinstance(tensor, np.ndarray)
        given = "None" if tensor is None else type(tensor).__name__
        raise ArgumentTypeError(f"{name} must be a ClTensor, not {given}{advice}")
    tensor._require_owner(name, context)
    return tensor._body


def _fitted(value: TensorDescriptor, shape: tuple[int, ...]) -> TensorDescriptor:
    """A value that is assigned, broadcast. As in NumPy, it may have extra leading axes of 1."""
    while value.ndim > len(shape) and value.shape[0] == 1:
        value = views.index(value, 0)[0]
    return views.broadcast(value, shape)


def _spread(name: str, values: tuple[Any, ...]) -> tuple[int, ...]:
    return integers(name, values[0] if len(values) == 1 else values)
