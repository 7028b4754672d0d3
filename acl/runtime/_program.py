"""Program: work that is defined as a graph. Every operator, fused function and model runs through one."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from acl.compiler import Compiled, Options
from acl.core import (
    FULL_ALIGNMENT,
    Assumptions,
    Atom,
    InvalidArgumentError,
    Layout,
    Ranged,
    Recent,
    Signature,
    Sizes,
    TensorDescriptor,
    TuningMode,
    UnsupportedConfigError,
    at_sizes,
    require_layout,
    with_fixed,
)
from acl.graph import Graph
from acl.runtime._engine import Engine
from acl.runtime._planning import plan_graph
from acl.runtime._runner import Job, Runner, require_distinct_elements
from acl.runtime._storage import Body, next_serial
from acl.runtime._stream import Stream
from acl.runtime._tuned import tune
from acl.runtime._variant import Variant, Work

MAX_PLANS = 32
_MOST_PLANNED_AHEAD = 24

Unusual: TypeAlias = Mapping[str, tuple[int, tuple[int, ...] | None]]  # a tensor's alignment, and any strides
Planner: TypeAlias = Callable[[Graph, Options, Mapping[str, Layout], Sizes], Compiled]


class Shapes(NamedTuple):
    """A program at some sizes."""

    sizes: Sizes
    work: Work
    inputs: tuple[TensorDescriptor, ...]
    outputs: tuple[TensorDescriptor, ...]


class Program(Runner):
    """Runs on any tensors that fit `signature`, whose names are those of the graph's inputs.

    `define` makes the work under open assumptions, given the symbols to take as fixed. It is called again
    only for sizes that break those. An output may have any strides, unless `strides` has its descriptor.
    """

    def __init__(
        self,
        engine: Engine,
        signature: Signature,
        outputs: Sequence[str],
        define: Callable[[Mapping[Atom, int]], Work],
        strides: Mapping[str, TensorDescriptor] | None = None,
        max_plans: int = MAX_PLANS,
    ) -> None:
        super().__init__(engine, (*signature.tensors, *outputs))
        self.signature, self._define, self._strides = signature, define, strides or {}
        self.variants: Ranged[Variant] = Ranged(max_plans)
        self.may_tune, self.serial = True, next_serial()
        self._works: Ranged[Work] = Ranged(max_plans)
        self._shapes: Recent[object, Shapes] = Recent(256)
        self._fixed: Shapes | None = None
        self._lock = threading.RLock()

    def shapes(self, inputs: Sequence[Body] | Sequence[Layout]) -> Shapes:
        """For these inputs, which are not checked here beyond their Dims."""
        return self._fixed or self.shapes_of(tuple([each.descriptor.shape for each in inputs]))

    def shapes_of(self, shapes: tuple[Sequence[int], ...]) -> Shapes:
        return self._shapes.get(shapes) or self._shapes.put(shapes, self.at(self.signature.sizes(shapes)))

    def at(self, sizes: Sizes) -> Shapes:
        work = self._works.get(None, sizes) or self._new_work(sizes)
        inputs, outputs = at_sizes(
            (tuple(self.signature.tensors.values()), tuple(work.outputs.values())), sizes
        )
        found = Shapes(sizes, work, inputs, outputs)
        self._fixed = None if sizes else found
        return found

    def _new_work(self, sizes: Sizes) -> Work:
        known, fixed = self.signature.assumed(sizes)
        with known.opened():
            work = self._define(fixed)
        with Assumptions(sizes, work.graph.known or known).opened() as known:
            outputs = {
                name: TensorDescriptor(node.shape, node.dtype) for name, node in work.graph.outputs.items()
            }
            for name, declared in self._strides.items():
                if (layout := with_fixed(declared, fixed)).shape != outputs[name].shape:
                    shape = at_sizes(outputs[name].shape, sizes)
                    raise InvalidArgumentError(f"{name} is declared as {declared}, but its shape is {shape}")
                outputs[name] = layout
        return self._works.put(
            None, known, replace(work, graph=replace(work.graph, known=known), outputs=outputs)
        )

    def plan(self, sizes: Sizes) -> Variant:
        """For aligned tensors of these sizes."""
        shapes = self.at(sizes)
        return self.variant(shapes, [*map(Layout, (*shapes.inputs, *shapes.outputs))])

    def variant(self, shapes: Shapes, layouts: Sequence[Layout], stream: Stream | None = None) -> Variant:
        """Found or compiled, and tuned as far as `stream` asks."""
        unusual: dict[str, tuple[int, tuple[int, ...] | None]] = {}
        for position, (name, layout, wanted) in enumerate(
            zip(self.names, layouts, (*shapes.inputs, *shapes.outputs), strict=True)
        ):
            given = layout.descriptor
            if given._key != wanted._key:
                is_free = position >= len(shapes.inputs) and name not in self._strides
                if not is_free or (given.shape, given.dtype) != (wanted.shape, wanted.dtype):
                    require_layout(name, given, wanted)
                unusual[name] = layout.alignment, given.strides
            elif layout.alignment != FULL_ALIGNMENT:
                unusual[name] = layout.alignment, None
        unusual |= {
            name: (each.alignment, None)
            for name, each in shapes.work.held.items()
            if each.alignment != FULL_ALIGNMENT
        }
        found = self.variants.get(unusual, shapes.sizes)
        tuning = stream.tuning if stream is not None and self.may_tune else TuningMode.NONE
        if found is not None and found.tuning >= tuning:
            return found
        with self._lock:
            if tuning and unusual and shapes.work.options.keeps_config:
                self.variant(shapes, [*map(Layout, (*shapes.inputs, *shapes.outputs))], stream)
            found = self.variants.get(unusual, shapes.sizes) or self._compile(shapes, unusual)
            if stream is not None and found.tuning < tuning:
                found = self._tuned(found, shapes, unusual, stream)
        return found

    def forget_held(self) -> None:
        """After the held constants have been replaced."""
        for variant in self.variants.values():
            variant.resident = None
        self._forget_jobs()

    def _job(self, layouts: Sequence[Layout], stream: Stream) -> Job:
        shapes = self.shapes(layouts[: len(self.signature.tensors)])
        return self.variant(shapes, layouts, stream).job(shapes.sizes, stream)

    def _compile(self, shapes: Shapes, unusual: Unusual) -> Variant:
        compiled = self.compiled(shapes, unusual, partial(plan_graph, self.engine))
        variant = Variant(self.engine, shapes.work, list(self.signature.tensors), compiled)
        self._forget_jobs()  # which would keep dropped variants alive
        return self.variants.put(unusual, compiled.known, variant)

    def compiled(self, shapes: Shapes, unusual: Unusual, planner: Planner) -> Compiled:
        graph, work = shapes.work.graph, shapes.work
        with Assumptions(shapes.sizes, graph.known).opened() as known:
            layouts = {
                name: Layout(graph.inputs[name].descriptor, unusual[name][0])
                for name in unusual
                if name in graph.inputs
            }
            for name, usual in work.outputs.items():
                alignment, strides = unusual.get(name, (FULL_ALIGNMENT, None))
                layouts[name] = Layout(
                    TensorDescriptor(usual.shape, usual.dtype, strides) if strides else usual, alignment
                )
            for name in (*graph.outputs, *graph.writes):
                require_distinct_elements(
                    name, (layouts[name] if name in graph.outputs else graph.inputs[name]).descriptor
                )
        options = work.options
        if options.keeps_config and unusual and (aligned := self.variants.get({}, shapes.sizes)):
            products = (step.config for step in aligned.compiled.steps if step.group.product is not None)
            options = replace(options, config=next(products, None))
        return planner(replace(graph, known=known), options, layouts, shapes.sizes)

    def _tuned(self, variant: Variant, shapes: Shapes, unusual: Any, stream: Stream) -> Variant:
        steps = (*variant.compiled.constant_steps, *variant.compiled.steps)
        made = [step.choice for step in steps if step.choice and step.recipe.launches]
        if choices := [each for each in made if each.is_tunable and each.source != "file"]:
            stream.finish()  # so that the device is quiet
            for choice in choices:
                tune(self.engine, choice.kind, choice.dtype, choice.query, stream.tuning)
            self.variants.drop(variant)
            variant = self._compile(shapes, unusual)
        variant.tuning = stream.tuning
        return variant


def plan_ahead(signature: Signature, plan: Callable[[Sizes], Variant]) -> Variant:
    """Plan for all the sizes of a signature, as far as a few plans go. Gives the one for the largest."""
    planned: dict[Variant, None] = {}
    errors = []
    for sizes in signature.samples():
        try:
            planned[plan(sizes)] = None
        except (InvalidArgumentError, UnsupportedConfigError) as error:  # runs at those sizes will meet it
            errors.append(error)
        if len(planned) >= _MOST_PLANNED_AHEAD:
            break
    if not planned:
        raise errors[-1]
    return list(planned)[-1]
