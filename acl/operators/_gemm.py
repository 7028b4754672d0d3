"""The Gemm operator, and `gemm`, which configures one as it is needed."""

from collections.abc import Mapping
from typing import Any

from acl import configs
from acl.core import (
    IContext,
    InvalidArgumentError,
    InvalidStateError,
    Slot,
    TensorDescriptor,
    flag,
    instance,
    real,
)
from acl.kernels import FAMILIES, GemmConfig
from acl.operators._activation import ActivationLike, activation_function
from acl.operators._gemm_work import GemmSpec, GemmWork
from acl.operators._operator import Operator, descriptor_argument, filled, new_body, open_context
from acl.operators._selection import ConfigSource
from acl.runtime import Body, ClQueue, ClTensor, Context, Engine, Plan, Stream, body_of, stream_of

_SLOTS = {"a": Slot.A, "b": Slot.B, "c": Slot.C, "bias": Slot.BIAS, "out": Slot.DST}
_MAX_REMEMBERED = 256


class Gemm(Operator):
    """out = activation(alpha * a @ b + beta * c + bias), configured once for the given descriptors.

    Batches, `c` and `bias` broadcast as in NumPy. `beta` is 1 unless given, and with 0, `c` is not read.
    Without an `out` descriptor the output may have any strides. With `constant_rhs`, `b` is packed once.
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
        function = activation_function(activation)
        constant_rhs = flag("constant_rhs", constant_rhs)
        spec = GemmSpec.of(given, real("alpha", alpha), _beta(beta, c), function, constant_rhs)
        self._work = GemmWork(context._engine, spec, _config_argument(config))
        self._spec, self._given = spec, frozenset(given)
        self._wanted = [(name, int(_SLOTS[name])) for name in spec.tensors]
        super().__init__(context)

    @property
    def config(self) -> GemmConfig:
        return self._last_choice[0] if self._work is None else self._work.config

    @property
    def config_source(self) -> ConfigSource:
        return self._last_choice[1] if self._work is None else self._work.config_source

    @property
    def notes(self) -> tuple[str, ...]:
        """Ways in which the kernel differs from what its config says."""
        return FAMILIES[self.config.family].notes(self.config)

    @property
    def output_descriptor(self) -> TensorDescriptor:
        return self._spec.tensors["out"]

    def prepare(self, b: ClTensor, queue: ClQueue | None = None) -> None:
        """Pack `b` as it is now. Later runs use this copy, and may leave `b` out."""
        context = self.context
        if not self._spec.constant_rhs:
            raise InvalidStateError("there is nothing to prepare; configure the Gemm with constant_rhs=True")
        self._work.prepare(stream_of(queue, context), body_of(b, "b", context))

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
        bodies = [
            body_of(a, "a", context),
            None if b is None and spec.constant_rhs else body_of(b, "b", context),
        ]
        if c is not None or bias is not None or len(self._wanted) > 3:
            for name, tensor in (("c", c), ("bias", bias)):
                if name in spec.tensors:
                    bodies.append(body_of(tensor, name, context))
                elif tensor is not None and name not in self._given:
                    raise InvalidArgumentError(f"{name} was passed, but the Gemm was configured without one")
        result = new_body(context, spec.tensors["out"]) if out is None else body_of(out, "out", context)
        bodies.append(result)
        self._work.run(stream_of(queue, context), bodies)
        return ClTensor(context, result) if out is None else out

    def _run_slots(self, stream: Stream, slots: Mapping[int, Body]) -> None:
        if self._spec.constant_rhs and Slot.B not in slots:
            slots = {**slots, Slot.B: None}  # type: ignore[dict-item]
        self._work.run(stream, filled(slots, self._wanted))

    def _open_plan(self) -> Plan:
        self.context._engine  # noqa: B018 (raises if closed)
        return self._work.plan

    def _release(self) -> None:
        self._last_choice: tuple[GemmConfig, ConfigSource] = self.config, self.config_source
        self._work = None  # type: ignore[assignment]


class _Remembered(dict[object, GemmWork]):
    """The products that `gemm` has configured, the latest used last."""

    def __init__(self, engine: Engine) -> None:
        super().__init__()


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

    key = tuple([(name, body.descriptor._key) for name, body in bodies.items()]), options, config
    remembered = engine.service(_Remembered)
    with engine.lock:
        if (work := remembered.pop(key, None)) is not None:
            remembered[key] = work
    if work is None:
        given = {name: body.descriptor for name, body in bodies.items()}
        work = GemmWork(engine, GemmSpec.of(given, *options), config)
        with engine.lock:
            remembered[key] = work
            if len(remembered) > _MAX_REMEMBERED:
                del remembered[next(iter(remembered))]

    if out is None:
        bodies["out"] = new_body(context, work.spec.tensors["out"])
    work.run(stream, [bodies[name] for name in work.spec.tensors])
    return ClTensor(context, bodies["out"]) if out is None else out


def _beta(given: float | None, c: object) -> float:
    return float(c is not None) if given is None else real("beta", given)


def _config_argument(config: Any) -> GemmConfig | None:
    if config is None:
        return None
    if isinstance(config, str):
        return configs.parse(config)
    if not hasattr(instance("config", config, GemmConfig, "see acl.configs"), "family"):
        raise InvalidArgumentError("config must be that of a kernel family; see acl.configs")
    return config  # type: ignore[no-any-return]
