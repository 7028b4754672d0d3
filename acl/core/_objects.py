"""The object model: a context, and the children that it counts."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, Generic, Protocol, Self, TypeVar, runtime_checkable

from acl.core._checks import instance, integer, integers
from acl.core._descriptor import TensorDescriptor
from acl.core._dtypes import Array, DataType
from acl.core._enums import Target
from acl.core._errors import AclError, ArgumentTypeError, InvalidArgumentError, InvalidStateError


@runtime_checkable
class Allocator(Protocol):
    """A source of host memory."""

    def allocate(self, size: int, alignment: int) -> int:
        """Return the address of `size` bytes, a multiple of `alignment`; or 0 if there are none."""

    def free(self, address: int) -> None:
        """Take back memory that `allocate` gave."""


class Arithmetic(Protocol):
    """The operators behind a tensor's arithmetic, which `create_context` supplies from a higher layer."""

    def apply(self, name: str, *arguments: Any) -> Any:
        """Call the function of that name in acl.ops."""

    def in_place(self, name: str, x: Any, y: Any, **keywords: Any) -> Any:
        """What that function of x and y would leave in x."""

    def assign(self, x: Any, views: Sequence[tuple[str, tuple[Any, ...]]], key: Any, value: Any) -> Any:
        """What x would be after `part[key] = value`, where `views` lead from x to the part."""

    def scatter(self, x: Any, key: Any, value: Any) -> None:
        """`x[key] = value`, on real tensors, for a key with a tensor in it."""


class Closeable(ABC):
    """Closed by `close()`, by leaving a `with` block, or by garbage collection."""

    @property
    @abstractmethod
    def closed(self) -> bool: ...

    @abstractmethod
    def close(self) -> None:
        """Release the object. Closing it again does nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self, finalizing: Any = sys.is_finalizing) -> None:
        if not finalizing():
            with suppress(AclError):
                self._drop()

    def _drop(self) -> None:
        """Close the object when nobody could catch an error."""
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        raise ArgumentTypeError(f"a {type(self).__name__} cannot be pickled or copied by the copy module")


class IContext(Closeable):
    """Makes queues, tensors and packs. Its resources go when it is closed and its last child is."""

    _closed = True  # until __init__ has succeeded

    def __init__(self) -> None:
        # A set rather than a counter: finalizers update it from any thread, and must not take a lock.
        self._children: set[int] = set()
        self._closed = False

    @property
    @abstractmethod
    def target(self) -> Target: ...

    @property
    def refcount(self) -> int:
        """The number of live queues, tensors, packs and operators."""
        return len(self._children)

    @property
    def closed(self) -> bool:
        return self._closed

    def close(self) -> None:
        """Refuse to make anything new. Existing children go on working."""
        if not self._closed:
            self._closed = True
            self._release_if_unused()

    @abstractmethod
    def create_queue(self) -> "IQueue": ...

    @abstractmethod
    def create_tensor(self, descriptor: TensorDescriptor, allocate: bool = True) -> "ITensor": ...

    def create_tensor_pack(self) -> "TensorPack":
        return TensorPack(self)

    @abstractmethod
    def _release(self) -> None:
        """Free what the context holds. May be called more than once."""

    def _release_if_unused(self) -> None:
        if self._closed and not self._children:
            self._release()

    def _require_open(self) -> None:
        if self._closed:
            raise InvalidStateError("the context is closed, so nothing new can be made from it")


C = TypeVar("C", bound=IContext, covariant=True)


class Child(Closeable, Generic[C]):
    """An object that counts in its context's `refcount` while it is open."""

    _context: C | None = None

    def __init__(self, context: C, *, counted: bool = True) -> None:
        if counted:
            context._require_open()
            context._children.add(id(self))
        self._context = context

    @property
    def context(self) -> C:
        if self._context is None:
            raise InvalidStateError(f"this {type(self).__name__} is closed")
        return self._context

    @property
    def closed(self) -> bool:
        return self._context is None

    def close(self) -> None:
        context, self._context = self._context, None
        if context is not None:
            try:
                self._release()
            finally:
                context._children.discard(id(self))
                context._release_if_unused()

    @abstractmethod
    def _release(self) -> None: ...

    def _require_owner(self, name: str, context: IContext) -> None:
        if self._context is None:
            raise InvalidStateError(f"{name} is closed")
        if self._context is not context:
            raise InvalidArgumentError(f"{name} belongs to another context")


class IQueue(Child[IContext]):
    """Runs work in the order given."""

    @abstractmethod
    def finish(self) -> None:
        """Wait for all the work in this queue."""


class ITensor(Child[IContext]):
    """An array in a context's memory."""

    _descriptor: TensorDescriptor

    @property
    def descriptor(self) -> TensorDescriptor:
        return self._descriptor

    @property
    def shape(self) -> tuple[int, ...]:
        return self._descriptor.shape

    @property
    def dtype(self) -> DataType:
        return self._descriptor.dtype

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes."""
        return self._descriptor.strides

    @property
    def ndim(self) -> int:
        return self._descriptor.ndim

    @property
    def size(self) -> int:
        return self._descriptor.size

    @property
    def nbytes(self) -> int:
        return self._descriptor.nbytes

    @abstractmethod
    def numpy(self) -> Array: ...

    @abstractmethod
    def map(self) -> AbstractContextManager[Array]: ...

    @abstractmethod
    def unmap(self) -> None: ...

    @abstractmethod
    def _contents(self) -> object:
        """What a pack holds on to, so that the memory outlives this handle."""


class TensorPack(Child[IContext]):
    """Tensors by slot number, for `IOperator.run`. It keeps their memory alive, even if they are closed."""

    def __init__(self, context: IContext) -> None:
        self._slots: dict[int, Any] = {}
        super().__init__(instance("context", context, IContext))  # type: ignore[type-abstract]

    @property
    def slots(self) -> tuple[int, ...]:
        """The slots that are filled, in ascending order."""
        return tuple(sorted(self._slots))

    def add(self, tensor: ITensor, slot: int) -> None:
        """Put a tensor in a slot, in place of any that was there."""
        self._slots[integer("slot", slot)] = self._contents_of(tensor)

    def add_many(self, tensors: Sequence[ITensor], slots: Sequence[int]) -> None:
        """Add every tensor, or none if one is refused."""
        instance("tensors", tensors, Sequence)  # type: ignore[type-abstract]
        slots = integers("slots", slots)
        if len(tensors) != len(slots):
            raise InvalidArgumentError(f"got {len(tensors)} tensors for {len(slots)} slots")
        self._slots.update(zip(slots, [self._contents_of(tensor) for tensor in tensors], strict=True))

    def _contents_of(self, tensor: ITensor) -> object:
        instance("tensor", tensor, ITensor)  # type: ignore[type-abstract]
        tensor._require_owner("the tensor", self.context)
        return tensor._contents()

    def _release(self) -> None:
        self._slots = {}


class IOperator(Child[IContext]):
    """Work that is configured once and run many times."""

    @abstractmethod
    def run(self, queue: IQueue | None, pack: TensorPack) -> None:
        """Enqueue the work on the tensors of `pack`. None stands for the default queue."""
