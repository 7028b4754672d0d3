"""A configured matrix product, without the handle that users hold."""

import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from weakref import WeakValueDictionary

from acl.core import (
    FLOATS,
    DataType,
    DeviceInfo,
    InvalidArgumentError,
    Layout,
    Recipe,
    TensorDescriptor,
    TuningMode,
)
from acl.graph import ActivationFunction, ProductShape, check_addend
from acl.kernels import PACKED, GemmConfig, GemmProblem, GemmRecipe, generate, lower
from acl.operators._operator import require_layouts
from acl.operators._selection import choose, features
from acl.operators._tuned import tune
from acl.runtime import Body, Engine, Plan, Runner, Storage, Stream, require_distinct_elements


@dataclass(frozen=True)
class GemmSpec:
    """A checked request. `tensors` has a, b, then c and bias if they are read, then out."""

    shape: ProductShape
    tensors: Mapping[str, TensorDescriptor]
    alpha: float
    beta: float
    activation: ActivationFunction | None
    constant_rhs: bool
    out_is_fixed: bool

    @classmethod
    def of(
        cls,
        given: Mapping[str, TensorDescriptor],
        alpha: float = 1.0,
        beta: float = 0.0,
        activation: ActivationFunction | None = None,
        constant_rhs: bool = False,
    ) -> "GemmSpec":
        a, b = given["a"], given["b"]
        shape, tensors = ProductShape.of(a, b), {"a": a, "b": b}
        if beta and "c" not in given:
            raise InvalidArgumentError(f"beta is {beta:g}, but there is no c for it to scale")
        for name, dtypes in (("c", {a.dtype}), ("bias", {a.dtype, DataType.FLOAT32})):
            if name in given:
                check_addend(name, given[name], shape, dtypes)
                if name == "bias" or beta:
                    tensors[name] = given[name]
        out = tensors["out"] = given.get("out") or TensorDescriptor(shape.result, a.dtype)
        if (out.shape, out.dtype) != (shape.result, a.dtype):
            raise InvalidArgumentError(
                f"out is {out.dtype} {out.shape}, but the result is {a.dtype} {shape.result}"
            )
        require_distinct_elements("out", out)
        return cls(shape, tensors, alpha, beta, activation, constant_rhs, "out" in given)

    def problem(self, actual: Mapping[str, Layout]) -> GemmProblem:
        """The problem for some tensors as they really lie, and the others as configured."""
        actual = {name: layout for name, layout in actual.items() if name != PACKED["b"]}
        require_layouts(actual, self.tensors, "" if self.out_is_fixed else "out")
        layouts = {name: actual.get(name) or Layout(descriptor) for name, descriptor in self.tensors.items()}
        return lower(self.shape, layouts, self.alpha, self.beta, self.activation, self.constant_rhs)


class _PackedWeights(WeakValueDictionary[object, Storage]):
    """Packed right matrices, by their source's identity and contents and by the way they were packed."""

    def __init__(self, engine: Engine) -> None:
        super().__init__()


class GemmWork:
    def __init__(self, engine: Engine, spec: GemmSpec, config: GemmConfig | None = None) -> None:
        self.engine, self.spec = engine, spec
        self._weights: tuple[object, Body] | None = None
        self._tuning, self._changing = TuningMode.NONE, threading.Lock()
        self._choose(config)

    def run(self, stream: Stream, bodies: Sequence[Body | None]) -> None:
        """`bodies` follows `spec.tensors`. A constant b may be None once it has been prepared."""
        if self.spec.constant_rhs:
            bodies = [bodies[0], self._packed(stream, bodies[1]), *bodies[2:]]
        elif stream.tuning > self._tuning:
            with self._changing:
                self._tune(stream)
        self._runner.run(stream, bodies)  # type: ignore[arg-type]

    def prepare(self, stream: Stream, b: Body) -> Body:
        b.require_memory("b")
        with self._changing:
            if self._weights is None:  # packed weights fix the config
                self._tune(stream)
            return self._pack(stream, b)

    def _choose(self, config: GemmConfig | None) -> None:
        spec = self.spec
        stated = spec.shape.m, math.prod(spec.shape.batch)
        self.config, self.config_source, self.plan = choose(
            self.engine, spec.problem({}), self._build, config, stated
        )

    def _tune(self, stream: Stream) -> None:
        if stream.tuning > self._tuning and self.config_source in ("built-in", "tuned"):
            problem = self.spec.problem({})
            stream.finish()  # so that the device is quiet
            tune(self.engine, FLOATS[problem.dtype], features(problem), stream.tuning)
            self._choose(None)
        self._tuning = max(self._tuning, stream.tuning)

    def _pack(self, stream: Stream, b: Body) -> Body:
        source, shared = b.storage, self.engine.service(_PackedWeights)
        recipe = self._packer.plan(
            [Layout(b.descriptor, b.alignment), Layout(self._packed_descriptor)]
        ).recipe
        key = _identity(b), source.version, recipe
        trackable = source.is_tracked
        storage = shared.get(key) if trackable else None
        packed = Body(self._packed_descriptor, storage or self.engine.storage(self._packed_descriptor.size))
        if storage is None:
            self._packer.run(stream, (b, packed))
            if trackable:
                shared[key] = packed.storage
        self._weights = _identity(b), packed
        return packed

    def _packed(self, stream: Stream, b: Body | None) -> Body:
        weights = self._weights
        if weights is None:
            if b is None:
                raise InvalidArgumentError("b is missing, and none has been prepared")
            return self.prepare(stream, b)
        if b is not None and (b.place is None or _identity(b) != weights[0]):
            raise InvalidArgumentError(
                "b is not the tensor that was packed as a constant; call prepare(b) first"
            )
        return weights[1]

    def _build(self, config: GemmConfig) -> Plan:
        engine, spec = self.engine, self.spec
        layouts = {name: Layout(descriptor) for name, descriptor in spec.tensors.items()}
        inputs = list(layouts)[:-1]
        if spec.constant_rhs:
            self._packed_descriptor = TensorDescriptor(
                _recipe(spec, config, {}, engine.info).packed_bytes, "uint8"
            )
            self._packer = Runner(engine, ["b"], [PACKED["b"]], partial(_prepare, spec, config))
            self._packer.plan([layouts["b"], Layout(self._packed_descriptor)])
            inputs[1], layouts["b"] = PACKED["b"], Layout(self._packed_descriptor)
        runner = Runner(engine, inputs, ["out"], partial(_run, spec, config), ["c", "bias"])
        plan, self._runner = runner.plan(list(layouts.values())), runner
        return plan


def _identity(body: Body) -> object:
    return body.storage.serial, body.place


def _recipe(
    spec: GemmSpec, config: GemmConfig, layouts: Mapping[str, Layout], device: DeviceInfo
) -> GemmRecipe:
    return generate(spec.problem(layouts), config, device)


def _run(spec: GemmSpec, config: GemmConfig, layouts: Mapping[str, Layout], device: DeviceInfo) -> Recipe:
    return _recipe(spec, config, layouts, device).run


def _prepare(spec: GemmSpec, config: GemmConfig, layouts: Mapping[str, Layout], device: DeviceInfo) -> Recipe:
    return _recipe(spec, config, layouts, device).prepare
