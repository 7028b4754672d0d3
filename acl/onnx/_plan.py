"""A model as a Program."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from acl.compiler import Options
from acl.core import (
    AclError,
    Array,
    Assumptions,
    Atom,
    DataType,
    Signature,
    TensorDescriptor,
    current,
    logger,
    with_fixed,
)
from acl.graph import Graph, Input, Node, ancestry
from acl.onnx._builder import Builder
from acl.onnx._graph import ModelNode
from acl.onnx._lowering import lower_graph
from acl.onnx._model import Model
from acl.onnx._value import Value
from acl.onnx._weights import Weights
from acl.runtime import MAX_PLANS, Context, Program, Work

# How far packing may enlarge the weights: a CPU widens f16, and tensor cores take f32 as three of bf16.
_PACKING_SHARE, _LEAST_PACKING_ROOM = 1 / 6, 1 << 20


def model_program(
    context: Context,
    model: Model,
    weights: Weights,
    inputs: Mapping[str, TensorDescriptor],
    known: Mapping[str, Array],
    outputs: Sequence[str],
    max_plans: int = MAX_PLANS,
) -> Program:
    """`known` holds the inputs that decide shapes, and `inputs` describes all the others."""
    signature = Signature({f"the input {name!r}": each for name, each in inputs.items()})
    labels = [
        f"the output {name!r}" + " again" * outputs[:place].count(name) for place, name in enumerate(outputs)
    ]
    lowering = _Lowering(context, model, weights, inputs, known, dict(zip(labels, outputs, strict=True)))
    return Program(context._engine, signature, labels, lowering.define, max_plans=max_plans)


@dataclass
class _Lowering:
    context: Context
    model: Model
    weights: Weights
    inputs: Mapping[str, TensorDescriptor]
    known: Mapping[str, Array]
    outputs: Mapping[str, str]  # by label
    takes_dims: bool = True

    def define(self, fixed: Mapping[Atom, int]) -> Work:
        """If the model cannot be lowered with Dims, it is lowered for these sizes alone."""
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

    def _work(self, fixed: Mapping[Atom, int], assumed: Assumptions) -> Work:
        model, graph, builder = self.model, self.model.graph, Builder(self.context)
        values = {name: Value(array, builder) for name, array in {**graph.constants, **self.known}.items()}
        infos = {name: builder.input(with_fixed(each, fixed)) for name, each in self.inputs.items()}
        values |= {name: Value(info, builder) for name, info in infos.items()}
        origins, uses = _Origins(), graph.use_counts()
        needed = map(origins.begin, graph.needed_for(self.outputs.values())[0])
        failures = lower_graph(needed, values, uses, model.types, graph.opset, model.halved)
        for name in self.outputs.values():
            if name in failures:
                raise failures[name]
        results = {
            label: values[name].stored_as(model.types[name]).tensor._node
            for label, name in self.outputs.items()
        }

        nodes = ancestry(results.values())
        origins.mark(nodes, model)
        constants = {f"weight {node.id}": node for node in nodes if isinstance(node, Input) and node.constant}
        inputs = {f"the input {name!r}": cast(Input, info._node) for name, info in infos.items()}
        held = {name: self.weights.held(*builder.constants[node.id]) for name, node in constants.items()}
        room = max(
            _PACKING_SHARE * sum(node.descriptor.nbytes for node in constants.values()), _LEAST_PACKING_ROOM
        )
        return Work(Graph(inputs | constants, results, known=assumed), Options(packing_room=room), held)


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
