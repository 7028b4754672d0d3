"""What tuning found on one device."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

import mlgo
from acl.tuning import _trees
from acl.tuning._goal import Goal
from acl.tuning._problem import Tunable
from acl.tuning._record import Board, Measurement
from acl.tuning._study import Study


@dataclass(frozen=True)
class Timing:
    """`seconds` is None if the config failed on the problem, or was never timed on it."""

    config: str
    seconds: float | None


@dataclass(frozen=True)
class Outcome:
    """One problem under the built-in choice, the new trees, the best config found, and `Goal.compare`."""

    problem: Tunable
    before: Timing
    after: Timing
    best: Timing
    compared: Timing | None
    candidates: int


@dataclass(frozen=True)
class Result:
    board: Board
    heuristics: mlgo.Heuristics
    outcomes: tuple[Outcome, ...]
    failures: tuple[Measurement, ...]


def speed_ratio(pairs: Iterable[tuple[Timing | None, Timing | None]]) -> float | None:
    """The geometric mean of the first's speed over the second's, wherever both are known."""
    ratios = [b.seconds / a.seconds for a, b in pairs if a and b and a.seconds and b.seconds]
    return geometric_mean(ratios) if ratios else None


def has_times(result: Result) -> bool:
    return any(each.candidates for each in result.outcomes)


def unreached(result: Result) -> list[Tunable]:
    """The problems on which no config that the trees may use has either run or failed."""
    failed = {each.problem for each in result.failures}
    return [each.problem for each in result.outcomes if not each.candidates and each.problem not in failed]


def conclude(board: Board, studies: Sequence[Study], goal: Goal, *, may_guess: bool = False) -> Result:
    def fit(study: Study, dtype: str) -> list[mlgo.Tree]:
        fitted = _trees.fit(study, goal, dtype=dtype)
        return _trees.guess(study, goal, dtype) if may_guess and not fitted else fitted

    trees: list[mlgo.Tree] = []
    outcomes: list[Outcome] = []
    for study in studies:
        study.learn()
        own = fit(study, study.dtype)
        trees += own
        outcomes += (_outcome(study, goal, *each) for each in enumerate(_trees.choices(study, own)))
        if (
            goal.bf16_from_f16
            and study.dtype == "f16"
            and all(each.topic != (study.kind, "bf16") for each in studies)
        ):
            trees += fit(study, "bf16")
    failures = tuple(failure for study in studies for failure in study.failures)
    return Result(board, mlgo.Heuristics(tuple(trees)), tuple(outcomes), failures)


def _outcome(study: Study, goal: Goal, row: int, answer: int) -> Outcome:
    times = (study.seconds if study.of_products else study.costs)[row]

    def timing(column: int) -> Timing:
        seconds = float(times[column])
        return Timing(study.names[column], seconds if math.isfinite(seconds) else None)

    leaders, baseline = study.leaders(row), study.baseline(row)
    best = min(leaders, key=lambda column: times[column], default=baseline)
    compared = None if goal.compare is None else timing(study.compared(row))
    return Outcome(
        study.problems[row], timing(baseline), timing(answer), timing(best), compared, len(leaders)
    )
