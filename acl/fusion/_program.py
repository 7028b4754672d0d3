"""Program: a graph, compiled. Sketches and fused functions both run through one."""

import math
import weakref
from collections.abc import Mapping, Sequence
from functools import partial

from acl.compiler import group, in_place_inputs
from acl.core import DeviceInfo, InvalidArgumentError, Layout, Recipe, TensorDescriptor
from acl.fusion import _constants
from acl.fusion._steps import CutNeededError, Lowering, Step
from acl.graph import Input, Node
from acl.runtime import Body, Engine, Runner, Stream


class Program:
    """Tensors are given in the order of `inputs` and then `outputs`, which name them for error messages."""

    def __init__(
        self,
        engine: Engine,
        inputs: Mapping[str, Input],
        outputs: Mapping[str, tuple[Node, TensorDescriptor]],
        packing_room: float = math.inf,
    ) -> None:
        self.engine, self.inputs, self.outputs = engine, inputs, outputs
        cuts: set[Node] = set()
        while True:
            self.grouping = group(inputs, outputs, cuts, engine.info.max_parameter_size)
            self.lowering = Lowering(engine, self.grouping, packing_room)
            try:
                steps = self.lowering.steps({})
                break
            except CutNeededError as error:
                cuts |= error.nodes
        self.steps = [step for step in steps if not step.is_constant]
        self.constant_steps = [step for step in steps if step.is_constant]

        read = dict.fromkeys(name for step in self.steps for name in step.reads)
        self.prepared = [name for step in self.constant_steps for name in step.writes if name in read]
        self._direct = [(place, name) for place, name in enumerate(inputs) if name in read]
        sources = {name for step in self.constant_steps for name in step.reads}
        self._sources = [(place, name) for place, name in enumerate(inputs) if name in sources]
        self._results: dict[object, tuple[list[Body], list[int], list[object]]] = {}

        layouts = {name: Layout(inputs[name].descriptor) for _, name in self._direct}
        layouts |= {
            name: Layout(TensorDescriptor(self.lowering.sizes[name], "uint8")) for name in self.prepared
        }
        given = list(layouts)
        layouts |= {name: Layout(descriptor) for name, (_, descriptor) in outputs.items()}
        in_place = in_place_inputs(self.grouping, {name: each for name, (_, each) in outputs.items()})
        stitch = partial(_stitch, self.lowering, steps, layouts)
        self._runner = Runner(engine, given, list(outputs), stitch, in_place)
        self.plan = self._runner.plan(list(layouts.values()))

    def run(self, stream: Stream, inputs: Sequence[Body], outputs: Sequence[Body]) -> None:
        bodies = [inputs[place] for place, _ in self._direct]
        if self.prepared:
            bodies += self.prepare(stream, inputs)
        self._runner.run(stream, (*bodies, *outputs))

    def prepare(self, stream: Stream, inputs: Sequence[Body]) -> list[Body]:
        """The results of the work on constants. They are kept until one of those constants is freed."""
        places, versions = list[object](), []
        for place, name in self._sources:
            if (body := inputs[place]).place is None:
                body.require_memory(name)
            storage = body.storage
            places += storage.serial, body.place
            versions.append(0 if storage.is_constant else storage.version)  # a sketch is only told that it is
        if (known := self._results.get(key := tuple(places))) is not None and known[1] == versions:
            return known[0]
        constants = {name: inputs[place] for place, name in self._sources}
        for name, body in constants.items():
            require_layout(name, body.descriptor, self.inputs[name].descriptor)
        steps = self.constant_steps
        if any(body.alignment < 16 for body in constants.values()):
            alignments = {name: body.alignment for name, body in constants.items()}
            steps = [step for step in self.lowering.steps(alignments) if step.is_constant]
        keys = {name: _constants.contents(body) for name, body in constants.items()}
        bodies = _constants.evaluate(
            self.engine, stream, steps, self.lowering.sizes, keys, constants.__getitem__, self.prepared
        )
        forget = partial(_forget, weakref.ref(self), key)
        self._results[key] = (
            bodies,
            versions,
            [weakref.ref(body.storage, forget) for body in constants.values()],
        )
        return bodies


def _forget(program: "weakref.ref[Program]", key: object, _: object) -> None:
    if (alive := program()) is not None:
        alive._results.pop(key, None)


def require_layout(name: str, given: TensorDescriptor, expected: TensorDescriptor) -> None:
    if given != expected:
        raise InvalidArgumentError(f"{name} is {given}, but the work was compiled for {expected}")


def _stitch(
    lowering: Lowering,
    aligned: list[Step],
    expected: Mapping[str, Layout],
    layouts: Mapping[str, Layout],
    device: DeviceInfo,
) -> Recipe:
    for name, layout in layouts.items():
        require_layout(name, layout.descriptor, expected[name].descriptor)
    steps = (
        aligned if layouts == expected else lowering.steps({n: each.alignment for n, each in layouts.items()})
    )
    steps = [step for step in steps if not step.is_constant]
    between = [(name, lowering.sizes[name]) for step in steps for name in step.writes if name not in layouts]
    return Recipe(
        tuple(launch for step in steps for launch in step.recipe.launches),
        (*between, *(each for step in steps for each in step.recipe.scratch)),
        tuple(each for step in steps for each in step.recipe.state),
    )
