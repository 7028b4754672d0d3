"""Turns groups into steps: launches over the graph's own buffer names."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from acl.compiler import Grouping, middle_of
from acl.core import FULL_ALIGNMENT, DeviceInfo, Launch, Pointer, Recipe, UnsupportedConfigError, renamed
from acl.fusion._attention_kernel import attention_launch
from acl.graph import Attention, Group, Node
from acl.kernels import (
    FAMILIES,
    PACKED,
    GemmConfig,
    GemmProblem,
    GemmRecipe,
    Tensors,
    generate,
    map_launch,
    pitch_alignment,
    product_problem,
    row_launch,
)
from acl.operators import ConfigSource, choose
from acl.runtime import ArgumentLimitError, Engine, build_program, fitted


@dataclass(frozen=True)
class Step:
    """The launches of one group, or those that pack its weights."""

    group: Group
    recipe: Recipe
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    is_constant: bool
    config: GemmConfig | None = None
    config_source: ConfigSource | None = None


class CutNeededError(Exception):
    """Some kernels have more arguments than the device takes. Group again, with these nodes stored."""

    def __init__(self, nodes: set[Node]) -> None:
        self.nodes = nodes


class _NoRoomError(Exception):
    pass


class _TooManyArgumentsError(Exception):
    """Not an UnsupportedConfigError, since the answer is a smaller group rather than another config."""


class Lowering:
    """Generates steps for any alignment of the caller's tensors. The first time fixes each GEMM's config.

    Packed weights may outgrow their sources by `room` bytes in all. Past that, one is read as it is.
    """

    def __init__(self, engine: Engine, grouping: Grouping, room: float = math.inf) -> None:
        self._engine, self._grouping, self._room = engine, grouping, room
        self.sizes = {name: node.size * node.dtype.itemsize for name, node in grouping.buffers.items()}
        self._choices: dict[Group, tuple[GemmConfig, ConfigSource, bool]] = {}

    def steps(self, alignments: Mapping[str, int]) -> list[Step]:
        steps: list[Step] = []
        cuts = set()
        for number, group in enumerate(self._grouping.groups):
            try:
                steps += self._steps(number, group, Tensors(self._grouping.homes, alignments))
            except _TooManyArgumentsError as error:
                if (middle := middle_of(group, self._grouping.homes)) is None:
                    raise UnsupportedConfigError(f"{group.root.label}: {error}") from None
                cuts.add(middle)
        if cuts:
            raise CutNeededError(cuts)
        return steps

    def _steps(self, number: int, group: Group, tensors: Tensors) -> Iterator[Step]:
        config, source, packed = None, None, f"packed{number}"
        if group.product is not None:
            config, source, recipes = self._product(group, tensors)
        else:
            recipes = self._fitted(lambda device: GemmRecipe(Recipe((self._launch(group, tensors, device),))))
        places = {name: (memory.buffer, memory.start) for name, memory in tensors.named.items()}
        if recipes.packed_bytes:
            places[PACKED["b"]], self.sizes[packed] = (packed, 0), recipes.packed_bytes
            yield _step(group, number, recipes.prepare, places, (packed,), True)
        writes = tuple(dict.fromkeys(tensors.homes[node].buffer for node in group.stored))
        step = _step(group, number, recipes.run, places, writes, group.root.is_constant)
        yield replace(step, config=config, config_source=source)

    def _launch(self, group: Group, tensors: Tensors, device: DeviceInfo) -> Launch:
        if isinstance(group.root, Attention):
            return attention_launch(group.root, tensors, self._engine, device)
        return (row_launch if group.rows else map_launch)(group, tensors, device)

    def _fitted(self, generate: Callable[[DeviceInfo], GemmRecipe]) -> GemmRecipe:
        """Recipes that the device takes, with their programs built."""

        def build(device: DeviceInfo) -> GemmRecipe:
            recipes = generate(device)
            for launch in (*recipes.run.launches, *recipes.prepare.launches):
                try:
                    build_program(self._engine, launch)
                except ArgumentLimitError as error:
                    raise _TooManyArgumentsError(error) from None
            return recipes

        return fitted(self._engine.info, build)

    def _product(self, group: Group, tensors: Tensors) -> tuple[GemmConfig, ConfigSource, GemmRecipe]:
        problem = product_problem(group, tensors, self._engine.info)
        if group in self._choices:
            config, source, packs = self._choices[group]
            return (
                config,
                source,
                self._fitted(partial(generate, replace(problem, constant_rhs=packs), config)),
            )
        try:
            config, source, recipes = self._choose(problem, tensors)
        except _NoRoomError:
            problem = replace(problem, constant_rhs=False)
            config, source, recipes = self._choose(problem, tensors)
        self._choices[group] = config, source, _packs(problem, config)
        self._room -= _growth(recipes, tensors)
        return config, source, recipes

    def _choose(self, problem: GemmProblem, tensors: Tensors) -> tuple[GemmConfig, ConfigSource, GemmRecipe]:
        def within_room(config: GemmConfig, device: DeviceInfo) -> GemmRecipe:
            recipes = generate(replace(problem, constant_rhs=_packs(problem, config)), config, device)
            if _growth(recipes, tensors) > self._room:
                raise _NoRoomError
            return recipes

        return choose(self._engine, problem, lambda config: self._fitted(partial(within_room, config)))


def _growth(recipes: GemmRecipe, tensors: Tensors) -> int:
    return max(0, recipes.packed_bytes - tensors.named["b"].descriptor.nbytes)


def _packs(problem: GemmProblem, config: GemmConfig) -> bool:
    """A constant never changes, so is copied only where the kernel gains from another layout."""
    gains = FAMILIES[config.family].packs_right or pitch_alignment(problem.b) < FULL_ALIGNMENT
    return problem.constant_rhs and gains


def _step(
    group: Group,
    number: int,
    recipe: Recipe,
    places: Mapping[str, tuple[str, int]],
    writes: tuple[str, ...],
    is_constant: bool,
) -> Step:
    own = {name: (f"{name}_of_{number}", 0) for name, _ in (*recipe.scratch, *recipe.state)}
    named = (
        each.buffer for launch in recipe.launches for each in launch.arguments if isinstance(each, Pointer)
    )
    used = dict.fromkeys(places[name][0] for name in named if name not in own)
    moved = Recipe(
        tuple(renamed(launch, {**places, **own}) for launch in recipe.launches),
        tuple((own[name][0], size) for name, size in recipe.scratch),
        tuple((own[name][0], size) for name, size in recipe.state),
    )
    return Step(group, moved, tuple(name for name in used if name not in writes), writes, is_constant)
