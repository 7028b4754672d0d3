"""Turns groups into steps: launches over the graph's own buffer names."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from acl.compiler._grouping import Grouping, middle_of
from acl.compiler._limits import ArgumentLimitError, fitted, require_fit
from acl.core import (
    FULL_ALIGNMENT,
    AclError,
    DataType,
    DeviceInfo,
    Launch,
    Pointer,
    Recipe,
    UnsupportedConfigError,
    is_fixed,
    present,
    renamed,
    typical,
)
from acl.graph import Attention, Group, Node
from acl.heuristics import Choice, Chooser
from acl.kernels import (
    FAMILIES,
    PACKED,
    GemmConfig,
    GemmProblem,
    GemmRecipe,
    Tensors,
    attention_launch,
    generate,
    map_launch,
    pitch_alignment,
    product_problem,
    row_launch,
)


@dataclass(frozen=True)
class Step:
    """The launches of one group, or those that pack its weights."""

    group: Group
    recipe: Recipe
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    is_constant: bool
    choice: Choice | None = None

    @property
    def config(self) -> GemmConfig | None:
        return self.choice.config if self.choice else None

    @property
    def operators(self) -> tuple[str, ...]:
        return tuple(label for _, label in sorted({(node.call, node.label) for node in self.group.members}))


@dataclass(frozen=True)
class DeviceFacts:
    """What the compiler knows of a device. The runtime adds to the last two as it tries kernels."""

    device: DeviceInfo
    chooser: Chooser
    unbuildable: Mapping[object, AclError] = field(default_factory=dict)  # by `Launch.program`
    failed_trials: Mapping[tuple[str, DataType], str | None] = field(
        default_factory=dict
    )  # by family and type


@dataclass(frozen=True)
class Options:
    config: GemmConfig | None = None  # for every product
    keeps_config: bool = False  # tensors that lie in unusual ways get the config of those that do not
    packs_always: bool = False  # a constant right matrix is never read in place
    packing_room: float = math.inf  # by so many bytes in all may packed weights outgrow their sources


class CutNeededError(Exception):
    """Some kernels have more arguments than the device takes. Group again, with these nodes stored."""

    def __init__(self, nodes: set[Node]) -> None:
        self.nodes = nodes


class _NoRoomError(Exception):
    pass


class Lowering:
    """`trials` gathers the families that must pass one, and `notes` what the user should be warned of."""

    def __init__(self, target: DeviceFacts, grouping: Grouping, options: Options) -> None:
        self._target, self._grouping, self._options, self._room = (
            target,
            grouping,
            options,
            options.packing_room,
        )
        self.sizes = {name: node.size * node.dtype.itemsize for name, node in grouping.buffers.items()}
        self.trials: set[tuple[str, DataType]] = set()
        self.notes: list[str] = []

    def steps(self, alignments: Mapping[str, int]) -> list[Step]:
        steps: list[Step] = []
        cuts = set()
        for number, group in enumerate(self._grouping.groups):
            try:
                steps += self._steps(number, group, Tensors(self._grouping.homes, alignments))
            except ArgumentLimitError as error:
                if (middle := middle_of(group, self._grouping.homes)) is None:
                    raise UnsupportedConfigError(f"{group.root.label}: {error}") from None
                cuts.add(middle)
        if cuts:
            raise CutNeededError(cuts)
        return steps

    def _steps(self, number: int, group: Group, tensors: Tensors) -> Iterator[Step]:
        choice, packed = None, f"packed{number}"
        if group.product is not None:
            choice, recipes = self._product(group, tensors)
        else:
            recipes = self._fitted(lambda device: GemmRecipe(Recipe((self._launch(group, tensors, device),))))
        places = {name: (memory.buffer, memory.start) for name, memory in tensors.named.items()}
        if recipes.packed_bytes:
            places[PACKED["b"]], self.sizes[packed] = (packed, 0), recipes.packed_bytes
            yield _step(group, number, recipes.prepare, places, (packed,), True)
        writes = tuple(dict.fromkeys(tensors.homes[node].buffer for node in group.stored))
        step = _step(
            group, number, recipes.run, places, writes, group.root.is_constant and is_fixed(*group.root.shape)
        )
        yield replace(step, choice=choice)

    def _launch(self, group: Group, tensors: Tensors, device: DeviceInfo) -> Launch:
        if isinstance(group.root, Attention):
            return attention_launch(
                group.root, tensors, device, lambda dtype: not self._distrust("mma", dtype)
            )
        return (row_launch if group.rows else map_launch)(group, tensors, device)

    def _distrust(self, family: str, dtype: DataType) -> str | None:
        if FAMILIES[family].needs_trial:
            self.trials.add((family, dtype))
        return self._target.failed_trials.get((family, dtype))

    def _fitted(self, generate: Callable[[DeviceInfo], GemmRecipe]) -> GemmRecipe:
        def checked(device: DeviceInfo) -> GemmRecipe:
            recipes = generate(device)
            for launch in (*recipes.run.launches, *recipes.prepare.launches):
                require_fit(launch, device, self._target.unbuildable)
            return recipes

        return fitted(self._target.device, checked)

    def _product(self, group: Group, tensors: Tensors) -> tuple[Choice, GemmRecipe]:
        assert group.product is not None
        problem = product_problem(group, tensors, self._target.device)
        *batch, rows, _ = group.product.shape
        stated = typical(rows), typical(math.prod(batch))
        try:
            choice, recipes = self._choose(problem, tensors, stated)
        except _NoRoomError:
            choice, recipes = self._choose(replace(problem, constant_rhs=False), tensors, stated)
        self._room -= _growth(recipes, tensors)
        return choice, recipes

    def _choose(
        self, problem: GemmProblem, tensors: Tensors, stated: tuple[int, int]
    ) -> tuple[Choice, GemmRecipe]:
        def within_room(config: GemmConfig, device: DeviceInfo) -> GemmRecipe:
            packs = problem.constant_rhs and (
                self._options.packs_always or _gains_by_packing(problem, config)
            )
            recipes = generate(replace(problem, constant_rhs=packs), config, device)
            if reason := self._distrust(config.family, problem.dtype):
                raise UnsupportedConfigError(reason)
            if _growth(recipes, tensors) > self._room:
                raise _NoRoomError
            return recipes

        def build(config: GemmConfig) -> GemmRecipe:
            return self._fitted(partial(within_room, config))

        return self._target.chooser.choose(
            problem.typical, build, self.notes.append, self._options.config, stated
        )


def _growth(recipes: GemmRecipe, tensors: Tensors) -> int:
    return recipes.packed_bytes and max(
        0, recipes.packed_bytes - present(tensors.named["b"].descriptor.nbytes)
    )


def _gains_by_packing(problem: GemmProblem, config: GemmConfig) -> bool:
    return FAMILIES[config.family].packs_right or pitch_alignment(problem.b) < FULL_ALIGNMENT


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
