"""Decides what to time next on one device.

First every problem gets its built-in choice. Then the problems take turns to pick the config that
promises most for its price, in which compiling is shared among the problems that one program serves.
At the end, the trees' answers and the leaders are timed again, side by side.
"""

import heapq
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from acl.core import Array
from acl.tuning import _trees
from acl.tuning._goal import Goal
from acl.tuning._lowering import lowered
from acl.tuning._messages import Heat, sample_seconds
from acl.tuning._problem import Problem, Topic, Tunable, topic_of
from acl.tuning._record import Board, Record
from acl.tuning._study import Study

_ROUNDS, _FINAL_ROUNDS = 3, 6
_FINAL_PASSES = 2
_MOST_UPSETS = 4  # a problem whose lead keeps changing hands gets up to so many times the passes
_MOST_HANDICAP = math.log(2.5)
_UNKNOWN_LOSS = math.log(30)
_MOST_IN_HEAT = 12
_SETUP_SECONDS = 0.002
_THINKING_SHARE = 0.08
_FILL_EVERY = 4  # models between rounds that time the trees' answers


@dataclass(frozen=True)
class Batch:
    heats: tuple[Heat, ...] = ()
    seconds: float = 0.0  # by the estimate


def studies_of(problems: Sequence[Tunable], board: Board, goal: Goal, record: Record) -> list[Study]:
    known = [each for each in record.measurements() if each.device == board.key]
    problems = [each for each in problems if lowered(each, board.info)]
    return [
        Study([each for each in problems if topic_of(each) == topic], board.info, goal, known)
        for topic in dict.fromkeys(map(topic_of, problems))
    ]


