"""GpuWorkloadContext, and the tensor infos that it registers."""

import itertools
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Self
from weakref import WeakValueDictionary

from acl.core import (
    ArgumentTypeError,
    DataType,
    DataTypeLike,
    IContext,
    InvalidArgumentError,
    TensorDescriptor,
    TensorSyntax,
    flag,
    mapped,
    saturated,
    tracing,
    views,
)
from acl.graph import Input, Node
from acl.operators import descriptor_argument, open_context
from acl.runtime import CompileContext, Context, numbers


class MemoryType(IntEnum):
    """Whose memory a tensor is: the caller's, the runtime's (between kernels), or none at all."""

    USER = 0
    AUXILIARY = 1
    VIRTUAL = 2


class GpuWorkloadContext:
    """Gives ids to the tensors of any number of sketches. It holds no device memory."""

    language = "OpenCL C"

    def __init__(self, ctx: IContext) -> None:
        self._begin(open_context(ctx))

    @classmethod
    def _for_child(cls, context: Context) -> Self:
        """For an object that goes on working after its context is closed."""
        workload = cls.__new__(cls)
        workload._begin(context)
        return workload

    def _begin(self, context: Context) -> None:
        self._context = context
        self._ids = itertools.count(1)
        self._results: WeakValueDictionary[object, Node] = WeakValueDictionary()  # by operator and arguments

    @property
    def context(self) -> IContext:
        return self._context

    @property
    def target(self) -> str:
        """The context's `ip_target`."""
        return self._context.ip_target

    @property
    def compile_context(self) -> CompileContext:
        return self._context.compile_context

    def create_tensor_info(
        self, descriptor: TensorDescriptor | None = None, *, constant: bool = False
    ) -> "TensorInfo":
        """Register a tensor of the caller's. One with no descriptor gets it by being made an output.

        Work that depends only on `constant` tensors is done at the first run, and not again.
        """
        constant = flag("constant", constant)
        if descriptor is not None:
            descriptor_argument("descriptor", descriptor)
        elif constant:
            raise InvalidArgumentError("a constant tensor needs a descriptor")
        info = TensorInfo(self, None, MemoryType.USER)
        info._filled = None if descriptor is None else input_node(descriptor, constant, info.id)
        return info


class TensorInfo(TensorSyntax):
    """A tensor that has a shape and a type but no contents. Operators on it build a graph.

    A write gives it another node. A view remembers its base, so that each sees the other's writes.
    """

    _base: "TensorInfo | None" = None
    _views: tuple[tuple[str, tuple[Any, ...]], ...] = ()  # the operators that lead here from the base
    _viewed: Node | None = None  # what the base held when this one's node was made

    def __init__(self, workload: GpuWorkloadContext, node: Node | None, memory_type: MemoryType) -> None:
        self._workload, self._filled, self._memory_type = workload, node, memory_type
        self._id = next(workload._ids) * (-1 if memory_type is MemoryType.VIRTUAL else 1)

    def __repr__(self) -> str:
        layout = "empty" if self._filled is None else f"{self.shape}, {self.dtype.value!r}"
        return f"TensorInfo({self._id}: {layout})"

    @property
    def id(self) -> int:
        """Positive for a tensor with memory, negative for a virtual one."""
        return self._id

    @property
    def memory_type(self) -> MemoryType:
        return self._memory_type

    @property
    def descriptor(self) -> TensorDescriptor:
        node = self._node
        return node.descriptor if isinstance(node, Input) else TensorDescriptor(node.shape, node.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._node.shape

    @property
    def dtype(self) -> DataType:
        return self._node.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._node.size

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def T(self) -> Self:
        return self.transpose()

    @property
    def mT(self) -> Self:
        return self.transpose(*range(self.ndim - 2), -1, -2)

    def transpose(self, *axes: int | Sequence[int]) -> Self:
        return self._view("transpose", (axes[0] if len(axes) == 1 else axes) if axes else None)

    def reshape(self, *shape: int | Sequence[int]) -> Self:
        return self._view("reshape", shape[0] if len(shape) == 1 else shape)

    def broadcast_to(self, shape: int | Sequence[int]) -> Self:
        return self._view("broadcast_to", shape)

    def astype(self, dtype: DataTypeLike) -> Self:
        return self._apply("cast", self, dtype)

    def copy(self) -> Self:
        return type(self)(self._workload, self._node, MemoryType.VIRTUAL)

    def __getitem__(self, key: Any) -> Self:
        return self._apply("index", self, key) if isinstance(key, TensorSyntax) else self._view("index", key)

    def __setitem__(self, key: Any, value: Any) -> None:
        """Overwrite elements from a tensor, an array or a number, with broadcasting and casting."""
        views.picks(self.shape, key)  # refuses a key that is no view
        if not isinstance(value, TensorSyntax):
            array = saturated(numbers(value, self.dtype), self.dtype.numpy).astype(self.dtype.numpy)
            value = self._workload._context.tensor(array) if array.ndim else array[()]
        self[key]._write(value)

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentTypeError("a tensor of no dimensions has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        raise ArgumentTypeError("a traced tensor has no contents to branch on; use acl.ops.where")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        raise ArgumentTypeError("a traced tensor has no contents; use acl.ops on it, and return the result")

    numpy = __array__

    @property
    def _node(self) -> Node:
        if self._filled is None:
            raise InvalidArgumentError(f"tensor {self._id} has no descriptor, so can only be made an output")
        if self._base is not None and self._base._filled is not self._viewed:
            view = self._base
            for name, arguments in self._views:
                view = self._apply(name, view, *arguments)
            self._filled, self._viewed = view._node, self._base._filled
        return self._filled

    def _view(self, name: str, *arguments: Any) -> Self:
        view = self._apply(name, self, *arguments)
        view._base = self if self._base is None else self._base
        view._views, view._viewed = (*self._views, (name, mapped(arguments, lambda x: x))), view._base._filled
        return view

    def _update(self, name: str, other: Any) -> None:
        self._write(self._workload._context._arithmetic.in_place(name, self, other))

    def _write(self, value: Any) -> None:
        base, trace = self if self._base is None else self._base, tracing.get()
        if base._memory_type is not MemoryType.VIRTUAL and (
            trace is None or trace.workload is not self._workload
        ):
            raise InvalidArgumentError(
                f"a sketch cannot write tensor {base.id} in place; write x = x + y, or use sketch.output"
            )
        if isinstance(value, TensorInfo) and value._base is base and value._node is self._node:
            return  # as after x[key] += 1
        base._filled = self._workload._context._arithmetic.assign(base, self._views, value)._node

    def _apply(self, name: str, *arguments: Any) -> Self:
        return self._workload._context._arithmetic.apply(name, *arguments)  # type: ignore[no-any-return]


def input_node(descriptor: TensorDescriptor, constant: bool, id: int = 0) -> Input:
    node = Input(descriptor.shape, descriptor.dtype, descriptor=descriptor, constant=constant, id=id)
    node.label = "input"
    return node
