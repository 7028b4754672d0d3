"""Session."""

import itertools
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from acl._factory import create_context
from acl.core import (
    ArgumentTypeError,
    Array,
    Child,
    DeviceInfo,
    InvalidArgumentError,
    Recent,
    TensorDescriptor,
    UnsupportedConfigError,
    integer,
)
from acl.onnx._compiled import ModelOperator
from acl.onnx._cutting import Form
from acl.onnx._graph import ModelMetadata, ValueInfo
from acl.onnx._model import Model, as_dims
from acl.onnx._pictures import Picture
from acl.onnx._plan import Planning, sequel_of, whole_program
from acl.onnx._profile import Profile, joined, profile
from acl.onnx._reader import ModelLike
from acl.onnx._run import Launcher, Run, shape_of
from acl.onnx._stage import Stage
from acl.onnx._staging import Staging
from acl.onnx._value import Value
from acl.onnx._weights import Weights
from acl.operators import open_context
from acl.runtime import (
    MAX_PLANS,
    Body,
    ClQueue,
    ClTensor,
    Context,
    Program,
    Shapes,
    Stream,
    body_of,
    copier,
    process,
    stream_of,
    transfer,
)

Feed = Mapping[str, Any]

PROVIDER_NAME = "AclOpenCLExecutionProvider"
_SHAPES_REMEMBERED = 64


