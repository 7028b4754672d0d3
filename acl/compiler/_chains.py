"""Joins runs of small kernels into chains, because launching them takes longer than running them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from acl.compiler._steps import DeviceFacts
from acl.core import POCL, DataType, DeviceInfo, Launch, Recipe, present
from acl.kernels import can_be_stage, chain_of, chain_state

CHAIN_TRIAL = "chain", DataType.FLOAT32
_MOST_STAGES = 8  # a longer chain saves little more, and is built on one core
_ITEMS_PER_UNIT = 512  # that fit at a time, with 128 registers each
_MOST_PER_UNIT = 4
# On a CPU a chain takes seconds to build and saves microseconds, so it must serve many layers of few tokens.
_LEAST_REPEATS_ON_CPU, _MOST_SCRATCH_ON_CPU = 12, 1 << 20


def chained(recipe: Recipe, target: DeviceFacts) -> Recipe:
    """The same recipe where nothing can be joined. Its scratch must be laid out."""
    device = target.device
    is_large = device.is_cpu and present(recipe.scratch_bytes) > _MOST_SCRATCH_ON_CPU
    if is_large or target.failed_trials.get(CHAIN_TRIAL):
        return recipe
    scratch, launches = dict(recipe.scratch), [each for each in recipe.launches if each.on_rebind]
    runs = list(_runs([each for each in recipe.launches if not each.on_rebind], device))
    forms = [tuple(each.program for each in run) for run in runs]
    repeats = Counter(forms)
    for run, form in zip(runs, forms, strict=True):
        pays = len(run) > 1 and (not device.is_cpu or repeats[form] >= _LEAST_REPEATS_ON_CPU)
        chain = chain_of(run, scratch, device) if pays else None
        launches += run if chain is None or chain.program in target.unbuildable else [chain]
    if len(launches) == len(recipe.launches):
        return recipe
    shared = chain_state(device)
    return replace(recipe, launches=(*shared.launches, *launches), state=recipe.state + shared.state)


def _runs(launches: Sequence[Launch], device: DeviceInfo) -> Iterator[list[Launch]]:
    """A run starts wherever one did before, so that a model's layers are cut alike and share programs."""
    run: list[Launch] = []
    starts = set()
    for launch, following in zip_longest(launches, launches[1:]):
        start = launch.program, following and following.program
        if run and (start in starts or not _fit([*run, launch], device)):
            yield run
            run = []
        if not run:
            starts.add(start)
        run.append(launch)
    yield run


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