class Search:
    """`candidates` limits the configs for each problem. With `prune` false, all of them are timed."""

    def __init__(
        self,
        problems: Sequence[Tunable],
        board: Board,
        goal: Goal,
        record: Record,
        candidates: float = math.inf,
        prune: bool = True,
    ) -> None:
        self.board, self._goal, self._record = board, goal, record
        self._read = len(record)
        self.studies = studies_of(problems, board, goal, record)
        self._plans = {study.topic: _Plan(study, candidates, prune) for study in self.studies}
        self.build_seconds = 1.0
        self.thinking_seconds = 0.0  # that the latest models or trees took
        self._models, self._modelled, self._next_model = 0, -1, 0.0
        self._answers: dict[Topic, list[int]] = {}  # of the latest draft of the trees
        self._next_draft = 0.0
        self._pace = 1.0

    def fitting_seconds(self) -> float:
        """What to keep for the final trees: by the size of the table, or by the latest models if slower."""
        by_size = sum(_trees.fitting_seconds(study, self._goal) for study in self.studies)
        return max(by_size, self.thinking_seconds)

    def next_batch(self, seconds: float, final: bool) -> Batch:
        """About `seconds` of work. It is empty if there is nothing to do until other batches have ended."""
        self.catch_up()
        seconds /= self._pace
        for plan in self._plans.values():
            plan.build_seconds = self.build_seconds
        batch = self._gather(seconds, [plan.first_heats() for plan in self._plans.values()])
        if not batch.heats and not final:
            if self._think() and self._models % _FILL_EVERY == 0:
                batch = self._confirm(seconds, passes=0)
            if not batch.heats:
                batch = self._explore(seconds)
            if not batch.heats and self._think(at_once=True):
                batch = self._explore(seconds)
        if not batch.heats:
            has_more = final and any(plan.has_more() for plan in self._plans.values())
            if has_more or not any(plan.pending.any() for plan in self._plans.values()):
                batch = self._confirm(seconds, math.inf if has_more else _FINAL_PASSES)
        return batch

    def end_batch(self, batch: Batch, seconds: float | None) -> None:
        """Call this once its measurements are in the record, with the time that it took if it ran."""
        for heat in batch.heats:
            self._plans[topic_of(heat.problem)].release(heat)
        if seconds is not None and batch.seconds:
            self._pace = min(max(math.sqrt(self._pace * seconds / batch.seconds), 0.4), 4)

    def catch_up(self) -> None:
        new = self._record.measurements(self._read)
        self._read += len(new)
        for study in self.studies:
            study.add(each for each in new if each.device == self.board.key)

    def _think(self, at_once: bool = False) -> bool:
        """Bring the models up to date, unless that would take too great a share of the time."""
        started = time.monotonic()
        if self._modelled == self._read or (started < self._next_model and not at_once):
            return False
        for plan in self._plans.values():
            plan.update()
        self.thinking_seconds = time.monotonic() - started
        self._models, self._modelled = self._models + 1, self._read
        self._next_model = started + self.thinking_seconds / _THINKING_SHARE
        return True

    def _gather(self, seconds: float, sources: Sequence[Iterator[tuple[Heat, float]]]) -> Batch:
        """Heats from each source in turn."""
        heats, total, sources = [], 0.0, list(sources)
        while sources and total < seconds:
            source = sources.pop(0)
            if item := next(source, None):
                heats.append(item[0])
                total += item[1]
                sources.append(source)
        return Batch(tuple(heats), total)

    def _confirm(self, seconds: float, passes: float) -> Batch:
        started = time.monotonic()
        if started >= self._next_draft or passes == _FINAL_PASSES:
            for study in self.studies:
                if passes:
                    study.learn()
                self._answers[study.topic] = _trees.choices(study, _trees.fit(study, self._goal, draft=True))
            self.thinking_seconds = time.monotonic() - started
            self._next_draft = started + self.thinking_seconds / (2 * _THINKING_SHARE)
        plans = self._plans
        return self._gather(
            seconds, [plans[each].confirming_heats(self._answers[each], passes) for each in plans]
        )

    def _explore(self, seconds: float) -> Batch:
        plans = self._plans
        turns = [
            (spent, topic, row) for topic in plans for row, spent in enumerate(plans[topic].spent.tolist())
        ]
        heapq.heapify(turns)
        picks: dict[tuple[Topic, int], list[int]] = {}
        # At first the model is a poor guide, so it is soon given more to learn from.
        total, most_heats = 0.0, 32 << min(self._models, 16)
        while turns and total < seconds and len(picks) < most_heats:
            _, topic, row = heapq.heappop(turns)
            plan = plans[topic]
            # Each heat pays for operands and leaders, so a turn is several picks.
            for _ in range(4 if plan.is_quick(row) else 2):
                if (column := plan.pick(row)) is None:
                    break
                if (topic, row) not in picks:
                    # The leaders tie the heat to earlier ones, and are timed again into the bargain.
                    picks[topic, row] = plan.study.leaders(row)[: 2 if plan.is_quick(row) else 1]
                    total += sum(plan.book(row, each, _ROUNDS) for each in picks[topic, row])
                picks[topic, row].append(column)
                total += plan.book(row, column, _ROUNDS)
            else:
                if len(picks[topic, row]) < _MOST_IN_HEAT:
                    heapq.heappush(turns, (plan.spent[row], topic, row))
        heats = (plans[topic].heat(row, columns, _ROUNDS) for (topic, row), columns in picks.items())
        return Batch(tuple(heats), total)


