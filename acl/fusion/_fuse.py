"""`@fuse` and `constant`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import update_wrapper
from types import MethodType
from typing import Any
from weakref import WeakKeyDictionary

from acl.core import (
    FULL_ALIGNMENT,
    ArgumentTypeError,
    InvalidArgumentError,
    InvalidStateError,
    Layout,
    Sizes,
    Slot,
    TensorDescriptor,
    instance,
    leaves,
    tracing,
)
from acl.fusion._call import Call
from acl.fusion._declarations import Declaration
from acl.fusion._explain import Explanation, explain
from acl.fusion._surroundings import Wrapper
from acl.fusion._traces import Traces
from acl.fusion._workload import TensorInfo
from acl.operators import Operator, filled
from acl.runtime import Body, ClTensor, Context, Engine, Program, QuantizedTensor, Stream, Variant, plan_ahead

MAX_SIGNATURES = 128
_MOST_DECLARED = 16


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
        self._declared: list[Declaration] = []
        self._own = {"out", "queue"}
        with suppress(ValueError):
            self._own -= set(inspect.signature(function).parameters)

    def __get__(self, owner: object, kind: type | None = None) -> Any:
        return self if owner is None else MethodType(self, owner)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        outs, queue = self._take_own(keywords) if keywords else (None, None)
        if not _is_symbolic(arguments, keywords):
            context = (call := Call(arguments, keywords)).context or self._context_of(call)
            traced, inputs = self._traces_in(context).get(self, call)
            return traced.run(context, inputs, outs, queue)
        if outs is not None or queue is not None:
            raise InvalidArgumentError("out= and queue= have no meaning on traced tensors; return the value")
        return self._symbolic(arguments, keywords)

    def compile(self, *arguments: Any, **keywords: Any) -> "CompiledFunction":
        """The operator for arguments like these, of which descriptors may stand for tensors. Nothing is run.

        If those have Dims, calls of the function itself are bound to them too.
        """
        outs, _ = self._take_own(keywords)
        described = [
            each for each in leaves((arguments, keywords)) if isinstance(each, TensorDescriptor | ClTensor)
        ]
        has_dims = any(isinstance(each, TensorDescriptor) and not each.is_fixed for each in described)
        call = Call(
            arguments, keywords, has_dims or not any(isinstance(each, ClTensor) for each in described)
        )
        if not call.bodies:
            self._context_of(call)
        declared = Declaration.of(call, [body.descriptor for body in call.bodies])
        compiled = CompiledFunction(self, call, declared, outs)
        if has_dims:
            self._declared = [*self._declared[1 - _MOST_DECLARED :], declared]
        return compiled

    def explain(self, *arguments: Any, **keywords: Any) -> Explanation:
        """Each kernel, with its operators, its config and its time on these arguments."""
        outs, _ = self._take_own(keywords)
        context = self._context_of(call := Call(arguments, keywords))
        traced, inputs = self._traces_in(context).get(self, call)
        shapes = traced.program.shapes(inputs)
        results = (
            [*map(Layout, shapes.outputs)]
            if outs is None
            else _layouts(traced.outs(context, outs, shapes)[1])
        )
        return explain(
            traced.program, traced.program.variant(shapes, _layouts(inputs) + results), shapes.sizes, inputs
        )

    @property
    def _name(self) -> str:
        return getattr(self, "__name__", "a fused function")

    def _symbolic(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Any:
        return self._function(*arguments, **keywords)

    def _take_own(self, keywords: dict[str, Any]) -> tuple[Any, Any]:
        out = keywords.pop("out", None) if "out" in self._own else None
        return out, keywords.pop("queue", None) if keywords and "queue" in self._own else None

    def _context_of(self, call: Call) -> Context:
        if call.context is None:
            raise ArgumentTypeError(
                f"{self._name} needs a ClTensor among its arguments; ctx.tensor() makes one"
            )
        return call.context

    def _traces_in(self, context: Context) -> Traces:
        functions = context._engine.service(_Functions)
        return functions.get(self) or functions.setdefault(self, Traces(MAX_SIGNATURES))


def _layouts(bodies: Sequence[Body]) -> list[Layout]:
    return [
        Layout(body.descriptor, FULL_ALIGNMENT if body.place is None else body.alignment) for body in bodies
    ]


class CompiledFunction(Operator):
    """A fused function for one signature. In a pack, its tensor arguments count from slot 0, and its
    results from slot 30, or from the first free slot if that is higher.

    One that was given only descriptors is planned at its first call, in the context of that.
    """

    _configured = False

    def __init__(self, function: FusedFunction, call: Call, declared: Declaration, outs: Any) -> None:
        self._function, self._call, self._declared = function, call.without_tensors(), declared
        if call.context is not None:
            self._begin(call.context, outs)

    def _begin(self, context: Context, outs: Any) -> None:
        function, declared, traces = self._function, self._declared, self._function._traces_in(context)
        self._traces = traces.sharing_programs()
        call = self._call.with_tensors(context, [*map(Body, declared.signature.tensors.values())])
        programs = {}

        def plan(sizes: Sizes) -> Variant:
            traced = self._traces.general(function, call, declared, sizes)[0].traced
            programs[variant := traced.program.plan(sizes)] = traced
            return variant

        self._shown = plan_ahead(declared.signature, plan)
        traced, results = programs[self._shown], self._shown.work.graph.outputs
        self._program = traced.program
        self._output_descriptors = tuple(
            TensorDescriptor(node.shape, node.dtype) for node in results.values()
        )
        if outs is not None and not self._shown.compiled.known.sizes:
            given = traced.outs(context, outs, shapes := traced.program.at(()))[1]
            self._output_descriptors = tuple(body.descriptor for body in given)
            self._shown = traced.program.variant(
                shapes, [*map(Layout, (*shapes.inputs, *self._output_descriptors))]
            )
        self._inputs = [(name, slot) for slot, name in enumerate(declared.signature.tensors)]
        self._outputs = [(name, slot) for slot, name in enumerate(results, max(Slot.DST, len(self._inputs)))]
        super().__init__(context)
        self._configured = True

    @property
    def context(self) -> Context:
        if not self._configured:
            raise InvalidStateError(
                "this CompiledFunction was given no tensor, so has no context until it is called"
            )
        return super().context

    @property
    def output_descriptors(self) -> tuple[TensorDescriptor, ...]:
        self.context  # noqa: B018 (raises if it has none)
        return self._output_descriptors

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if not self._configured:
            self._begin(self._function._context_of(Call(arguments, keywords)), None)
        context = self._context or self.context
        outs, queue = self._function._take_own(keywords)
        call = Call(arguments, keywords)
        if call.context is not context or (call.key != self._call.key and not self._declared.fits(call)):
            raise InvalidArgumentError(
                "the arguments differ from those compiled for, in context, layout, constancy or value; "
                "call the fused function itself to have it traced again"
            )
        traced, inputs = self._traces.get(self._function, call, self._declared)
        return traced.run(context, inputs, outs, queue)

    def explain(self) -> Explanation:
        """Each kernel, with its operators, its config and its time on tensors of zeros."""
        variant = self._variant()
        return explain(self._program, variant, variant.compiled.known.sizes)

    def _run_slots(self, stream: Stream, slots: Mapping[int, Body]) -> None:
        program, inputs = self._program_for(slots)
        program.run(stream, inputs + filled(slots, self._outputs))

    def _outputs_for(self, slots: Mapping[int, Body]) -> dict[int, TensorDescriptor]:
        program, inputs = self._program_for(slots)
        return dict(zip((slot for _, slot in self._outputs), program.shapes(inputs).outputs, strict=True))

    def _program_for(self, slots: Mapping[int, Body]) -> tuple[Program, list[Body]]:
        call = self._call.with_tensors(self.context, filled(slots, self._inputs))
        traced, inputs = self._traces.get(self._function, call, self._declared)
        return traced.program, inputs

    def _release(self) -> None:
        self._function = self._traces = self._call = None  # type: ignore[assignment]
        super()._release()


def fuse(function: Callable[..., Any]) -> FusedFunction:
    """Decorate a function of tensors, so that it runs as a few generated kernels."""
    return FusedFunction(function)


def constant(tensor: ClTensor) -> ClTensor:
    """Make a tensor and all its views read-only for good, so that fused work on it is done once."""
    if isinstance(tensor, QuantizedTensor):  # which is that already
        return tensor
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
