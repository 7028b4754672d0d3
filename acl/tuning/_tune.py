"""`tune` and `refit`."""

import math
import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

from acl import configs
from acl.core import DeviceError, InvalidArgumentError, follow_environment, instance, integer, real, warn
from acl.kernels import objection
from acl.runtime import ending_with_python
from acl.samples import Sample
from acl.tuning._campaign import Campaign
from acl.tuning._goal import Goal
from acl.tuning._lists import distinct
from acl.tuning._messages import Setup
from acl.tuning._problem import Problem, Tunable
from acl.tuning._record import Board, Record
from acl.tuning._result import Result, conclude
from acl.tuning._search import Search, studies_of
from acl.tuning._study import Study

RecordLike = Record | str | os.PathLike[str]

TIMEOUT = 5.0
_DEFAULT_GOAL, _DEFAULT_SETUP = Goal(), Setup()


@dataclass(frozen=True)
class Progress:
    seconds: float
    measurements: int  # in this run


class Interrupted(KeyboardInterrupt):
    """Ctrl-C in `tune`. `results` fits what the record has for the devices of that run, and no others."""

    def __init__(self, results: Callable[[], list[Result]]) -> None:
        super().__init__()
        self.results = results


@ending_with_python()
def tune(
    problems: Iterable[Tunable],
    budget: float = 60.0,
    *,
    goal: Goal = _DEFAULT_GOAL,
    record: RecordLike | None = None,
    setup: Setup = _DEFAULT_SETUP,
    executor: Executor | None = None,
    tasks: int = 2,
    jobs: int | None = None,
    timeout: float = TIMEOUT,
    progress: Callable[[Progress], None] | None = None,
) -> list[Result]:
    """Search for `budget` seconds, or until nothing is left to try, and fit trees: a result for each device.

    The search goes on from what `record` has, and adds to it. With an `executor`, that runs the
    measurements, `tasks` batches at a time. `jobs` processes compile, by default one for each core. A
    candidate has hung once it takes `timeout` seconds more than any working one could.

    There are trees however short the budget. A problem that it did not reach has no time in its outcome.
    """
    follow_environment()
    problems, started = _checked(problems, goal), time.monotonic()
    for name, seconds in (("budget", budget), ("timeout", timeout)):
        if not real(name, seconds) > 0:
            raise InvalidArgumentError(f"{name} is {seconds}, but must be above 0 seconds")
    for name, count in (("tasks", tasks), ("jobs", jobs)):
        if count is not None and integer(name, count) < 1:
            raise InvalidArgumentError(f"{name} is {count}, but must be at least 1")
    kept = record if isinstance(record, Record) else Record(record)
    known = len(kept)

    def tick() -> None:
        if progress is not None:
            progress(Progress(time.monotonic() - started, len(kept) - known))

    def from_record() -> list[Result]:
        boards = [search.board for search in campaign.searches.values()]
        return [_result(board, studies_of(problems, board, goal, kept), goal) for board in boards]

    left = budget - (time.monotonic() - started)
    campaign = Campaign(partial(Search, problems, goal=goal, record=kept), kept, left, tick)
    try:
        if executor is None:
            campaign.run_locally(setup, timeout, jobs)
        else:
            campaign.run_through(executor, tasks, setup, timeout, jobs)
        if not campaign.searches:
            waited = time.monotonic() - started
            raise DeviceError(f"no task of the executor ended in {waited:.0f} s; it needs a free worker")
        for search in campaign.searches.values():
            search.catch_up()
        _require_runnable([each for search in campaign.searches.values() for each in search.studies], goal)
        return [
            _result(each.board, each.studies, goal, may_guess=True) for each in campaign.searches.values()
        ]
    except KeyboardInterrupt as interrupt:
        raise Interrupted(from_record) from interrupt


def refit(
    record: RecordLike, problems: Iterable[Tunable] | None = None, *, goal: Goal = _DEFAULT_GOAL
) -> list[Result]:
    """Fit trees to a record, with no device: a result for each one in it, on `problems` or on all."""
    if not isinstance(record, Record):
        path, record = record, Record()
        record.merge(path)
    wanted = None if problems is None else _checked(problems, goal)
    found = []
    for board in record.boards:
        own = distinct(each.problem for each in record.measurements() if each.device == board.key)
        own = [
            each for each in own if goal.covers(each.kind) and not (goal.upstream and each.dtype == "bf16")
        ]
        if own and (wanted is None or set(wanted) & set(own)):
            found.append((board, studies_of(wanted or own, board, goal, record)))
    if not (studies := [study for _, each in found for study in each]):
        raise InvalidArgumentError(f"the record has no measurements{' of these shapes' * bool(wanted)}")
    _require_runnable(studies, goal)
    if (goal.families or goal.upstream) and not any(map(_has_times, studies)):
        families = " or ".join(goal.families_on(studies[0].device, studies[0].kind))
        raise InvalidArgumentError(f"the record has no times for {families}; tune with a budget above 0")
    return [_result(board, each, goal) for board, each in found]


def _has_times(study: Study) -> bool:
    return bool((study.best_costs() < math.inf).any())


def _require_runnable(studies: Sequence[Study], goal: Goal) -> None:
    if studies and goal.families and not any(study.searched.any() or _has_times(study) for study in studies):
        device, problem = studies[0].device, studies[0].problems[0]
        family = goal.families_on(device, problem.kind)[0]
        why = objection(configs.parse(f"{family} []"), problem.data_type, device) or "no config of it fits"
        raise InvalidArgumentError(f"{device.name} cannot run the family {family} in {problem.dtype}: {why}")


def _result(board: Board, studies: Sequence[Study], goal: Goal, *, may_guess: bool = False) -> Result:
    """With a warning for what the file cannot promise."""
    result = conclude(board, studies, goal, may_guess=may_guess)
    for study in studies:
        if not any(
            tree.dtype == study.dtype and tree.kind.startswith(study.kind) for tree in result.heuristics.trees
        ):
            warn(f"there is no {study.dtype} tree for {board.info.name}: no config that it may use has run")
    if goal.bf16_from_f16 and all(study.dtype != "f16" for study in studies):
        warn("there are no f16 shapes, so no bf16 tree is fitted to f16 times")
    unproven = [o for o in result.outcomes if o.before.seconds is None and o.after.config != o.before.config]
    if unproven and not (goal.standalone or goal.upstream):
        first = unproven[0].problem
        warn(
            f"the built-in choice has no time on {len(unproven)} of {len(result.outcomes)} shapes, such as "
            f"{first} {first.dtype}, so the file's configs may be slower there; a new record times it again"
        )
    return result


def _checked(problems: Iterable[Tunable], goal: Goal) -> list[Tunable]:
    """Without those of a kind that the goal's families do not serve."""
    instance("goal", goal, Goal)
    problems = distinct(
        each if isinstance(each, Sample) else instance("each problem", each, Problem) for each in problems
    )
    if any(isinstance(each, Sample) and each.kind == Problem.kind for each in problems):
        raise InvalidArgumentError("a product is tuned as a Problem, not as a Sample")
    if not (problems := [each for each in problems if goal.covers(each.kind)]):
        raise InvalidArgumentError(
            f"there are no problems to tune{' with those families' * bool(goal._named)}"
        )
    if goal.upstream and any(each.dtype == "bf16" for each in problems):
        raise InvalidArgumentError("upstream's files have no bf16; tune f32 or f16")
    return problems