class _Plan:
    """The search's books for one study."""

    def __init__(self, study: Study, candidates: float, prune: bool) -> None:
        self.study, self._candidates = study, candidates
        self.build_seconds = 1.0
        self.pending = np.zeros(study.costs.shape, bool)
        self._worthwhile = study.searched & ((study.model.handicap <= _MOST_HANDICAP) | (not prune))
        self._sample_seconds = sample_seconds(study.device.is_cpu)
        self._rows = {problem: row for row, problem in enumerate(study.problems)}
        self._columns = {name: column for column, name in enumerate(study.names)}
        sorts = [_sort(problem) for problem in study.problems]
        numbers = {sort: number for number, sort in enumerate(dict.fromkeys(sorts))}
        self._sorts = np.array([numbers[sort] for sort in sorts])
        self._sort_sizes = np.bincount(self._sorts)
        self._built = np.zeros((len(numbers), len(study.configs)), bool)
        np.logical_or.at(self._built, self._sorts, np.isfinite(study.costs))
        self._gains, self._losses = np.zeros(study.costs.shape), np.zeros(study.costs.shape)
        self._sort_gains = np.zeros(self._built.shape)
        self._passes = np.zeros(len(sorts), int)
        self._confirmations = np.zeros(study.costs.shape, int)
        self._best_seconds = self._fastest()
        # Square roots of prices: a problem that takes 100 times as long gets a tenth of the candidates.
        self.spent = np.isfinite(study.costs).sum(axis=1) * np.sqrt(
            [self._run_price(row, 0.0, _ROUNDS) for row in range(len(sorts))]
        )

    def first_heats(self) -> Iterator[tuple[Heat, float]]:
        """The built-in choice; and where that is not eligible, the config that the cost model likes best."""
        study = self.study
        self._best_seconds, best = self._fastest(), study.best_costs()
        for row in sorted(np.flatnonzero(~self.pending.any(axis=1)).tolist(), key=self._flops):
            unknown, baseline = np.isnan(study.costs[row]), study.baseline(row)
            columns = [each for each in (baseline, study.compared(row)) if unknown[each]]
            untried = unknown & study.searched & study.eligible
            given_up = (study.costs[row] == np.inf)[study.eligible & ~study.declined[row]].sum() >= 4
            if best[row] == np.inf and not study.eligible[columns].any() and untried.any() and not given_up:
                columns.append(int(np.where(untried, study.model.excess[row], np.inf).argmin()))
            if columns:
                yield self._booked(row, [*study.leaders(row)[:1], *columns], _ROUNDS)

    def confirming_heats(self, answers: Sequence[int], passes: float) -> Iterator[tuple[Heat, float]]:
        """Where a tree's answer was never timed; then everywhere, until the leader has had `passes` heats.

        Among many noisy times the least is likely a lucky one, and so may be the one that succeeds it.
        """
        study = self.study
        untimed = np.isnan(study.costs[np.arange(len(answers)), answers])
        for row in np.lexsort((self._passes, ~untimed)).tolist():
            leaders = study.leaders(row)
            if self.pending[row].any() or not leaders:
                continue
            if self._confirmations[row, leaders[0]] < passes and self._passes[row] < _MOST_UPSETS * passes:
                self._passes[row] += 1
                close = [
                    each
                    for each in leaders[:3]
                    if study.costs[row, each] < 1.15 * study.costs[row, leaders[0]]
                ]
                columns = [*close, answers[row], study.baseline(row), study.compared(row)]
                self._confirmations[row, columns] += 1
                heat, price = self._booked(row, columns, _FINAL_ROUNDS if self.is_quick(row) else _ROUNDS)
                yield replace(heat, confirms=True), price
            elif untimed[row]:
                yield self._booked(row, [leaders[0], answers[row]], _ROUNDS)

    def update(self) -> None:
        """Work out what each config that is still untried is expected to gain on each problem."""
        study, model = self.study, self.study.model
        study.learn()
        timed, untried = study.tried(), self._untried()
        losses, doubts = study.guess(untried)
        # The forest is too sure of what it has seldom seen. There, the cost model has a say.
        novelty = 1 / (1 + timed.sum(axis=0))
        family_times = (timed @ np.eye(model.families.max() + 1)[model.families])[:, model.families]
        losses += (model.handicap / 2 + model.excess / 8) * novelty
        variance = np.square(doubts) + 0.03**2 + 0.12**2 * novelty + 0.12**2 * (family_times == 0)
        variance += 0.6**2 / (1 + family_times.sum(axis=0))
        self._gains = np.where(untried, _expected_gain(losses, np.sqrt(variance)), 0)
        # The forest does not tell slow from very slow, which matters to the price of a family's first try.
        worst = np.full(len(study.configs), _UNKNOWN_LOSS)
        known = np.isfinite(study.costs) & np.isfinite(best := study.best_costs())[:, None]
        for family in np.unique(model.families[known.any(axis=0)]):
            rows, columns = np.nonzero(known & (model.families == family))
            worst[model.families == family] = np.log(
                np.quantile(study.costs[rows, columns] / best[rows], 0.9)
            )
        self._losses = np.where(untried, np.maximum(losses, worst * (family_times == 0)), 0)
        self._sort_gains[:] = 0
        np.add.at(self._sort_gains, self._sorts, self._gains)

    def has_more(self) -> bool:
        return bool(self._untried().any())

    def pick(self, row: int) -> int | None:
        study, sort = self.study, self._sorts[row]
        taken = ~np.isnan(study.costs[row]) | self.pending[row]
        gains = np.where(taken, 0, self._gains[row])
        if (taken & ~study.declined[row]).sum() >= self._candidates or not gains.any():
            return None
        share = gains / np.maximum(self._sort_gains[sort], 1e-12)
        prices = (
            self._run_price(row, self._losses[row], _ROUNDS) + self.build_seconds * share * ~self._built[sort]
        )
        column = int((gains / prices).argmax())
        self._gains[row] *= 1 - 0.6 * np.square(study.model.likeness(column))
        return column

    def book(self, row: int, column: int, rounds: int) -> float:
        """Note that a config is about to be timed, and return the seconds that this should take."""
        price = float(self._run_price(row, self._losses[row, column], rounds))
        sort = self._sorts[row]
        building = 0.0 if self._built[sort, column] else self.build_seconds
        self.spent[row] += math.sqrt(price + building / self._sort_sizes[sort])
        self.pending[row, column] = self._built[sort, column] = True
        return price + building

    def release(self, heat: Heat) -> None:
        self.pending[self._rows[heat.problem], [self._columns[name] for name in heat.configs]] = False

    def heat(self, row: int, columns: Sequence[int], rounds: int) -> Heat:
        names = tuple(self.study.names[column] for column in columns)
        best = float(self._best_seconds[row])
        return Heat(self.study.problems[row], names, rounds, best if best < math.inf else None)

    def is_quick(self, row: int) -> bool:
        return bool(self._best_seconds[row] < 5 * self._sample_seconds)

    def _booked(self, row: int, columns: Sequence[int], rounds: int) -> tuple[Heat, float]:
        columns = [each for each in dict.fromkeys(columns) if self.study.costs[row, each] != np.inf]
        return self.heat(row, columns, rounds), sum(self.book(row, each, rounds) for each in columns)

    def _untried(self) -> Array:
        study = self.study
        unknown = np.isnan(study.costs)
        open_rows = np.isfinite(study.best_costs()) & (study.tried().sum(axis=1) < self._candidates)
        return np.asarray(unknown & self._worthwhile & open_rows[:, None])

    def _run_price(self, row: int, losses: Array | float, rounds: int) -> Array:
        seconds = self._best_seconds[row]
        if seconds == np.inf:
            seconds = self._flops(row) / (self.study.device.compute_units * 5e10)
        seconds = seconds * np.exp(losses)
        return np.asarray(_SETUP_SECONDS + seconds + rounds * np.maximum(seconds, self._sample_seconds))

    def _fastest(self) -> Array:
        return np.asarray(np.where(np.isnan(self.study.seconds), np.inf, self.study.seconds).min(axis=1))

    def _flops(self, row: int) -> int:
        return self.study.problems[row].flops


def _sort(problem: Tunable) -> object:
    """Problems of one sort mostly share their programs."""
    if not isinstance(problem, Problem):
        traits = (value for name, value in problem.query.items() if name not in problem.sizes)
        return problem.form, *traits, *(math.gcd(each[-1], 8) for each in problem.definition.shapes)
    query = problem.query
    sizes = problem.batch > 1, math.gcd(problem.n, 8), math.gcd(problem.k, 8)
    return *sizes, query["trans_a"], query["trans_b"], query["const_rhs"], query["align"]


def _expected_gain(losses: Array, doubts: Array) -> Array:
    """The mean of max(0, -loss), with a logistic distribution for the normal one. It is never quite 0."""
    scale = 0.58 * doubts
    return np.asarray(scale * np.log1p(np.exp(-np.minimum(losses / scale, 25))))
