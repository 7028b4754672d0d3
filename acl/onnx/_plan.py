"""ModelPlan: a model compiled for one set of input shapes."""

import threading
from bisect import bisect
from collections.abc import Mapping, Sequence

import numpy as np

from acl.cl._context import Context
from acl.cl._runner import copier
from acl.cl._storage import Body
from acl.cl._stream import Stream
from acl.core._dtypes import Array, DataType
from acl.fusion import ClWorkloadRuntime
from acl.fusion._explain import _operators
from acl.fusion._nodes import Node
from acl.onnx._builder import Builder
from acl.onnx._lowering import lower_node
from acl.onnx._model import Model
from acl.onnx._profile import KernelTime, Profile, time_launches
from acl.onnx._value import Value
from acl.onnx._weights import Weights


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
        half: bool,
    ) -> None:
        self._engine, graph, builder = context._engine, model.graph, Builder(context)
        values = {name: Value(array, builder) for name, array in {**graph.constants, **known}.items()}
        infos = {name: builder.input(shape, model.types[name]) for name, shape in shapes.items()}
        values |= {name: Value(info, builder) for name, info in infos.items()}
        self._nodes, self._first_serials = graph.needed_for(outputs)[0], []
        for node in self._nodes:
            self._first_serials.append(Node((), DataType.BOOL).serial)
            inputs = [values[name] if name else None for name in node.inputs]
            values |= lower_node(node, inputs, model.types, graph.opset, half)
        results = [
            builder.sketch.output(values[name].stored_as(model.types[name]).tensor) for name in outputs
        ]
        self.outputs = [each.descriptor for each in results]

        with ClWorkloadRuntime(builder.sketch) as runtime:
            self.program = runtime._program
        names = {info.id: name for name, info in infos.items()}
        ids = [node.id for node in self.program.inputs.values()]
        self._weights = {id: weights.get(*builder.constants[id]) for id in ids if id in builder.constants}
        self.inputs = {names[id]: infos[names[id]].descriptor for id in ids if id in names}  # those it reads
        self._places = [place for place, id in enumerate(ids) if id in names]
        self._bodies = [self._weights[id].body if id in self._weights else None for id in ids]
        self._staged: dict[str | int, Body] = {}
        self._staging = threading.Lock()

    def enqueue(self, stream: Stream, inputs: Sequence[Body], outputs: Sequence[Body]) -> None:
        """The tensors are in the order of `self.inputs` and `self.outputs`."""
        self.program.run(stream, self._with_weights(inputs), outputs)

    def run(self, feed: Mapping[str, Array | Body]) -> list[Array]:
        """From the host and back. Its own buffers serve every run, so that no kernel is bound again."""
        engine = self._engine
        results = [np.empty(each.shape, each.dtype.numpy) for each in self.outputs]
        with self._staging:
            outputs = [self._buffer(place) for place in range(len(results))]
            self.enqueue(engine.stream, self._stage(feed), outputs)
            for body, result in zip(outputs, results, strict=True):
                body.storage.download(engine.stream, result.reshape(-1).view(np.uint8), 0)
        return results

    def profile(self, feed: Mapping[str, Array | Body]) -> Profile:
        program, engine = self.program, self._engine
        with self._staging:
            inputs = self._with_weights([self._aligned(each) for each in self._stage(feed)])
            bodies = [inputs[place] for place, _ in program._direct] + program.prepare(engine.stream, inputs)
            bodies += map(self._buffer, range(len(self.outputs)))
            spans = iter(time_launches(program.plan, bodies))
        kernels = []
        for step in program.steps:
            places = sorted({bisect(self._first_serials, each.serial) - 1 for each in step.group.members})
            nodes = [self._nodes[place] for place in places if self._nodes]
            names = tuple(dict.fromkeys(node.name or node.outputs[0] for node in nodes))
            kernels += [
                KernelTime(
                    launch.name, _operators(step), names, step.group.root.shape, step.config, *next(spans)
                )
                for launch in step.recipe.launches
                if not launch.on_rebind
            ]
        return Profile(engine.info.name, tuple(kernels))

    def _aligned(self, body: Body) -> Body:
        """A copy that is fully aligned, and that no other queue uses."""
        engine = self._engine
        engine.service(copier).run(engine.stream, (body, copy := engine.body(body.descriptor)))
        return copy

    def _with_weights(self, inputs: Sequence[Body]) -> list[Body]:
        bodies = self._bodies.copy()
        for place, body in zip(self._places, inputs, strict=True):
            bodies[place] = body
        return bodies  # type: ignore[return-value]

    def _stage(self, feed: Mapping[str, Array | Body]) -> list[Body]:
        bodies = []
        for name in self.inputs:
            if not isinstance(given := feed[name], Body):
                data, given = np.ascontiguousarray(given).reshape(-1).view(np.uint8), self._buffer(name)
                given.storage.upload(self._engine.stream, data, 0)
            bodies.append(given)
        return bodies

    def _buffer(self, key: str | int) -> Body:
        if key not in self._staged:
            self._staged[key] = self._engine.body(
                self.inputs[key] if isinstance(key, str) else self.outputs[key]
            )
        return self._staged[key]
