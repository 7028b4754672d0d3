"""`@fuse` and `constant`."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import update_wrapper
from types import MethodType
from typing import Any
from weakref import WeakKeyDictionary

from acl.core import (
    ArgumentTypeError,
    InvalidArgumentError,
    InvalidStateError,
    Keyed,
    Slot,
    TensorDescriptor,
    instance,
    keyed,
    leaves,
    tracing,
)
from acl.fusion._call import Call
from acl.fusion._explain import Explanation, explain
from acl.fusion._program import require_layout
from acl.fusion._surroundings import Wrapper
from acl.fusion._trace import Traced
from acl.fusion._traces import Traces
from acl.fusion._workload import TensorInfo
from acl.operators import Operator, filled
from acl.runtime import Body, ClTensor, Context, Engine, Stream, body_of

MAX_SIGNATURES = 128


class _Functions(WeakKeyDictionary["FusedFunction", Traces]):
    def __init__(self, engine: Engine) -> None:
        super().__init__()


class FusedFunction(Wrapper):
    """A function of tensors that runs as a few generated kernels.

    It is traced again whenever the layouts of its tensors, or anything else that it reads, differ. It takes
    `out=` and `queue=` too, unless it has such parameters itself. Inside another trace it is simply called.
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
            context, traced, inputs = self._traced(Call(arguments, keywords), outs)
            return traced.run(context, inputs, outs, queue)
        if outs is not None or queue is not None:
            raise InvalidArgumentError("out= and queue= have no meaning on traced tensors; return the value")
        return self._symbolic(arguments, keywords)

    def compile(self, *arguments: Any, **keywords: Any) -> "CompiledFunction":
        """The operator for arguments like these. Nothing is run."""
        outs, _ = self._take_own(keywords)
        return CompiledFunction(self, Call(arguments, keywords), outs)

    def explain(self, *arguments: Any, **keywords: Any) -> Explanation:
        """Each kernel, with its operators, its config and its time on these arguments."""
        outs, _ = self._take_own(keywords)
        _, traced, inputs = self._traced(Call(arguments, keywords), outs)
        return explain(traced.program, inputs)

    @property
    def _name(self) -> str:
        return getattr(self, "__name__", "a fused function")

    def _symbolic(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Any:
        return self._function(*arguments, **keywords)

    def _take_own(self, keywords: dict[str, Any]) -> tuple[Keyed | None, Any]:
        out = keywords.pop("out", None) if "out" in self._own else None
        queue = keywords.pop("queue", None) if "queue" in self._own else None
        return None if out is None else keyed(out), queue

    def _traced(self, call: Call, outs: Keyed | None) -> tuple[Context, Traced, list[Body]]:
        context = self._context_of(call)
        return context, *self._traces_in(context).get(self, call, _layouts(outs, context))

    def _context_of(self, call: Call) -> Context:
        if call.context is None:
            raise ArgumentTypeError(
                f"{self._name} needs a ClTensor among its arguments; ctx.tensor() makes one"
            )
        return call.context

    def _traces_in(self, context: Context) -> Traces:
        functions = context._engine.service(_Functions)
        return functions.get(self) or functions.setdefault(self, Traces(MAX_SIGNATURES))


def _layouts(outs: Keyed | None, context: Context) -> Keyed | None:
    if outs is None:
        return None
    return tuple([(keys, body_of(each, "out", context).descriptor) for keys, each in outs])


class CompiledFunction(Operator):
    """A fused function for one signature. In a pack, its tensor arguments count from slot 0, and its
    results from slot 30, or from the first free slot if that is higher."""

    def __init__(self, function: FusedFunction, call: Call, outs: Keyed | None) -> None:
        context = function._context_of(call)
        layouts = _layouts(outs, context)
        self._function, self._call, self._layouts = function, call.without_tensors(), layouts
        self._traces = function._traces_in(context).sharing_programs()
        self._traced, _ = self._traces.get(function, call, layouts)
        self._plan = self._traced.program.plan
        inputs, results = list(self._traced.program.inputs)[: len(call.bodies)], len(self._traced.outputs)
        self._inputs = [(name, slot) for slot, name in enumerate(inputs)]
        first = max(Slot.DST, len(inputs))
        self._outputs = [(f"result {place}", first + place) for place in range(results)]
        self._output_descriptors = tuple(self._traced.outputs)
        super().__init__(context)

    @property
    def output_descriptors(self) -> tuple[TensorDescriptor, ...]:
        return self._output_descriptors

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        context = self.context
        outs, queue = self._function._take_own(keywords)
        call = Call(arguments, keywords)
        if call.context is not context or call.key != self._call.key:
            raise InvalidArgumentError(
                "the arguments differ from those compiled for, in context, layout, constancy or value; "
                "call the fused function itself to have it traced again"
            )
        traced, inputs = self._traces.get(self._function, call, self._layouts)
        return traced.run(context, inputs, outs, queue)

    def explain(self) -> Explanation:
        """Each kernel, with its operators, its config and its time on tensors of zeros."""
        self._open_plan()
        return explain(self._traced.program, None)

    def _run_slots(self, stream: Stream, slots: Mapping[int, Body]) -> None:
        call = self._call.with_tensors(self.context, filled(slots, self._inputs))
        for body, (name, node) in zip(call.bodies, self._traced.program.inputs.items(), strict=False):
            require_layout(name, body.descriptor, node.descriptor)
        traced, inputs = self._traces.get(self._function, call, self._layouts)
        traced.enqueue(stream, inputs, filled(slots, self._outputs))

    def _release(self) -> None:
        self._traced = self._plan = self._function = self._traces = self._call = None  # type: ignore[assignment]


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
