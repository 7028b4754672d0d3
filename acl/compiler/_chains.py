"""Joins runs of small kernels into chains, because launching them takes longer than running them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from acl.compiler._steps import DeviceFacts
from acl.core import DataType, DeviceInfo, Launch, Recipe, present
from acl.kernels import can_be_stage, chain_of, chain_state

CHAIN_TRIAL = "chain", DataType.FLOAT32
_MOST_STAGES = 8  # a longer chain saves little more, and is built on one core
_ITEMS_PER_UNIT = 512  # that fit at a time, with 128 registers each
_MOST_PER_UNIT = 4


def chained(recipe: Recipe, target: DeviceFacts) -> Recipe:
    """The same recipe where nothing can be joined. Its scratch must be laid out."""
    device = target.device
    if target.failed_trials.get(CHAIN_TRIAL):
        return recipe
    scratch, launches = dict(recipe.scratch), [each for each in recipe.launches if each.on_rebind]
    for run in _runs([each for each in recipe.launches if not each.on_rebind], device):
        chain = chain_of(run, scratch, device) if len(run) > 1 else None
        launches += run if chain is None or chain.program in target.unbuildable else [chain]
    if len(launches) == len(recipe.launches):
        return recipe
    shared = chain_state(device)
    return replace(recipe, launches=(*shared.launches, *launches), state=recipe.state + shared.state)


def _runs(launches: Sequence[Launch], device: DeviceInfo) -> Iterator[list[Launch]]:
    """A run ends where it would start over, so that a model's layers share one program."""
    run: list[Launch] = []
    for launch in launches:
        if run and (launch.program == run[0].program or not _fit([*run, launch], device)):
            yield run
            run = []
        run.append(launch)
    yield run


def _fit(run: Sequence[Launch], device: DeviceInfo) -> bool:
    """Every stage gets the registers of the greediest. That is no loss if its work-groups all run at once."""
    if device.sm_version < 70:  # OpenCL C 1.2 gives work-groups no sure way to see each other's writes
        return False
    size = max(each.work_group_size for each in run)
    at_once = device.compute_units * min(_ITEMS_PER_UNIT // size, _MOST_PER_UNIT)
    return (
        len(run) <= _MOST_STAGES
        and sum(each.argument_bytes + 16 for each in run) <= device.max_parameter_size
        and all(present(each.work_groups) <= at_once and each.work_group_size % 32 == 0 for each in run)
        and all(map(can_be_stage, run))
    )
