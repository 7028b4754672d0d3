"""One stage of a model as work for the compiler."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast
from weakref import WeakValueDictionary

import numpy as np

from acl.compiler import Options
from acl.core import (
    AclError,
    Assumptions,
    Atom,
    DataType,
    DeviceInfo,
    Recent,
    Signature,
    TensorDescriptor,
    UnsupportedConfigError,
    current,
    logger,
    substituted,
    with_fixed,
)
from acl.graph import Graph, Input, Node, ancestry
from acl.onnx._builder import Builder
from acl.onnx._cutting import Cut, Cutter, Form, Images, Loop
from acl.onnx._graph import DRAWS, ModelNode
from acl.onnx._model import Model
from acl.onnx._value import Value, from_nhwc
from acl.onnx._weights import Weights
from acl.runtime import Context, Program, Shapes, Work

# How far packing may enlarge the weights: a CPU widens f16, and tensor cores take f32 as three of bf16.
_PACKING_SHARE, _LEAST_PACKING_ROOM = 1 / 6, 1 << 20


@dataclass(frozen=True)
class Planning:
    """What the stages of a run share. `stages` lets several lead to one, if they leave it the same work."""

    context: Context
    device: DeviceInfo  # the context's, unless the model is exported for another
    model: Model
    weights: Weights
    max_plans: int
    stages: WeakValueDictionary[object, Any] = field(default_factory=WeakValueDictionary)


@dataclass(frozen=True)
class Sequel:
    """What follows a stage. Its outputs are the values `made`, of which the last `kept` stay on the device.

    The host reads `read`, or runs the loop. Then `nodes` are left, which are `given` all else that they need.
    """

    made: tuple[str, ...]
    kept: int
    read: Sequence[str]
    loop: Loop | None
    nodes: Sequence[ModelNode]
    given: Mapping[str, Form]
    stages: Recent[object, Any]  # those that have followed it


@dataclass(frozen=True)
class StageWork(Work):
    sequel: Sequel | None = None


def sequel_of(shapes: Shapes) -> Sequel | None:
    return cast(StageWork, shapes.work).sequel


def input_label(name: str) -> str:
    return f"the input {name!r}"


def _output_labels(names: Sequence[str]) -> list[str]:
    return [f"the output {name!r}" + " again" * names[:place].count(name) for place, name in enumerate(names)]


def whole_program(planning: Planning, inputs: Mapping[str, TensorDescriptor]) -> Program:
    """The model as one program. It raises if the host would have to act in the middle."""
    graph = planning.model.graph
    if drawing := [node for node in graph.nodes if DRAWS in node.inputs]:
        raise UnsupportedConfigError(
            f"the node {drawing[0].label!r} draws random numbers, so the model cannot be compiled ahead"
        )
    lowering = StageLowering(planning, graph.nodes, inputs, graph.output_names, is_whole=True)
    signature = Signature({input_label(name): each for name, each in inputs.items()})
    return Program(planning.context._engine, signature, _output_labels(graph.output_names), lowering.define)


@dataclass
class StageLowering:
    planning: Planning
    nodes: Sequence[ModelNode]
    given: Mapping[str, Form]
    outputs: Sequence[str]
    is_whole: bool = False  # no stage may follow
    takes_dims: bool = True

    def define(self, fixed: Mapping[Atom, int]) -> StageWork:
        """If the nodes cannot be lowered with Dims, they are lowered for these sizes alone."""
        assumed, reason = current(), None
        if self.takes_dims and len(fixed) < len(assumed.sizes):
            try:
                with Assumptions(assumed.sizes, assumed).opened() as trial:
                    return self._work(fixed, trial)
            except AclError as error:
                reason = str(error)
        for symbol, value in assumed.sizes:
            assumed.narrow(symbol, value, value)
        work = self._work(dict(assumed.sizes), assumed)
        if reason is not None:
            logger.info("the model will be planned for each size: %s", reason)
            self.takes_dims = False
        return work

    def _work(self, fixed: Mapping[Atom, int], assumed: Assumptions) -> StageWork:
        model, origins = self.planning.model, _Origins()
        builder = Builder(self.planning.context, self.planning.device)
        values = {name: Value(array, builder) for name, array in model.graph.constants.items()}
        inputs = {}
        for name, form in self.given.items():
            if isinstance(form, Value):
                values[name] = Value(_with_fixed(form, fixed), builder, dtype=form.dtype)
                continue
            info = builder.input(with_fixed(form.descriptor if isinstance(form, Images) else form, fixed))
            inputs[input_label(name)], value = cast(Input, info._node), Value(info, builder)
            values[name] = from_nhwc(value) if isinstance(form, Images) else value
        cut = Cutter(model, self.nodes, values, self.outputs).cut(origins.begin)
        if cut.nodes is None:
            sequel, outputs = None, (cut.live[name].stored_as(model.types[name]) for name in self.outputs)
            results = dict(zip(_output_labels(self.outputs), outputs, strict=True))
        elif self.is_whole:
            what = (
                f"the node {cut.loop.end.label!r} is a loop"
                if cut.loop
                else f"{cut.read[0]!r} decides a shape or a branch"
            )
            raise UnsupportedConfigError(f"{what}, so the model cannot be compiled ahead")
        else:
            sequel, results = self._sequel(cut)
        roots = {label: value.tensor._node for label, value in results.items()}

        nodes = ancestry(roots.values())
        origins.mark(nodes, model)
        constants = {f"weight {node.id}": node for node in nodes if isinstance(node, Input) and node.constant}
        held = {
            name: self.planning.weights.held(*builder.constants[node.id]) for name, node in constants.items()
        }
        room = max(
            _PACKING_SHARE * sum(node.descriptor.nbytes for node in constants.values()), _LEAST_PACKING_ROOM
        )
        graph = Graph(inputs | constants, roots, known=assumed)
        return StageWork(graph, Options(packing_room=room), held, sequel=sequel)

    def _sequel(self, cut: Cut) -> tuple[Sequel, dict[str, Value]]:
        """And the stage's outputs, by label."""
        types, given = self.planning.model.types, dict[str, Form]()
        plain = {
            x
            for x, form in self.given.items()
            if isinstance(form, TensorDescriptor) and form.dtype == types.get(x)
        }
        made = {name: cut.live[name].stored_as(types[name]) for name in cut.read if name not in plain}
        made |= {name: value.stored_as(types[name]) for name, value in cut.first.items()}
        fetched = len(made) if cut.loop is None else len(made.keys() & cut.loop.start.outputs[:2])
        given |= {name: TensorDescriptor(value.shape, value.dtype) for name, value in made.items()}
        for name, value in cut.live.items():
            if value.is_known:
                given[name] = Value(value.data, None, dtype=value.dtype)
            elif name not in cut.read:
                stored = value.nhwc or value
                layout = TensorDescriptor(stored.shape, stored.dtype)
                given[name] = layout if stored is value else Images(layout)
                if name not in self.given:
                    made[name] = stored
                elif isinstance(form := self.given[name], TensorDescriptor) and not form.is_dense:
                    given[name] = TensorDescriptor(stored.shape, stored.dtype, form.strides)  # a picture
        labels = [f"the {'images' if isinstance(given[name], Images) else 'value'} {name!r}" for name in made]
        stages: Recent[object, Any] = Recent(
            self.planning.max_plans * (2 if cut.loop else 1)
        )  # and its body's
        sequel = Sequel(tuple(made), len(made) - fetched, cut.read, cut.loop, cut.nodes or (), given, stages)
        return sequel, dict(zip(labels, made.values(), strict=True))


def _with_fixed(known: Value, fixed: Mapping[Atom, int]) -> Any:
    if not (known.has_dims and fixed):
        return known.data
    return np.array([substituted(each, fixed) for each in known.extents.flat], object).reshape(known.shape)


class _Origins:
    """Tells each node of the sketch which of the model's it is part of, for errors and profiles."""

    def __init__(self) -> None:
        self._nodes: list[ModelNode] = []
        self._first_serials: list[int] = []

    def begin(self, node: ModelNode) -> ModelNode:
        self._nodes.append(node)
        self._first_serials.append(Node((), DataType.BOOL).serial)
        return node

    def mark(self, made: Sequence[Node], model: Model) -> None:
        for each in made:
            if place := bisect(self._first_serials, each.serial):
                node = self._nodes[place - 1]
                each.origin = node.label
                each.narrowed = (
                    each.dtype is DataType.FLOAT16
                    and node in model.halved
                    and model.types.get(node.outputs[0]) != "float16"
                )