class Session(Child[Context]):
    """An ONNX model on a device, called like onnxruntime's InferenceSession. It is safe in several threads.

    `model` is a path, bytes or a ModelProto. Its symbolic extents are bound at each run. A plan holds for
    a range of them, and the latest `max_plans` are kept. Without a `context`, the session makes its own.
    With `precision="f16"`, the nodes that `keep_f32` names, perhaps with wildcards, still run in f32.
    The inputs that `pictures` names take uint8 (batch, height, width, bytes of a pixel) in place of floats.
    """

    def __init__(
        self,
        model: ModelLike,
        *,
        context: Context | None = None,
        precision: Literal["f32", "f16"] = "f32",
        keep_f32: Iterable[str] = (),
        max_plans: int = 16,
        pictures: Mapping[str, Picture] | None = None,
    ) -> None:
        if precision not in ("f32", "f16"):
            raise InvalidArgumentError(f"precision is {precision!r}; expected 'f32' or 'f16'")
        self._precision, self._max_plans = precision, integer("max_plans", max_plans)
        if self._max_plans < 1:
            raise InvalidArgumentError(f"max_plans is {max_plans}; expected 1 or more")
        context = None if context is None else open_context(context)
        self._model = Model.load(model, precision == "f16", keep_f32, pictures)
        context = context or create_context()
        self._weights = Weights(context._engine)
        self._stages: Recent[object, Stage] = Recent(self._max_plans)  # the first of each kind of run
        self._latest: Recent[object, tuple[Stage, Program, Shapes]] = Recent(_SHAPES_REMEMBERED)
        self._draws = itertools.count()
        self._staging, self._planning = Staging(context._engine), threading.Lock()
        super().__init__(context)

    @property
    def precision(self) -> str:
        return self._precision

    @property
    def plan_count(self) -> int:
        """The plans that are kept now."""
        return sum(each.plan_count for first in self._stages.values() for each in first.with_sequels())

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

    def get_modelmeta(self) -> ModelMetadata:
        metadata = self._open_model().graph.metadata
        return replace(metadata, custom_metadata_map=dict(metadata.custom_metadata_map))

    def get_providers(self) -> list[str]:
        """For code that asks onnxruntime's sessions where they run."""
        return [PROVIDER_NAME]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER_NAME: {"device": self.context.device.name, "precision": self._precision}}

    def run(
        self, output_names: Sequence[str] | None, input_feed: Feed, run_options: Any = None
    ) -> list[Array]:
        """The named outputs, or all, as new arrays. Each input is an array or a tensor of the context.

        Another thread can end the loops of a run by setting `terminate` on its `run_options`.
        """
        feed = self._checked(input_feed, stream_of(None, self.context))
        return self._staging.run(
            *self._plan(self._outputs(output_names), feed, self._staging.run, run_options)
        )

    def run_on_device(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        *,
        out: Sequence[ClTensor] | None = None,
        queue: ClQueue | None = None,
    ) -> list[ClTensor]:
        """Like `run`, but only enqueues the work, and gives tensors: those of `out`, or new ones.

        It does wait for any values that decide shapes or branches.
        """
        context = self.context
        stream = stream_of(queue, context)
        feed = self._checked(input_feed, stream)
        program, shapes, inputs = self._plan(self._outputs(output_names), feed, self._staging.run)
        if out is None:
            bodies = [context._open_engine().body(each) for each in shapes.outputs]
        elif isinstance(out, list | tuple) and len(out) == len(shapes.outputs):
            bodies = [body_of(each, "each of out", context) for each in out]
        else:
            raise InvalidArgumentError(
                f"out must be a list of {len(shapes.outputs)} tensors, one for each output"
            )
        program.run(stream, self._on_device(shapes, inputs) + bodies)
        return [ClTensor(context, body) for body in bodies] if out is None else list(out)

    def compile(self, shapes: Mapping[str, Sequence[int] | TensorDescriptor] | None = None) -> ModelOperator:
        """The model as an operator, for inputs of these shapes, which may have Dims.

        Those with no free extent may be left out. A descriptor in place of a shape gives a picture's strides.
        """
        return ModelOperator(self.context, *self._whole(shapes, self.context.device))

    def _whole(
        self, shapes: Mapping[str, Sequence[int] | TensorDescriptor] | None, device: DeviceInfo
    ) -> tuple[Program, Sequence[str], Sequence[str]]:
        """The model as one program, with the names of its inputs and outputs. Nothing is compiled."""
        model, context = self._open_model(), open_context(self.context)
        if not isinstance(shapes, Mapping | None):
            raise ArgumentTypeError(f"shapes must be a dict by name, not {type(shapes).__name__}")
        model = model.taking(shapes or ())
        for name in model.settings:
            raise UnsupportedConfigError(
                f"the input {name!r} is float64, so the model cannot be compiled ahead"
            )
        known = {**model.fixed_shapes(), **(shapes or {})}
        model.require_inputs(known)
        inputs = {name: model.layout_of(name, known[name]) for name in model.inputs}
        model.require_shapes({name: each.shape for name, each in inputs.items()})
        program = whole_program(Planning(context, device, model, self._weights, MAX_PLANS), inputs)
        return program, list(inputs), model.output_names

    def _general(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, list[int]]:
        """With the Dims for which a run at these shapes is planned."""
        general = self._open_model().taking(shapes).general_shapes(shapes)
        return {name: as_dims(shape) for name, shape in general.items()}

    def profile(self, input_feed: Feed, output_names: Sequence[str] | None = None) -> Profile:
        """Run the model a few times, and give the device's own record of one run."""
        feed = self._checked(input_feed, stream_of(None, self.context))
        parts = []

        def launch(program: Program, shapes: Shapes, inputs: Sequence[Array | Body], kept: int) -> list[Any]:
            parts.append(profile(program, shapes, self._on_device(shapes, inputs)))
            return self._staging.run(program, shapes, inputs, kept)

        program, shapes, inputs = self._plan(self._outputs(output_names), feed, launch)
        return joined([*parts, profile(program, shapes, self._on_device(shapes, inputs))])

    def _open_model(self) -> Model:
        self.context  # noqa: B018 (raises if closed)
        return self._model

    def _checked(self, given: Feed, stream: Stream) -> dict[str, Array | Body]:
        """Tensors, dense unless they are pictures, and native arrays of its types, in the model's order."""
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
            dense = TensorDescriptor(descriptor.shape, descriptor.dtype)
            if descriptor == dense or name in model.pictures:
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

    def _plan(
        self, outputs: tuple[str, ...], feed: dict[str, Array | Body], launch: Launcher, options: Any = None
    ) -> tuple[Program, Shapes, list[Array | Body]]:
        """Run all but the last stage. Gives the program of that one, and its inputs."""
        stage, program, sized, is_only = self._first_stage(outputs, feed)
        if is_only:
            return program, sized, list(feed.values())
        return Run(self.context._engine, launch, self._draws, options).up_to_last(stage, feed, {})

    def _first_stage(
        self, outputs: tuple[str, ...], feed: dict[str, Array | Body]
    ) -> tuple[Stage, Program, Shapes, bool]:
        """With its program, and whether that takes the feed as it is and gives the outputs."""
        model, names = self._model.taking(feed), tuple(feed)
        settings = {name: np.array(feed[name]) for name in model.settings}
        shapes = [*map(shape_of, feed.values())]
        strides = _strides_of(feed, model.pictures) if model.pictures else {}
        kind = outputs, names, *[each.tobytes() for each in settings.values()], *strides.items()
        if (found := self._latest.get(key := (kind, *shapes))) is None:
            with self._planning:
                given = dict(zip(names, shapes, strict=True))
                found = self._find(model, kind, outputs, settings, given, strides)
                self._latest.put(key, found)
        stage, program, sized = found
        return stage, program, sized, stage.tensors == names and sequel_of(sized) is None

    def _find(
        self,
        model: Model,
        kind: object,
        outputs: tuple[str, ...],
        settings: Mapping[str, Array],
        shapes: dict[str, tuple[int, ...]],
        strides: Mapping[str, tuple[int, ...]],
    ) -> tuple[Stage, Program, Shapes]:
        model.require_shapes(shapes)
        given = {name: shape for name, shape in shapes.items() if name not in settings}
        general = model.general_shapes(given)
        if (stage := self._stages.get(key := (kind, *general.values()))) is None:
            model.require_outputs(outputs)
            forms: dict[str, Form] = {
                name: TensorDescriptor(as_dims(shape), model.inputs[name].dtype, strides.get(name))
                for name, shape in general.items()
            }
            forms |= {name: Value(array, None) for name, array in settings.items()}
            planning = Planning(self.context, self.context.device, model, self._weights, self._max_plans)
            stage = Stage(planning, model.graph.needed_for(outputs)[0], forms, outputs)
        before = stage.variants
        try:
            program, found = stage.plan(tuple(given.get(name, ()) for name in stage.tensors))
        except InvalidArgumentError as error:
            if (disagreement := model.disagreement(shapes)) is None:
                raise
            raise InvalidArgumentError(f"{disagreement}; {error}") from None
        self._stages.put(key, stage)
        if stage.variants != before:
            self._latest = Recent(_SHAPES_REMEMBERED)  # which would keep dropped plans alive
            for other, each in self._stages.items():
                if sum(x.plan_count for x in self._stages.values()) > self._max_plans and each is not stage:
                    self._stages.drop(other)
        return stage, program, found

    def _on_device(self, shapes: Shapes, inputs: Sequence[Array | Body]) -> list[Body]:
        engine, bodies = self.context._engine, []
        for given, descriptor in zip(inputs, shapes.inputs, strict=True):
            bodies.append(given if isinstance(given, Body) else engine.body(descriptor))
            if not isinstance(given, Body):
                transfer.write(engine, bodies[-1], given)
        return bodies

    def _release(self) -> None:
        self._stages = self._latest = Recent(0)  # type: ignore[assignment]
        self._model = self._weights = self._staging = None  # type: ignore[assignment]


def _strides_of(feed: Mapping[str, Array | Body], names: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """Those of the named tensors that are not dense. A stride that is never used is 0."""
    layouts = {name: value.descriptor for name in names if isinstance(value := feed[name], Body)}
    return {name: each._steps for name, each in layouts.items() if not each.is_dense}
