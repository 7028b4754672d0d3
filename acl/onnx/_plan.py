"""ModelPlan: a model compiled for one set of input shapes."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from functools import partial

from acl.core import Array, DataType, TensorDescriptor
from acl.fusion import Program, operators_of
from acl.graph import Input, Node, ancestry
from acl.onnx._builder import Builder
from acl.onnx._graph import ModelNode
from acl.onnx._lowering import lower_graph
from acl.onnx._model import Model
from acl.onnx._profile import KernelTime, Profile, time_launches
from acl.onnx._staging import Staging
from acl.onnx._value import Value
from acl.onnx._weights import Weights
from acl.runtime import Body, Context, Stream

# How far packing may enlarge the weights: a CPU widens f16, and tensor cores take f32 as three of bf16.
_PACKING_SHARE, _LEAST_PACKING_ROOM = 1 / 6, 1 << 20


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


class ModelPlan:
    """`known` holds the inputs that decide shapes, and `shapes` describes all the others."""

    def __init__(
        self,
        context: Context,
        model: Model,
        weights: Weights,
        shapes: Mapping[str, tuple[int, ...]],
        known: Mapping[str, Array],
        outputs: Sequence[str],
    ) -> None:
        self._engine, graph, builder = context._engine, model.graph, Builder(context)
        values = {name: Value(array, builder) for name, array in {**graph.constants, **known}.items()}
        infos = {name: builder.input(shape, model.types[name]) for name, shape in shapes.items()}
        values |= {name: Value(info, builder) for name, info in infos.items()}
        origins, uses = _Origins(), graph.use_counts()
        needed = map(origins.begin, graph.needed_for(outputs)[0])
        failures = lower_graph(needed, values, uses, model.types, graph.opset, model.halved)
        for name in outputs:
            if name in failures:
                raise failures[name]
        results = [values[name].stored_as(model.types[name]).tensor for name in outputs]
        self.outputs = [TensorDescriptor(each.shape, each.dtype) for each in results]

        nodes = ancestry(each._node for each in results)
        origins.mark(nodes, model)
        inputs = {f"tensor {node.id}": node for node in nodes if isinstance(node, Input)}
        ends = zip(results, self.outputs, strict=True)
        stores = {f"output {place}": (x._node, each) for place, (x, each) in enumerate(ends)}
        weight_bytes = sum(node.descriptor.nbytes for node in inputs.values() if node.is_constant)
        room = max(_PACKING_SHARE * weight_bytes, _LEAST_PACKING_ROOM)
        self.program = program = Program(self._engine, inputs, stores, room)
        constants = {name: builder.constants[node.id] for name, node in inputs.items() if node.is_constant}
        names = {f"tensor {info.id}": name for name, info in infos.items()}
        read = [name for _, name in program._direct]
        self.inputs = {names[name]: inputs[name].descriptor for name in read if name in names}
        self._places = [place for place, name in enumerate(read) if name in names]
        self._resident = [weights.upload(*constants[name]) for name in read if name in constants]
        self._resident += weights.prepare(program, constants)
        for body in self._resident:
            body.storage.verify()
        self._staging: Staging | None = None

    def enqueue(self, stream: Stream, inputs: Sequence[Body], outputs: Sequence[Body]) -> None:
        """The tensors are in the order of `self.inputs` and `self.outputs`."""
        self.program._runner.run(stream, self._arranged(inputs, outputs))

    def run(self, feed: Mapping[str, Array | Body]) -> list[Array]:
        staging = self._staging or self._new_staging()
        return staging.run([feed[name] for name in self.inputs])

    def profile(self, feed: Mapping[str, Array | Body]) -> Profile:
        staging = self._staging or self._new_staging()
        inputs = [feed[name] for name in self.inputs]
        spans = iter(staging.with_inputs(inputs, partial(time_launches, self.program.plan, staging.bodies)))
        kernels = []
        for step in self.program.steps:
            members = sorted(step.group.members, key=lambda each: each.serial)
            names = tuple(dict.fromkeys(each.origin for each in members if each.origin))
            work = tuple(name for name in operators_of(step) if name != "store") or ("copy",)
            kernels += [
                KernelTime(launch.name, work, names, step.group.root.shape, step.config, *next(spans))
                for launch in step.recipe.launches
                if not launch.on_rebind
            ]
        return Profile(self._engine.info.name, tuple(kernels))

    def _new_staging(self) -> Staging:
        self._staging = Staging(self.program.plan, [*self.inputs.values()], self.outputs, self._arranged)
        return self._staging

    def _arranged(self, inputs: Sequence[Body], outputs: Sequence[Body]) -> list[Body]:
        """With the weights, in the order in which the program names them."""
        bodies = [*self._resident, *outputs]
        for place, body in zip(self._places, inputs, strict=True):
            bodies.insert(place, body)
        return bodies
