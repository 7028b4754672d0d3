"""Session."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from acl._factory import create_context
from acl.core import (
    ArgumentTypeError,
    Array,
    Child,
    InvalidArgumentError,
    TensorDescriptor,
    UnsupportedConfigError,
    integer,
)
from acl.onnx._compiled import ModelOperator
from acl.onnx._graph import ValueInfo
from acl.onnx._model import Model
from acl.onnx._plan import ModelPlan
from acl.onnx._profile import Profile
from acl.onnx._reader import ModelLike
from acl.onnx._support import MOST_PLANNED_ELEMENTS
from acl.onnx._weights import Weights
from acl.operators import open_context
from acl.runtime import (
    Body,
    ClQueue,
    ClTensor,
    Context,
    Stream,
    body_of,
    copier,
    process,
    stream_of,
    transfer,
)

Feed = Mapping[str, Any]


class Session(Child[Context]):
    """An ONNX model on a device, called like onnxruntime's InferenceSession. It is safe in several threads.

    `model` is a path, bytes or a ModelProto. It is compiled for each set of input shapes when that is first
    met, and the latest `max_plans` of those plans are kept. Without a `context`, the session makes its own.
    With `precision="f16"`, the nodes that `keep_f32` names, perhaps with wildcards, still run in f32.
    """

    def __init__(
        self,
        model: ModelLike,
        *,
        context: Context | None = None,
        precision: Literal["f32", "f16"] = "f32",
        keep_f32: Iterable[str] = (),
        max_plans: int = 16,
    ) -> None:
        if precision not in ("f32", "f16"):
            raise InvalidArgumentError(f"precision is {precision!r}; expected 'f32' or 'f16'")
        self._precision, self._max_plans = precision, integer("max_plans", max_plans)
        if self._max_plans < 1:
            raise InvalidArgumentError(f"max_plans is {max_plans}; expected 1 or more")
        context = None if context is None else open_context(context)
        self._model = Model.load(model, precision == "f16", keep_f32)
        context = context or create_context()
        self._weights = Weights(context._engine)
        self._plans: OrderedDict[object, ModelPlan] = OrderedDict()
        self._planning = threading.Lock()
        super().__init__(context)

    @property
    def precision(self) -> str:
        return self._precision

    @property
    def plan_count(self) -> int:
        """The plans that are kept now."""
        return len(self._plans)

    @property
    def memory_shared(self) -> int:
        """Bytes of weights that a CPU device reads where they lie. The context's `memory_used` omits them."""
        self._open_model()
        return self._weights.shared_bytes

    def get_inputs(self) -> list[ValueInfo]:
        """What a run must be given. Inputs that have initializers are not listed."""
        return list(self._open_model().inputs.values())

    def get_overridable_initializers(self) -> list[ValueInfo]:
        """The inputs that have initializers. A run uses those unless it is given others."""
        return list(self._open_model().overridable.values())

    def get_outputs(self) -> list[ValueInfo]:
        model = self._open_model()
        return [model.outputs[name] for name in model.output_names]

    def run(self, output_names: Sequence[str] | None, input_feed: Feed) -> list[Array]:
        """The named outputs, or all, as new arrays. Each input is an array or a tensor of the context."""
        feed = self._checked(input_feed, stream_of(None, self.context))
        return self._plan(self._outputs(output_names), feed).run(feed)

    def run_on_device(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        *,
        out: Sequence[ClTensor] | None = None,
        queue: ClQueue | None = None,
    ) -> list[ClTensor]:
        """Like `run`, but only enqueues the work, and gives tensors: those of `out`, or new ones."""
        context = self.context
        stream = stream_of(queue, context)
        feed = self._checked(input_feed, stream)
        names = self._outputs(output_names)
        plan = self._plan(names, feed)
        if out is None:
            bodies = [context._open_engine().body(each) for each in plan.outputs]
        elif isinstance(out, list | tuple) and len(out) == len(plan.outputs):
            bodies = [body_of(each, "each of out", context) for each in out]
        else:
            raise InvalidArgumentError(
                f"out must be a list of {len(plan.outputs)} tensors, one for each output"
            )
        self._enqueue(stream, plan, names, feed, bodies)
        return [ClTensor(context, body) for body in bodies] if out is None else list(out)

    def compile(self, shapes: Mapping[str, Sequence[int]] | None = None) -> ModelOperator:
        """The model as an operator, for inputs of these shapes. Those with no free extent may be left out."""
        model, context = self._open_model(), open_context(self.context)
        if not isinstance(shapes, Mapping | None):
            raise ArgumentTypeError(f"shapes must be a dict by name, not {type(shapes).__name__}")
        if (model := model.taking(shapes or ())).planned:
            raise UnsupportedConfigError(
                f"the input {min(model.planned)!r} decides a shape, so the model cannot be compiled ahead"
            )
        known = {**model.fixed_shapes(), **(shapes or {})}
        model.require_inputs(known)
        inputs = {name: TensorDescriptor(known[name], each.dtype) for name, each in model.inputs.items()}
        plan = self._plan(model.output_names, {name: Body(each) for name, each in inputs.items()})
        return ModelOperator(context, plan, inputs, model.output_names)

    def profile(self, input_feed: Feed, output_names: Sequence[str] | None = None) -> Profile:
        """Run the model a few times, and give the device's own record of one run."""
        feed = self._checked(input_feed, stream_of(None, self.context))
        return self._plan(self._outputs(output_names), feed).profile(feed)

    def _open_model(self) -> Model:
        self.context  # noqa: B018 (raises if closed)
        return self._model

    def _checked(self, given: Feed, stream: Stream) -> dict[str, Array | Body]:
        """Dense tensors and native arrays of the model's types, in its order."""
        if process.forked:
            process.refuse_after_fork()
        if not isinstance(given, Mapping):
            raise ArgumentTypeError(f"the inputs must be a dict by name, not {type(given).__name__}")
        model = self._model.taking(given)
        if given.keys() != model.dtypes.keys():
            model.require_inputs(given)
        feed: dict[str, Array | Body] = {}
        for name, dtype in model.dtypes.items():
            value = given[name]
            if type(value) is not np.ndarray or value.dtype != dtype:
                value = self._converted(model, name, value, stream)
            feed[name] = value
        return feed

    def _converted(self, model: Model, name: str, value: Any, stream: Stream) -> Array | Body:
        expected, what, engine = model.inputs[name], f"the input {name!r}", self.context._engine
        if isinstance(value, ClTensor):
            body = body_of(value, what, self.context)
            body.require_memory(what)
            descriptor = body.descriptor
            if descriptor.dtype != expected.dtype:
                raise ArgumentTypeError(f"{what} is {descriptor.dtype}; expected {expected}")
            if name in model.planned:
                return transfer.read(engine, body)
            if descriptor == (dense := TensorDescriptor(descriptor.shape, descriptor.dtype)):
                return body
            engine.service(copier).run(stream, (body, copy := engine.body(dense)))
            return copy
        array, dtype = transfer.numbers(value), model.dtypes[name]
        is_plain = not hasattr(value, "dtype")  # Python's numbers take the model's type, if they fit
        if is_plain and array.size and array.dtype.kind in "iu" and dtype.kind in "iu":
            for extreme in int(array.min()), int(array.max()):
                if not np.iinfo(dtype).min <= extreme <= np.iinfo(dtype).max:
                    raise InvalidArgumentError(f"{what} holds {extreme}; expected {expected}")
        elif array.dtype.name != expected.dtype and not (
            is_plain and (not array.size or np.can_cast(array.dtype, dtype, "same_kind"))
        ):
            raise ArgumentTypeError(f"{what} is {array.dtype.name}; expected {expected}")
        return array.astype(dtype, copy=False)

    def _outputs(self, given: Iterable[str] | None) -> tuple[str, ...]:
        """The names of the outputs to compute. It reads `given` once, since that may be an iterator."""
        every = self._model.output_names
        if given is None:
            return every
        if not isinstance(given, str) and np.iterable(given):
            names = tuple(given)
            if all(isinstance(name, str) for name in names):
                return names or every
        raise ArgumentTypeError(
            f"output_names must be a list of names, such as {list(every[:1])}, or None, not {given!r:.80}"
        )

    def _plan(self, outputs: tuple[str, ...], feed: Mapping[str, Array | Body]) -> ModelPlan:
        model = self._model.taking(feed)
        shapes = [each.descriptor.shape if isinstance(each, Body) else each.shape for each in feed.values()]
        key = outputs, *feed, *shapes, *[np.asarray(feed[name]).tobytes() for name in model.planned]
        try:
            self._plans.move_to_end(key)
            return self._plans[key]
        except KeyError:
            pass
        with self._planning:
            plan = self._plans.get(key) or self._compile(outputs, feed, dict(zip(feed, shapes, strict=True)))
            self._plans[key] = plan
            if len(self._plans) > self._max_plans:
                self._plans.popitem(last=False)
        return plan

    def _compile(
        self, outputs: Sequence[str], feed: Mapping[str, Array | Body], shapes: dict[str, tuple[int, ...]]
    ) -> ModelPlan:
        model = self._model.taking(feed)
        model.require_outputs(outputs)
        model.require_shapes(shapes)
        known = {name: np.array(feed[name]) for name in model.planned}
        for name, array in known.items():
            if array.size > MOST_PLANNED_ELEMENTS:
                raise InvalidArgumentError(
                    f"the input {name!r} decides a shape, so is limited to {MOST_PLANNED_ELEMENTS} elements"
                )
        others = {name: shape for name, shape in shapes.items() if name not in known}
        try:
            return ModelPlan(self.context, model, self._weights, others, known, outputs)
        except InvalidArgumentError as error:
            if (disagreement := model.disagreement(shapes)) is None:
                raise
            raise InvalidArgumentError(f"{disagreement}; {error}") from None

    def _enqueue(
        self,
        stream: Stream,
        plan: ModelPlan,
        output_names: Sequence[str],
        feed: Mapping[str, Array | Body],
        outputs: Sequence[Body],
    ) -> None:
        engine = self.context._engine
        for name, body, expected in zip(output_names, outputs, plan.outputs, strict=True):
            body.require_memory(f"the tensor for the output {name!r}")
            if body.descriptor != expected:
                raise InvalidArgumentError(
                    f"the tensor for the output {name!r} is {body.descriptor}; expected {expected}"
                )
        inputs = []
        for name, descriptor in plan.inputs.items():
            if not isinstance(given := feed[name], Body):
                array, given = given, engine.body(descriptor)
                transfer.write(engine, given, array)
            inputs.append(given)
        plan.enqueue(stream, inputs, outputs)

    def _release(self) -> None:
        self._plans = OrderedDict()
        self._model = self._weights = None  # type: ignore[assignment]
