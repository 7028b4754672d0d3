"""Joins runs of small kernels into chains, because launching them takes longer than running them."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from acl.compiler._steps import DeviceFacts, Step
from acl.core import POCL, DataType, DeviceInfo, Launch, Pointer, Recipe, lifetimes, present
from acl.kernels import can_be_stage, chain_of, chain_state, starts_early

CHAIN_TRIAL = "chain", DataType.FLOAT32
_MOST_STAGES = 8  # a longer chain saves little more, and is built on one core
_ITEMS_PER_UNIT = 512  # that fit at a time, with 128 registers each
_MOST_PER_UNIT = 4
# On a CPU a chain takes seconds to build and saves microseconds, so it must serve many layers of few tokens.
_LEAST_REPEATS_ON_CPU, _MOST_SCRATCH_ON_CPU = 12, 1 << 20


class _Stage(NamedTuple):
    launch: Launch
    buffers: set[str]
    written: set[str]
    takes_scratch: bool
    frees_scratch: bool

    def must_follow(self, earlier: "_Stage") -> bool:
        shares = self.buffers & earlier.written or self.written & earlier.buffers
        return bool(shares) or (earlier.frees_scratch and self.takes_scratch)


def chained(recipe: Recipe, steps: Sequence[Step], target: DeviceFacts) -> Recipe:
    """`recipe` is that of the steps, with its scratch laid out. It is the result if nothing can be joined."""
    device = target.device
    is_large = device.is_cpu and present(recipe.scratch_bytes) > _MOST_SCRATCH_ON_CPU
    if is_large or target.failed_trials.get(CHAIN_TRIAL):
        return recipe
    scratch, launches = dict(recipe.scratch), [each for each in recipe.launches if each.on_rebind]
    runs = list(_runs(list(_stages(steps, scratch)), device))
    forms = [tuple(each.launch.program for each in run) for run in runs]
    repeats = Counter(forms)
    for run, form in zip(runs, forms, strict=True):
        pays = len(run) > 1 and (not device.is_cpu or repeats[form] >= _LEAST_REPEATS_ON_CPU)
        chain = chain_of(_levels(run), scratch, device) if pays else None
        apart = [each.launch for each in run]
        launches += apart if chain is None or chain.program in target.unbuildable else [chain]
    if len(launches) == len(recipe.launches):
        return recipe
    shared = chain_state(device)
    return replace(recipe, launches=(*shared.launches, *launches), state=recipe.state + shared.state)


def _stages(steps: Sequence[Step], scratch: Collection[str]) -> Iterator[_Stage]:
    """A scratch buffer takes its memory at its first use, and frees it for others after its last."""
    pairs = [(step, launch) for step in steps for launch in step.recipe.launches]
    lives = lifetimes([launch for _, launch in pairs])
    for at, (step, launch) in enumerate(pairs):
        if not launch.on_rebind:
            names = {each.buffer for each in launch.arguments if isinstance(each, Pointer)}
            own = [lives[name] for name in names if name in scratch]
            takes, frees = any(life[0] == at for life in own), any(life[-1] == at for life in own)
            yield _Stage(launch, names, names - set(step.reads), takes, frees)


def _levels(run: Sequence[_Stage]) -> list[list[Launch]]:
    levels: list[list[_Stage]] = []
    for stage in run:
        if not levels or any(map(stage.must_follow, levels[-1])):
            levels.append([])
        levels[-1].append(stage)
    return [[each.launch for each in level] for level in levels]


def _runs(stages: Sequence[_Stage], device: DeviceInfo) -> Iterator[Sequence[_Stage]]:
    """A run starts wherever one did before, so that a model's layers are cut alike and share programs."""
    launches, first, starts = [each.launch for each in stages], 0, set()
    openings = [tuple(each.program for each in launches[at : at + 2]) for at in range(len(launches))]
    while first < len(launches):
        starts.add(openings[first])
        end = first + 1
        while end < len(launches) and openings[end] not in starts and _fit(launches[first : end + 1], device):
            end += 1
        if end - first == _MOST_STAGES and end < len(launches) and starts_early(launches[end]):
            # It would lose its early start, so the run ends before the last kernel that has none to lose.
            early = [starts_early(each) for each in launches[first:end]]
            end = max((first + at for at in range(2, len(early)) if early[at - 1] > early[at]), default=end)
        yield stages[first:end]
        first = end


def _fit(run: Sequence[Launch], device: DeviceInfo) -> bool:
    """OpenCL C 1.2 gives work-groups no sure way to see each other's writes, but PTX and clang do."""
    size = max(each.work_group_size for each in run)
    if device.is_cpu:
        suits = device.platform == POCL and device.vector_width >= 8 and size == 1  # such vectors mean x86
    else:
        # Every stage gets the registers of the greediest. That is no loss if its work-groups all run at once.
        at_once = device.compute_units * min(_ITEMS_PER_UNIT // size, _MOST_PER_UNIT)
        suits = device.sm_version >= 70 and all(
            present(each.work_groups) <= at_once and each.work_group_size % 32 == 0 for each in run
        )
    return (
        suits
        and len(run) <= _MOST_STAGES
        and sum(each.argument_bytes + 16 for each in run) <= device.max_parameter_size
        and all(map(can_be_stage, run))
    )
