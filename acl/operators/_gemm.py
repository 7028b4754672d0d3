"""The Gemm operator, and `gemm`, which configures one as it is needed."""

import threading
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from acl import configs
from acl.core import (
    IContext,
    InvalidArgumentError,
    InvalidStateError,
    Launch,
    Layout,
    Recent,
    Slot,
    TensorDescriptor,
    flag,
    instance,
    real,
    require_layout,
)
from acl.heuristics import ConfigSource
from acl.kernels import FAMILIES, GemmConfig
from acl.operators._activation import ActivationLike, activation_function
from acl.operators._gemm_spec import GemmSpec
from acl.operators._operator import Operator, descriptor_argument, filled, new_body, open_context
from acl.runtime import (
    Body,
    ClQueue,
    ClTensor,
    Context,
    Engine,
    Held,
    Program,
    Stream,
    as_held,
    body_of,
    copier,
    stream_of,
)

_SLOTS = {"a": Slot.A, "b": Slot.B, "c": Slot.C, "bias": Slot.BIAS, "out": Slot.DST}
_MAX_REMEMBERED = 256


class Gemm(Operator):
    """out = activation(alpha * a @ b + beta * c + bias), configured once for the given descriptors.

    Batches, `c` and `bias` broadcast as in NumPy. `beta` is 1 unless given, and with 0, `c` is not read.
    Sizes may be Dims. Without an `out` descriptor the output may have any strides.
    With `constant_rhs`, `b` is packed once.
    """

    def __init__(
        self,
        ctx: IContext,
        a: TensorDescriptor,
        b: TensorDescriptor,
        c: TensorDescriptor | None = None,
        *,
        alpha: float = 1.0,
        beta: float | None = None,
        bias: TensorDescriptor | None = None,
        activation: ActivationLike | None = None,
        constant_rhs: bool = False,
        config: GemmConfig | str | None = None,
        out: TensorDescriptor | None = None,
    ) -> None:
        context = open_context(ctx)
        optional = {name: each for name, each in (("c", c), ("bias", bias), ("out", out)) if each is not None}
        given = {name: descriptor_argument(name, each) for name, each in {"a": a, "b": b, **optional}.items()}
        function, constant_rhs = activation_function(activation), flag("constant_rhs", constant_rhs)
        spec = GemmSpec(
            given, real("alpha", alpha), _beta(beta, c), function, _config_argument(config), constant_rhs
        )
        self._spec, self._held = spec, dict[str, Held]()
        self._packed: object = None  # which tensor
        self._preparing = threading.Lock()
        self._slots = [(name, int(_SLOTS[name])) for name in (*spec.inputs, "out")]
        self._configure(spec.program(context._engine, self._held))
        super().__init__(context)

    @property
    def config(self) -> GemmConfig:
        return self._choice()[0]

    @property
    def config_source(self) -> ConfigSource:
        return self._choice()[1]

    @property
    def notes(self) -> tuple[str, ...]:
        """Ways in which the kernel differs from what its config says."""
        return FAMILIES[self.config.family].notes(self.config, self._choice()[2])

    @property
    def output_descriptor(self) -> TensorDescriptor:
        return self._spec.output

    def prepare(self, b: ClTensor, queue: ClQueue | None = None) -> None:
        """Pack `b` as it is now. Later runs use this copy, and may leave `b` out."""
        context = self.context
        if not self._spec.constant_rhs:
            raise InvalidStateError("there is nothing to prepare; configure the Gemm with constant_rhs=True")
        self._prepare(stream_of(queue, context), body_of(b, "b", context))

    def __call__(
        self,
        a: ClTensor,
        b: ClTensor | None = None,
        c: ClTensor | None = None,
        *,
        bias: ClTensor | None = None,
        out: ClTensor | None = None,
        queue: ClQueue | None = None,
    ) -> ClTensor:
        """Enqueue one product, and return `out`, or a new tensor."""
        context, spec = self._context or self.context, self._spec  # the property only to raise its error
        bodies, stream = [body_of(a, "a", context)], stream_of(queue, context)
        if spec.constant_rhs:
            self._require_packed(stream, None if b is None else body_of(b, "b", context))
        else:
            bodies.append(body_of(b, "b", context))
        if c is not None or bias is not None or len(self._slots) > len(bodies) + 1:
            for name, tensor in (("c", c), ("bias", bias)):
                if name in spec.inputs:
                    bodies.append(body_of(tensor, name, context))
                elif tensor is not None and name not in spec.given:
                    raise InvalidArgumentError(f"{name} was passed, but the Gemm was configured without one")
        return _run(self._program, context, stream, bodies, out)

    def _run_slots(self, stream: Stream, slots: Mapping[int, Body]) -> None:
        if self._spec.constant_rhs:
            self._require_packed(stream, slots.get(Slot.B))
        self._program.run(stream, filled(slots, self._slots))

    def _require_packed(self, stream: Stream, b: Body | None) -> None:
        if self._packed is None:
            if b is None:
                raise InvalidArgumentError("b is missing, and none has been prepared")
            self._prepare(stream, b)
        elif b is not None and (b.place is None or (b.storage.serial, b.place) != self._packed):
            raise InvalidArgumentError(
                "b is not the tensor that was packed as a constant; call prepare(b) first"
            )

    def _prepare(self, stream: Stream, b: Body) -> None:
        program, engine, identity = self._program, self._program.engine, b
        b.require_memory("b")
        require_layout("b", b.descriptor, self._spec.given["b"])
        if self._spec.copies_right:
            b = engine.body(TensorDescriptor(b.descriptor.shape, b.descriptor.dtype))
            engine.service(copier).run(stream, (identity, b))
        with self._preparing:
            shapes = program.at(self._shown.compiled.known.sizes)
            layouts = [*map(Layout, (*shapes.inputs, *shapes.outputs))]
            if self._spec.is_fixed:
                self._held["b"] = Held(None, _changed)
                program.variant(shapes, layouts, stream)
                program.may_tune = False  # packed weights fix the config
            self._held["b"] = held = as_held(b)
            program.forget_held()
            self._resident = program.plan(shapes.sizes).hold(stream)
            self._held["b"] = held._replace(fetch=_changed) if self._spec.is_fixed else held
            self._packed = identity.storage.serial, identity.place

    def _choice(self) -> tuple[GemmConfig, ConfigSource, Sequence[Launch]]:
        if self._program is None:
            return self._last_choice
        variant = self._program.variants.get({}, self._shown.compiled.known.sizes) or self._shown
        for choice in variant.compiled.choices:
            if isinstance(choice.config, GemmConfig):
                return choice.config, choice.source, variant.compiled.recipe.launches
        config = self._spec.config
        return (config, "explicit", ()) if config else (configs.NativeConfig(), "built-in", ())

    def _release(self) -> None:
        self._last_choice = self._choice()
        self._held, self._resident = {}, []
        super()._release()


