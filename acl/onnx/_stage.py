"""Stage: a part of a model that the device runs with no help from the host, and the programs that do it."""

import threading
from collections.abc import Callable, Mapping, Sequence

from acl.core import (
    Atom,
    Dim,
    Ranged,
    Recent,
    Signature,
    Sizes,
    TensorDescriptor,
    current,
    symbol_of,
    symbols_in,
)
from acl.onnx._cutting import Form, Images
from acl.onnx._graph import DRAWS, ModelNode
from acl.onnx._plan import Planning, Sequel, StageLowering, StageWork, input_label
from acl.onnx._value import Value
from acl.runtime import Program, Shapes, Variant

_SHAPES_REMEMBERED, _MOST_COMPARED = 256, 1 << 12


class _Works:
    """A stage's work for each range of sizes. Where it ends may differ, and so may its outputs."""

    def __init__(self, lowering: StageLowering, signature: Signature) -> None:
        self._lowering, self._signature = lowering, signature
        self.made: Ranged[StageWork] = Ranged(lowering.planning.max_plans)

    def at(self, sizes: Sizes) -> StageWork:
        if (work := self.made.get(None, sizes)) is None:
            known, fixed = self._signature.assumed(sizes)
            with known.opened():
                work = self._lowering.define(fixed)
            self.made.put(None, work.graph.known or known, work)
        return work

    def define(self, fixed: Mapping[Atom, int]) -> StageWork:
        return self.at(current().sizes)


class Stage:
    """Its programs take the values `tensors`, and then an empty tensor as wide as each of `symbols`."""

    def __init__(
        self,
        planning: Planning,
        nodes: Sequence[ModelNode],
        given: Mapping[str, Form],
        outputs: Sequence[str],
    ) -> None:
        forms = dict(given)
        if any(DRAWS in node.inputs for node in nodes):
            forms[DRAWS] = TensorDescriptor((), "uint64")
        layouts = {
            name: form.descriptor if isinstance(form, Images) else form
            for name, form in forms.items()
            if not isinstance(form, Value)
        }
        self.tensors = tuple(layouts)
        extents = [extent for each in layouts.values() for extent in each.shape]
        known = [
            n
            for each in forms.values()
            if isinstance(each, Value) and each.has_dims
            for n in each.extents.flat
        ]
        self.symbols = sorted({*symbols_in([*extents, *known])} - {*map(symbol_of, extents)})
        for place, symbol in enumerate(self.symbols):
            name, least, most = symbol.operands
            forms[f"acl.size{place}"] = layouts[f"acl.size{place}"] = TensorDescriptor(
                (0, Dim(name, min=least, max=most)), "uint8"
            )
        self._planning, self._outputs, self.types = planning, outputs, planning.model.types
        self._signature = Signature({input_label(name): each for name, each in layouts.items()})
        self._works = _Works(StageLowering(planning, nodes, forms, outputs), self._signature)
        self._programs: dict[tuple[str, ...], Program] = {}
        self._latest: Recent[object, tuple[Program, Shapes]] = Recent(_SHAPES_REMEMBERED)
        self._lock = threading.Lock()

    @property
    def variants(self) -> list[Variant]:
        return [each for program in list(self._programs.values()) for each in program.variants.values()]

    @property
    def plan_count(self) -> int:
        return len(self.variants)

    def with_sequels(self) -> list["Stage"]:
        """For the first stage of a run."""
        others = (each() for each in self._planning.stages.valuerefs())  # a copy, which threads leave alone
        return [self, *filter(None, others)]

    def plan(self, shapes: tuple[tuple[int, ...], ...]) -> tuple[Program, Shapes]:
        if (found := self._latest.get(shapes)) is not None:
            return found
        with self._lock:
            labels = tuple(self._works.at(self._signature.sizes(shapes)).graph.outputs)
            if (program := self._programs.get(labels)) is None:
                engine, most = self._planning.context._engine, self._planning.max_plans
                program = Program(engine, self._signature, labels, self._works.define, max_plans=most)
                self._programs[labels] = program
            sized = program.shapes_of(shapes)
            if labels and program.variants.get({}, sized.sizes) is None:
                program.plan(sized.sizes)
            return self._latest.put(shapes, (program, sized))

    def result_shapes(self, shapes: tuple[tuple[int, ...], ...]) -> list[tuple[int, ...]] | None:
        """Those of the outputs, with any Dims, unless another stage follows. Nothing is compiled."""
        with self._lock:
            work = self._works.at(self._signature.sizes(shapes))
        return None if work.sequel else [each.shape for each in work.graph.outputs.values()]

    def following(
        self, sequel: Sequel, key: object, forms: Callable[[], Mapping[str, Form]], in_loop: bool = False
    ) -> "Stage":
        """The next stage, or the first of the loop's body. `key` stands for the forms that are new."""
        stage: Stage | None = sequel.stages.get(key := (in_loop, key))
        if stage is None:
            loop = sequel.loop if in_loop else None
            nodes, outputs = (
                (sequel.nodes, self._outputs) if loop is None else (loop.body, loop.end.inputs[1:])
            )
            used = {*outputs, *(name for node in nodes for name in node.inputs)}
            given = {
                name: form for name, form in {**sequel.given, **forms()}.items() if name and name in used
            }
            whole = *nodes, tuple(outputs), *((name, _identity(form)) for name, form in given.items())
            with self._lock:
                stage = self._planning.stages.get(whole) or Stage(self._planning, nodes, given, outputs)
                self._planning.stages[whole] = sequel.stages.put(key, stage)
        return stage


def _identity(form: Form) -> object:
    if isinstance(form, Images):
        return "images", _identity(form.descriptor)
    if isinstance(form, TensorDescriptor):
        return form.shape, form.dtype, form.strides
    if form.has_dims:
        return form.shape, form.dtype, *form.extents.flat
    return form.shape, form.dtype, form.array.tobytes() if form.size <= _MOST_COMPARED else id(form.data)
