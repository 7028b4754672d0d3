"""A sketch as C sees it: values known by their ids, and operators by their names."""

import difflib
import inspect
from collections.abc import Sequence
from typing import Any

from acl import InvalidArgumentError, TensorDescriptor, ops
from acl.core import Assumptions, Closeable, IContext
from acl.fusion import ClWorkloadRuntime, GpuWorkloadContext, GpuWorkloadSketch, Operation, TensorInfo

from ._attributes import numpy_axes, to_numpy_order


class CompiledSketch(ClWorkloadRuntime):
    def __init__(self, sketch: GpuWorkloadSketch) -> None:
        super().__init__(sketch)
        self.output_descriptors = {info.id: info.descriptor for info in sketch.outputs}


class Sketch(Closeable):
    def __init__(self, context: IContext) -> None:
        self._workload = GpuWorkloadContext(context)
        self._graph = GpuWorkloadSketch(self._workload)
        self._values: dict[int, TensorInfo | float | None] = {0: None}

    @property
    def closed(self) -> bool:
        return not self._values

    def close(self) -> None:
        self._values = {}

    def input(self, descriptor: TensorDescriptor, constant: bool) -> int:
        return self._kept(self._workload.create_tensor_info(descriptor, constant=constant))

    def number(self, value: float) -> int:
        id = -self._workload.create_tensor_info().id
        self._values[id] = value
        return id

    def validate(self, name: str, inputs: Sequence[int], attributes: dict[str, Any]) -> None:
        operation, call = self._bound(name, inputs, attributes)
        operation.validate_op(self._graph, *call.args, **call.kwargs)

    def add(self, name: str, inputs: Sequence[int], attributes: dict[str, Any]) -> int:
        operation, call = self._bound(name, inputs, attributes)
        return self._kept(operation.create_op(self._graph, *call.args, **call.kwargs))

    def output(self, id: int, descriptor: TensorDescriptor | None) -> int:
        value = self.tensor(id)
        return self._kept(self._graph.output(value, self._workload.create_tensor_info(descriptor)))

    def write(self, id: int, starts: Sequence[int], value: int) -> None:
        target, block = self._target(id), self.tensor(value)
        with Assumptions(tuple(self._workload._largest.items())).opened():
            fits = block.ndim == target.ndim and all(
                0 <= start <= room - size
                for start, size, room in zip(starts, block.shape, target.shape, strict=True)
            )
        if not fits:
            raise InvalidArgumentError(f"{block.shape} from {tuple(starts)} does not lie in {target.shape}")
        target[tuple(slice(at, at + size) for at, size in zip(starts, block.shape, strict=True))] = block

    def scatter(self, id: int, axis: int, positions: int, value: int) -> None:
        target, stored = self._target(id), self._value(value)
        if stored is None:
            raise InvalidArgumentError("the value is 0, which is no id")
        before = numpy_axes(axis, target.ndim) % target.ndim
        target[(*[slice(None)] * before, self.tensor(positions))] = stored

    def tensor(self, id: int) -> TensorInfo:
        if not isinstance(value := self._value(id), TensorInfo):
            raise InvalidArgumentError(f"the value {id} is not a tensor")
        return value

    def compile(self) -> CompiledSketch:
        if not self._graph.outputs and not self._graph._writes:
            raise InvalidArgumentError("the sketch has no output; add one with AclSketchOutput")
        return CompiledSketch(self._graph)

    def _target(self, id: int) -> TensorInfo:
        if id in self._graph._outputs:
            raise InvalidArgumentError(f"the value {id} is an output; write before AclSketchOutput")
        return self.tensor(id)

    def _kept(self, info: TensorInfo) -> int:
        self._values[info.id] = info
        return info.id

    def _value(self, id: int) -> TensorInfo | float | None:
        if id not in self._values:
            raise InvalidArgumentError(f"the sketch has no value with the id {id}")
        return self._values[id]

    def _bound(
        self, name: str, inputs: Sequence[int], attributes: dict[str, Any]
    ) -> tuple[Operation, inspect.BoundArguments]:
        if name not in ops.__all__:
            near = " or ".join(difflib.get_close_matches(name[:40].lower(), ops.__all__))
            raise InvalidArgumentError(f"there is no operator {name[:40]!r}; see {near or 'acl.ops'}")
        operation, values = getattr(ops, name), [self._value(id) for id in inputs]
        signature = inspect.signature(operation.define)
        rank = next((each.ndim for each in values if isinstance(each, TensorInfo)), 0)
        try:
            call = signature.bind(*([values] if name == "concat" else values), **attributes)
            to_numpy_order(name, call.arguments, rank)
        except (TypeError, InvalidArgumentError) as error:
            raise InvalidArgumentError(f"{name}({', '.join(signature.parameters)}): {error}") from None
        return operation, call