def _changed() -> Body:
    raise InvalidStateError(
        "b was packed for another config, and may have changed since; call prepare(b) again"
    )


def _run(
    program: Program, context: Context, stream: Stream, bodies: list[Body], out: ClTensor | None
) -> ClTensor:
    result = (
        new_body(context, program.shapes(bodies).outputs[0]) if out is None else body_of(out, "out", context)
    )
    bodies.append(result)
    program.run(stream, bodies)
    return ClTensor(context, result) if out is None else out


class _Remembered(Recent[object, tuple[Program, Collection[str]]]):
    """The products that `gemm` has configured, each with the names of its inputs."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(_MAX_REMEMBERED)


def gemm(
    a: ClTensor,
    b: ClTensor,
    c: ClTensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float | None = None,
    bias: ClTensor | None = None,
    activation: ActivationLike | None = None,
    config: GemmConfig | str | None = None,
    out: ClTensor | None = None,
    queue: ClQueue | None = None,
) -> ClTensor:
    """Enqueue activation(alpha * a @ b + beta * c + bias), and return `out`, or a new tensor."""
    context: Context = instance("a", a, ClTensor, "ctx.tensor() makes one from an array").context
    engine, stream = context._engine, stream_of(queue, context)
    bodies = {"a": a._body, "b": body_of(b, "b", context)}
    for name, tensor in (("c", c), ("bias", bias), ("out", out)):
        if tensor is not None:
            bodies[name] = body_of(tensor, name, context)
    options = real("alpha", alpha), _beta(beta, c), activation_function(activation)
    config = _config_argument(config)

    constant = (weights := bodies["b"]).place is not None and weights.storage.is_constant
    key = tuple([(name, body.descriptor._key) for name, body in bodies.items()]), options, config, constant
    remembered = engine.service(_Remembered)
    if (found := remembered.get(key)) is None:
        spec = GemmSpec({name: body.descriptor for name, body in bodies.items()}, *options, config)
        found = remembered.put(key, (spec.program(engine, None, constant), spec.inputs))
    return _run(found[0], context, stream, [bodies[name] for name in found[1]], out)


def _beta(given: float | None, c: object) -> float:
    return float(c is not None) if given is None else real("beta", given)


def _config_argument(config: Any) -> GemmConfig | None:
    if config is None:
        return None
    if isinstance(config, str):
        config = configs.parse(config)
    if not hasattr(instance("config", config, GemmConfig, "see acl.configs"), "family"):
        raise InvalidArgumentError("config must be that of a kernel family; see acl.configs")
    return config  # type: ignore[no-any-return]
