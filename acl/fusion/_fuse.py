"""`@fuse` and `constant`."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import update_wrapper
from types import MethodType
from typing import Any
from weakref import WeakKeyDictionary

from acl.cl._context import Context
from acl.cl._engine import Engine
from acl.cl._storage import Body
from acl.cl._stream import Stream
from acl.cl._tensor import ClTensor
from acl.core._checks import instance
from acl.core._descriptor import TensorDescriptor
from acl.core._enums import Slot
from acl.core._errors import ArgumentTypeError, InvalidArgumentError, InvalidStateError
from acl.core._syntax import tracing
from acl.fusion._explain import Explanation, explain
from acl.fusion._nests import Keyed, keyed, leaves
from acl.fusion._trace import Call, Traced, Traces
from acl.fusion._workload import TensorInfo
from acl.operators._operator import Operator, filled

MAX_SIGNATURES = 128


class _Functions(WeakKeyDictionary["FusedFunction", Traces]):
    def __init__(self, engine: Engine) -> None:
        super().__init__()


class FusedFunction:
    """A function of tensors that runs as a few generated kernels.

    It is traced once for each set of layouts and of other arguments. It takes `out=` and `queue=` as well,
    unless it has parameters of those names itself. Inside another trace it is simply called.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise ArgumentTypeError(f"fuse takes a function, not {type(function).__name__}")
        update_wrapper(self, function, updated=())
        self._function = function
        self._own = {"out", "queue"}
        with suppress(ValueError):
            self._own -= set(inspect.signature(function).parameters)

    def __get__(self, owner: object, kind: type | None = None) -> Any:
        return self if owner is None else MethodType(self, owner)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        outs, queue = self._take_own(keywords) if keywords else (None, None)
        if not _is_symbolic(arguments, keywords):
            context, call, traced = self._traced(arguments, keywords, outs)
            return traced.run(context, call.bodies, outs, queue)
        if outs is not None or queue is not None:
            raise InvalidArgumentError("out= and queue= have no meaning on traced tensors; return the value")
        return self._symbolic(arguments, keywords)

    def compile(self, *arguments: Any, **keywords: Any) -> "CompiledFunction":
        """The operator for arguments like these. Nothing is run."""
        outs, _ = self._take_own(keywords)
        return CompiledFunction(self, *self._traced(arguments, keywords, outs))

    def explain(self, *arguments: Any, **keywords: Any) -> Explanation:
        """Each kernel, with its operators, its config and its time on these arguments."""
        _, call, traced = self._traced(arguments, keywords, self._take_own(keywords)[0])
        return explain(traced.program, call.bodies + traced.captured)

    def _symbolic(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Any:
        return self._function(*arguments, **keywords)

    def _take_own(self, keywords: dict[str, Any]) -> tuple[Keyed | None, Any]:
        out, queue = (keywords.pop(name, None) if name in self._own else None for name in ("out", "queue"))
        return None if out is None else keyed(out), queue

    def _traced(
        self, arguments: tuple[Any, ...], keywords: Mapping[str, Any], outs: Keyed | None
    ) -> tuple[Context, Call, Traced]:
        call = Call(arguments, keywords)
        if call.context is None:
            name = getattr(self, "__name__", "a fused function")
            raise ArgumentTypeError(f"{name} needs a ClTensor among its arguments; ctx.tensor() makes one")
        functions = call.context._engine.service(_Functions)
        traces = functions.get(self) or functions.setdefault(self, Traces(MAX_SIGNATURES))
        return call.context, call, traces.get(self, call, outs)


class CompiledFunction(Operator):
    """A fused function for one signature. In a pack, its tensor arguments count from slot 0, and its
    results from slot 30, or from the first free slot if that is higher."""

    def __init__(self, function: FusedFunction, context: Context, call: Call, traced: Traced) -> None:
        self._function, self._key, self._traced, self._plan = function, call.key, traced, traced.program.plan
        inputs, outputs = list(traced.program.inputs)[: len(call.bodies)], traced.program.outputs
        self._inputs = [(name, slot) for slot, name in enumerate(inputs)]
        self._outputs = [(name, slot) for slot, name in enumerate(outputs, max(Slot.DST, len(inputs)))]
        self._output_descriptors = tuple(traced.outputs)
        super().__init__(context)

    @property
    def output_descriptors(self) -> tuple[TensorDescriptor, ...]:
        return self._output_descriptors

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        context = self.context
        outs, queue = self._function._take_own(keywords)
        call = Call(arguments, keywords)
        if call.context is not context or call.key != self._key:
            raise InvalidArgumentError(
                "the arguments differ from those compiled for, in context, layout, constancy or value; "
                "call the fused function itself to have it traced again"
            )
        return self._traced.run(context, call.bodies, outs, queue)

    def explain(self) -> Explanation:
        """Each kernel, with its operators, its config and its time on tensors of zeros."""
        self._open_plan()
        return explain(self._traced.program, None)

    def _run_slots(self, stream: Stream, slots: Mapping[int, Body]) -> None:
        inputs = filled(slots, self._inputs) + self._traced.captured
        self._traced.program.run(stream, inputs, filled(slots, self._outputs))

    def _release(self) -> None:
        self._traced = self._plan = self._function = None  # type: ignore[assignment]


def fuse(function: Callable[..., Any]) -> FusedFunction:
    """Decorate a function of tensors, so that it runs as a few generated kernels."""
    return FusedFunction(function)


def constant(tensor: ClTensor) -> ClTensor:
    """Make a tensor and all its views read-only for good, so that fused work on it is done once."""
    storage = instance("tensor", tensor, ClTensor, "ctx.tensor() makes one from an array")._memory().storage
    if storage.maps and not storage.read_only:
        raise InvalidStateError("the tensor is mapped for writing; unmap it first")
    storage.read_only = storage.is_constant = True
    return tensor


def _is_symbolic(arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> bool:
    if tracing.get() is not None:
        return True
    if arguments and isinstance(arguments[0], ClTensor):
        return False
    return any(isinstance(each, TensorInfo) for each in leaves((arguments, keywords)))
