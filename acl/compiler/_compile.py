"""From a graph to groups, configs, a memory plan and a recipe."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from acl.compiler._chains import CHAIN_TRIAL, chained
from acl.compiler._grouping import Grouping, group, in_place_inputs
from acl.compiler._steps import CutNeededError, DeviceFacts, Lowering, Options, Step
from acl.core import (
    Assumptions,
    DataType,
    Launch,
    Layout,
    Recipe,
    Sizes,
    TensorDescriptor,
    is_fixed,
    laid_out,
)
from acl.graph import Graph, Input, Node, Product, Reduce, Viewed, ancestry
from acl.heuristics import Choice

_WORTH_ALIGNING = 1 << 17  # elements


@dataclass(frozen=True)
class Compiled:
    """A graph as launches, for the sizes that `known` allows.

    `recipe` reads some of the inputs and the buffers `prepared`, which `constant_steps` fill beforehand.
    `chained` is what runs: the same, with any runs of small kernels in one launch.
    """

    recipe: Recipe
    chained: Recipe
    known: Assumptions
    outputs: Mapping[str, TensorDescriptor]
    grouping: Grouping
    steps: list[Step]
    constant_steps: list[Step]
    prepared: list[str]
    in_place: list[str]  # the inputs that an output may replace
    sizes: Mapping[str, int]  # of the buffers that are neither inputs nor outputs, in bytes
    trials: Collection[tuple[str, DataType]]  # the families that it leans on, which must be tried
    notes: Sequence[str]  # warnings for the user

    @property
    def launches(self) -> list[Launch]:
        recipes = (*(step.recipe for step in self.constant_steps), self.chained)
        return [launch for recipe in recipes for launch in recipe.launches]

    @property
    def choices(self) -> list[Choice]:
        return [step.choice for step in (*self.constant_steps, *self.steps) if step.choice]


def compile_graph(
    graph: Graph,
    target: DeviceFacts,
    options: Options,
    layouts: Mapping[str, Layout],
    sizes: Sizes = (),
) -> Compiled:
    """`layouts` has every output, and any input that is not fully aligned."""
    outputs = {name: layouts[name].descriptor for name in graph.outputs}
    alignments = {name: each.alignment for name, each in layouts.items()}
    cuts: set[Node] = set()
    with Assumptions(sizes, graph.known).opened() as known:
        if sizes:
            _assume_aligned_rows(graph, known)
        while True:
            grouping = group(graph, outputs, target.device, cuts)
            lowering = Lowering(target, grouping, options)
            try:
                every = lowering.steps(alignments)
                break
            except CutNeededError as error:
                cuts |= error.nodes
        steps, constant_steps = (
            [each for each in every if each.is_constant is flag] for flag in (False, True)
        )
        read = {name for step in steps for name in step.reads}
        between = {
            name: lowering.sizes[name] for step in steps for name in step.writes if name in lowering.sizes
        }
        recipe = Recipe(
            tuple(launch for step in steps for launch in step.recipe.launches),
            (*between.items(), *(each for step in steps for each in step.recipe.scratch)),
            tuple(each for step in steps for each in step.recipe.state),
        )
        joined = chained(recipe := laid_out(recipe), steps, target)
        return Compiled(
            recipe=recipe,
            chained=joined,
            known=known,
            outputs=outputs,
            grouping=grouping,
            steps=steps,
            constant_steps=constant_steps,
            prepared=[name for step in constant_steps for name in step.writes if name in read],
            in_place=in_place_inputs(grouping, outputs),
            sizes=lowering.sizes,
            trials=lowering.trials if joined is recipe else {*lowering.trials, CHAIN_TRIAL},
            notes=lowering.notes,
        )


def _assume_aligned_rows(graph: Graph, known: Assumptions) -> None:
    """Kernels are faster on whole vectors. If large tensors have such rows, assume that they stay so."""
    for node in ancestry([*graph.outputs.values(), *graph.writes.values()]):
        if not isinstance(node, Input | Viewed):
            for each in (node, *node.inputs[: isinstance(node, Product | Reduce)]):
                if not is_fixed(*each.shape[-1:]) and known.value(each.size) >= _WORTH_ALIGNING:
                    known.require_multiple(each.shape[-1], 8)
