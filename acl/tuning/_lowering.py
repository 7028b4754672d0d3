"""What the families and the compiler make of a problem, with no device at hand."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from acl.core import DeviceInfo, Launch, logger
from acl.kernels import KernelConfig, generate
from acl.samples import choice_for, compiled_for
from acl.tuning._problem import Problem, Tunable


class Lowered(NamedTuple):
    problem: Any  # as families see it
    query: Mapping[str, Any]  # what the runtime asks the trees


@lru_cache(4096)
def lowered(problem: Tunable, device: DeviceInfo) -> Lowered | None:
    """Of a sample with several kernels, the first of its kind. None if there is no such kernel."""
    if isinstance(problem, Problem):
        return Lowered(problem._lowered(), problem.query)
    if choice := choice_for(problem, device):
        return Lowered(choice.problem, choice.query)
    logger.info("%s has no %s kernel to tune on %s", problem, problem.kind, device.name)
    return None


def launches_of(problem: Tunable, config: KernelConfig, device: DeviceInfo) -> list[Launch]:
    if not isinstance(problem, Problem):
        return compiled_for(problem, device, config).launches
    recipes = generate(problem._lowered(), config, device)
    return [*recipes.prepare.launches, *recipes.run.launches]
