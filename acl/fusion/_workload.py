"""GpuWorkloadContext, and the tensor infos that it registers."""

import itertools
import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Self
from weakref import WeakValueDictionary

from acl.core import (
    ArgumentTypeError,
    Atom,
    DataType,
    DataTypeLike,
    Dim,
    IContext,
    InvalidArgumentError,
    TensorDescriptor,
    TensorSyntax,
    current,
    flag,
    has_tensor,
    mapped,
    require_fixed,
    saturated,
    symbols_in,
    tracing,
)
from acl.graph import Input, Node, input_node, quantized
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
        self._largest: dict[Atom, int] = {}  # the Dims of a user's sketches
        self._writes: dict[TensorInfo, Node] | None = None  # those of the latest sketch
        self._sizes_were_read = False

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
        if descriptor is not None:
            if constant:
                require_fixed(descriptor)
            info._filled = info._declared = input_node(descriptor, constant, info.id)
            if not descriptor.is_fixed and not current().sizes:
                self._largest |= {
                    each: each.operands[2] for each in symbols_in((*descriptor.shape, *descriptor.strides))
                }
        return info

    def _begin_sketch(self) -> dict["TensorInfo", Node]:
        """Where writes to the user's tensors go from now on. Those of earlier sketches are not seen."""
        for info in self._writes or ():
            info._filled = info._declared
        self._writes = {}
        return self._writes


class TensorInfo(TensorSyntax):
    """A tensor that has a shape and a type but no contents. Operators on it build a graph.

    A write gives it another node. A view remembers its base, so that each sees the other's writes.
    """

    _base: "TensorInfo | None" = None
    _views: tuple[tuple[str, tuple[Any, ...]], ...] = ()  # the operators that lead here from the base
    _viewed: Node | None = None  # what the base held when this one's node was made

    def __init__(self, workload: GpuWorkloadContext, node: Node | None, memory_type: MemoryType) -> None:
        self._workload, self._filled, self._memory_type = workload, node, memory_type
        self._declared = node if memory_type is MemoryType.USER else None  # before any write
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
        shape, node = self.shape, self._declared or self._node
        return node.descriptor if isinstance(node, Input) else TensorDescriptor(shape, node.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        self._workload._sizes_were_read = True
        return self._node.shape

    @property
    def dtype(self) -> DataType:
        return self._node.dtype

    @property
    def ndim(self) -> int:
        return len(self._node.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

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

    def dequantize(self, dtype: DataTypeLike | None = None) -> Self:
        """As `QuantizedTensor.dequantize`, for one that is being traced."""
        return self.astype(dtype or self.dtype)

    def copy(self) -> Self:
        return type(self)(self._workload, self._node, MemoryType.VIRTUAL)

    def __getitem__(self, key: Any) -> Self:
        return self._apply("index", self, key) if has_tensor(key) else self._view("index", key)

    def __setitem__(self, key: Any, value: Any) -> None:
        """Overwrite elements from a tensor, an array or a number, with broadcasting and casting."""
        if not isinstance(value, TensorSyntax | Dim):
            array = saturated(numbers(value, self.dtype), self.dtype.numpy).astype(self.dtype.numpy)
            value = self._workload._context.tensor(array) if array.ndim else array[()]
        if has_tensor(key):
            self._write(value, key)
        else:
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

    def _write(self, value: Any, key: Any = ...) -> None:
        base, trace = self if self._base is None else self._base, tracing.get()
        writes, in_sketch = self._workload._writes, trace is None or trace.workload is not self._workload
        if base._declared is not None and (base._declared.is_constant or quantized(base._declared)):
            raise InvalidArgumentError(f"tensor {base.id} is constant, so read-only")
        if key is ... and isinstance(value, TensorInfo) and value._base is base and value._node is self._node:
            return  # as after x[key] += 1
        written = self._workload._context._arithmetic.assign(base, self._views, key, value)._node
        if in_sketch and base._memory_type is not MemoryType.VIRTUAL:
            if writes is None or base._declared is None:
                raise InvalidArgumentError(f"tensor {base.id} can be written only as an input of a sketch")
            writes[base] = written
        base._filled = written

    def _apply(self, name: str, *arguments: Any) -> Self:
        return self._workload._context._arithmetic.apply(name, *arguments)  # type: ignore[no-any-return]
