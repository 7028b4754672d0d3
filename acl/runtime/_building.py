"""Builds a recipe's programs, and notes for the compiler which of them the device does not take."""

import copy
from collections.abc import Sequence

import pyopencl as cl

from acl.compiler import WorkGroupLimitError
from acl.core import AclError, BuildError, Launch
from acl.runtime._api import DriverKernel
from acl.runtime._engine import Engine


def build_programs(engine: Engine, launches: Sequence[Launch]) -> list[cl.Program]:
    """Raises for the first that fails, after adding all of those to the engine's `unbuildable`."""
    built, programs, errors = engine.compiler._launch_programs(launches, engine.settings.fast_math), [], []
    for launch, program in zip(launches, built, strict=True):
        if (
            error := program if isinstance(program, BuildError) else _too_large(engine, launch, program)
        ) is None:
            programs.append(program)
        else:
            errors.append(engine.unbuildable.setdefault(launch.program, error))
    if errors:
        raise copy.copy(errors[0])
    return programs  # type: ignore[return-value]


def _too_large(engine: Engine, launch: Launch, program: cl.Program) -> AclError | None:
    if launch.work_group_size == 1 or not engine.compiler._quirks.reports_work_group_limits:
        return None
    limit = DriverKernel(program, launch.name).work_group_limit(engine.compiler.device)
    if launch.work_group_size <= limit:
        return None
    error = WorkGroupLimitError(
        f"{launch.name} needs work-groups of {launch.work_group_size}, and the device allows it {limit}"
    )
    error.limit = limit
    return error
