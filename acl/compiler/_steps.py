"""Turns groups into steps: launches over the graph's own buffer names."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from typing import Any, TypeAlias, cast

from acl.compiler._grouping import Grouping, middle_of
from acl.compiler._limits import ArgumentLimitError, fitted, require_fit
from acl.core import (
    CODES,
    FULL_ALIGNMENT,
    AclError,
    BuildError,
    DataType,
    DeviceInfo,
    Extra,
    Launch,
    Pointer,
    Recipe,
    UnsupportedConfigError,
    is_fixed,
    present,
    renamed,
    typical,
    without,
)
from acl.graph import Group, Node, Routine
from acl.heuristics import Choice, Chooser
from acl.kernels import (
    FAMILIES,
    GEMM,
    PACKED,
    GemmFamily,
    GemmProblem,
    KernelConfig,
    Kind,
    Recipes,
    Tensors,
    generate,
    pitch_alignment,
    problem_of,
    prologue_of,
    routine_recipes,
)

_Make: TypeAlias = Callable[[KernelConfig, DeviceInfo], Recipes]
_TAKE_PROLOGUES = [each for each in GEMM.families.values() if cast(GemmFamily[Any], each).takes_prologue]


@dataclass(frozen=True)
class Step:
    """The launches of one group, or those that pack its weights."""

    group: Group
    recipe: Recipe
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    is_constant: bool
    choice: Choice | None = None
    prologue: Group | None = None  # another group, which the same kernel does first

    @property
    def members(self) -> list[Node]:
        return [*(self.prologue.members if self.prologue else ()), *self.group.members]

    @property
    def config(self) -> KernelConfig | None:
        return self.choice.config if self.choice else None

    @property
    def operators(self) -> tuple[str, ...]:
        return tuple(label for _, label in sorted({(node.call, node.label) for node in self.members}))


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
    config: KernelConfig | None = None  # for every group of its kind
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
        groups, homes = self._grouping.groups, self._grouping.homes
        for number, (group, following) in enumerate(zip_longest(groups, groups[1:])):
            if steps and steps[-1].group is group:
                continue
            try:
                joined = self._joined(number + 1, group, following, Tensors(homes, alignments))
                steps += joined or self._steps(number, group, Tensors(homes, alignments))
            except ArgumentLimitError as error:
                if (middle := middle_of(group, homes)) is None:
                    raise UnsupportedConfigError(f"{group.root.label}: {error}") from None
                cuts.add(middle)
        if cuts:
            raise CutNeededError(cuts)
        return steps

    def _joined(self, number: int, first: Group, then: Group | None, tensors: Tensors) -> list[Step]:
        """The steps of a product with the group before it as its prologue, if that is the choice."""
        device = self._target.device
        if then is None or then.product is None or first.root.is_constant or then.root.is_constant:
            return []
        if first.product or not any(each.is_default_on(device) for each in _TAKE_PROLOGUES):
            return []
        kind, problem = problem_of(then, tensors, device)
        if kind is not GEMM:
            return []
        if problem.window or not (prologue := prologue_of(first, then, tensors, problem.m, problem.k)):
            return []
        problem = replace(problem, prologue=prologue)
        choice, _ = self._target.chooser.choose(
            GEMM, problem, lambda config: None, lambda text: None, self._explicit(GEMM)
        )
        if FAMILIES[choice.config.family] in _TAKE_PROLOGUES:
            with suppress(ArgumentLimitError, UnsupportedConfigError):
                return list(
                    self._finish(number, then, tensors, *self._product(then, problem, tensors), first)
                )
        return []

    def _steps(self, number: int, group: Group, tensors: Tensors) -> Iterator[Step]:
        if isinstance(group.root, Routine):
            recipes = fitted(self._target.device, partial(self._routine, group.root, tensors))
            return self._finish(number, group, tensors, None, recipes)
        kind, problem = problem_of(group, tensors, self._target.device)
        if kind is GEMM:
            choice, recipes = self._product(group, problem, tensors)
        else:
            choice, recipes = self._choose(kind, problem, partial(generate, problem))
        return self._finish(number, group, tensors, choice, recipes)

    def _routine(self, node: Routine, tensors: Tensors, device: DeviceInfo) -> Recipes:
        recipes = routine_recipes(node, tensors, device)
        for launch in recipes.run.launches:
            require_fit(launch, device, self._target.unbuildable)
        return recipes

    def _finish(
        self,
        number: int,
        group: Group,
        tensors: Tensors,
        choice: Choice | None,
        recipes: Recipes,
        prologue: Group | None = None,
    ) -> Iterator[Step]:
        packed = f"packed{number}"
        places = {name: (memory.buffer, memory.start) for name, memory in tensors.named.items()}
        if recipes.packed_bytes:
            places[PACKED["b"]], self.sizes[packed] = (packed, 0), recipes.packed_bytes
            yield _step(group, number, recipes.prepare, places, (packed,), True)
        stored = (*(prologue.stored if prologue else ()), *group.stored)
        writes = tuple(dict.fromkeys(tensors.homes[node].buffer for node in stored))
        step = _step(
            group, number, recipes.run, places, writes, group.root.is_constant and is_fixed(*group.root.shape)
        )
        yield replace(step, choice=choice, prologue=prologue)

    def _choose(
        self,
        kind: Kind[Any],
        problem: Any,
        make: _Make,
        stated: tuple[int, int] | None = None,
    ) -> tuple[Choice, Recipes]:
        def build(config: KernelConfig) -> Recipes:
            return fitted(self._target.device, partial(self._checked, make, problem.dtype, config))

        return self._target.chooser.choose(
            kind, problem, build, self.notes.append, self._explicit(kind), stated
        )

    def _checked(self, make: _Make, dtype: DataType, config: KernelConfig, device: DeviceInfo) -> Recipes:
        recipes = make(config, device)
        if (trial := FAMILIES[config.family].trial) is not None:
            self.trials.add((trial, dtype))
            if reason := self._target.failed_trials.get((trial, dtype)):
                raise UnsupportedConfigError(reason)
        for launch in (*recipes.run.launches, *recipes.prepare.launches):
            if (extra := self._unsound(launch, dtype)) is not None:
                return self._checked(make, dtype, config, without(device, extra))
            require_fit(launch, device, self._target.unbuildable)
        return recipes

    def _unsound(self, launch: Launch, dtype: DataType) -> Extra | None:
        """An extra to do without: one that failed its trial, or any in a kernel that does not build."""
        self.trials.update((each, dtype) for each in launch.extras)
        failed = [each for each in launch.extras if self._target.failed_trials.get((each, dtype))]
        is_refused = isinstance(self._target.unbuildable.get(launch.program), BuildError)
        return next(iter(failed or launch.extras * is_refused), None)

    def _explicit(self, kind: Kind[Any]) -> KernelConfig | None:
        config = self._options.config
        return config if config and config.family in kind.families else None

    def _product(self, group: Group, problem: GemmProblem, tensors: Tensors) -> tuple[Choice, Recipes]:
        def within_room(problem: GemmProblem, config: KernelConfig, device: DeviceInfo) -> Recipes:
            packs = problem.constant_rhs and (
                self._options.packs_always or _gains_by_packing(problem, config)
            )
            recipes = generate(replace(problem, constant_rhs=packs), config, device)
            if _growth(recipes, tensors) > self._room:
                raise _NoRoomError
            return recipes

        assert group.product is not None
        *batch, rows, _ = group.product.shape
        stated = typical(rows), typical(math.prod(batch))
        try:
            choice, recipes = self._choose(GEMM, problem, partial(within_room, problem), stated)
        except _NoRoomError:
            problem = replace(problem, constant_rhs=False)
            choice, recipes = self._choose(GEMM, problem, partial(within_room, problem), stated)
        self._room -= _growth(recipes, tensors)
        return choice, recipes


def _growth(recipes: Recipes, tensors: Tensors) -> int:
    return recipes.packed_bytes and max(
        0, recipes.packed_bytes - present(tensors.named["b"].descriptor.nbytes)
    )


def _gains_by_packing(problem: GemmProblem, config: KernelConfig) -> bool:
    return (
        cast(GemmFamily[Any], FAMILIES[config.family]).packs_right
        or pitch_alignment(problem.b) < FULL_ALIGNMENT
        or (problem.dtype in CODES and problem.b.strides[-2] != 1)
    )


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
