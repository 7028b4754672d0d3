"""Operation: one definition that serves eager calls, traced functions and sketches."""

import inspect
from collections.abc import Callable, Mapping
from enum import Enum
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from acl.core import (
    MAX_DIMENSIONS,
    AclError,
    ArgumentTypeError,
    Dim,
    InvalidArgumentError,
    UnsupportedConfigError,
    instance,
    leaves,
    mapped,
    tracing,
)
from acl.fusion._fuse import FusedFunction
from acl.fusion._provisional import provisional
from acl.fusion._sketch import GpuWorkloadSketch
from acl.fusion._workload import GpuWorkloadContext, MemoryType, TensorInfo
from acl.graph import Node, labelled, readable
from acl.runtime import ClTensor

_MAX_ELEMENTS = 1 << 56
_PLAIN = (int, float, str, slice, NoneType, EllipsisType, Enum, np.dtype)  # repr tells their values apart


class Operation(FusedFunction):
    """A function of acl.ops. On tensors it runs at once; on tensor infos it adds to their graph."""

    __name__: str
    _is_ours = True

    def __init__(self, define: Callable[..., Node]) -> None:
        super().__init__(define)
        self.define = define
        self._signature = inspect.signature(define)

    def __get__(self, owner: object, kind: type | None = None) -> Any:
        return self

    def __repr__(self) -> str:
        return f"<acl.ops.{self.__name__}>"

    def is_supported_op(self, context: GpuWorkloadContext, *arguments: Any, **keywords: Any) -> bool:
        """Whether the types, shapes and attributes are taken. `validate_op` says why not."""
        instance("context", context, GpuWorkloadContext)
        try:
            self._node(context, arguments, keywords)
        except AclError:
            return False
        return True

    def validate_op(self, sketch: GpuWorkloadSketch, *arguments: Any, **keywords: Any) -> None:
        """Raise whatever `create_op` would, and change nothing."""
        self._check(sketch, arguments, keywords)
        self._node(sketch.context, arguments, keywords)

    def create_op(self, sketch: GpuWorkloadSketch, *arguments: Any, **keywords: Any) -> TensorInfo:
        """Add the operator to a sketch, and return its virtual result."""
        self._check(sketch, arguments, keywords)
        return self._result(sketch.context, arguments, keywords)

    def _check(
        self, sketch: GpuWorkloadSketch, arguments: tuple[Any, ...], keywords: Mapping[str, Any]
    ) -> None:
        instance("sketch", sketch, GpuWorkloadSketch)
        for each in leaves((arguments, keywords)):
            if isinstance(each, TensorInfo | ClTensor):
                sketch._readable(f"an input of {self.__name__}", each)  # type: ignore[arg-type]

    def _symbolic(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> TensorInfo:
        trace = tracing.get()
        workloads = {trace.workload} if trace else set()

        def symbolic(value: Any) -> Any:
            if isinstance(value, ClTensor) and trace is not None:
                return trace.capture(value)
            if isinstance(value, TensorInfo):
                workloads.add(value._workload)
            return value

        arguments, keywords = mapped((arguments, keywords), symbolic)
        if len(workloads) > 1:
            raise InvalidArgumentError(
                f"{self.__name__}: its tensors come from different traces or workloads"
            )
        return self._result(workloads.pop(), arguments, keywords)

    def _result(
        self, workload: GpuWorkloadContext, arguments: tuple[Any, ...], keywords: Mapping[str, Any]
    ) -> TensorInfo:
        """The same operator on the same arguments gives the same node, so is computed once."""
        node = self._node(workload, arguments, keywords)
        key = self, repr(mapped((arguments, keywords), lambda each: _identity(each, node)))
        return TensorInfo(workload, workload._results.setdefault(key, node), MemoryType.VIRTUAL)

    def _node(
        self, workload: GpuWorkloadContext, arguments: tuple[Any, ...], keywords: Mapping[str, Any]
    ) -> Node:
        def unwrapped(value: Any) -> Any:
            if isinstance(value, ClTensor):
                raise ArgumentTypeError(
                    f"{self.__name__}: a ClTensor cannot join a sketch; use create_tensor_info"
                )
            return readable(value._node) if isinstance(value, TensorInfo) else value

        arguments, keywords = mapped((arguments, keywords), unwrapped)
        try:
            self._signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise ArgumentTypeError(f"{self.__name__}: {error}") from None
        if workload._largest:
            return provisional(self._defined, arguments, keywords, workload._largest)
        return self._defined(arguments, keywords)

    def _defined(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Node:
        try:
            result = self.define(*arguments, **keywords)
            if len(result.shape) > MAX_DIMENSIONS or result.size > _MAX_ELEMENTS:
                raise UnsupportedConfigError(
                    f"the result {result.shape} passes {MAX_DIMENSIONS} axes or 2^56 elements"
                )
        except AclError as error:
            given = [each for each in leaves((arguments, keywords)) if isinstance(each, Node)]
            shapes = ", ".join(f"{node.dtype} {node.shape}" for node in given[:8])
            raise type(error)(f"{self.__name__} of {shapes or 'no tensor'}: {error}") from None
        return labelled(result, self.__name__)


def _identity(argument: Any, result: Node) -> object:
    if isinstance(argument, TensorInfo):
        return "node", argument._node.serial
    if isinstance(argument, Dim):
        return argument, argument.min, argument.max
    return argument if isinstance(argument, _PLAIN) else ("unique", result.serial)
