"""All that is known of one element type on one device: a sparse table of problems by configs."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from acl import configs
from acl.core import AclError, Array, DeviceInfo, lineage
from acl.heuristics import built_in_configs, file_configs
from acl.kernels import KernelConfig, objection, search_space
from acl.tuning._cost_model import CostModel
from acl.tuning._forest import Forest
from acl.tuning._goal import Goal
from acl.tuning._problem import Problem
from acl.tuning._record import Measurement

# Where launching takes longer than the kernels, this much of the cost is the device's own time: it
# breaks ties in favour of what leaves more room when launches follow each other closely.
_DEVICE_WEIGHT = 0.15
_DISTURBED = 2  # a single sample this much over the same config's fastest
_HOPELESS = math.log(4)
_PAIRS_AT_ONCE = 1 << 16


class Study:
    """`seconds` and `costs` are NaN where nothing was measured, and infinite where the config failed.

    A config that hung, crashed or was wrong on any problem has failed on all.
    """

    def __init__(
        self, problems: Sequence[Problem], device: DeviceInfo, goal: Goal, known: Iterable[Measurement]
    ) -> None:
        self.problems, self.device, self.dtype = list(problems), device, problems[0].dtype
        data_type, families = problems[0].data_type, goal.families_on(device)
        known = [each for each in known if each.problem.dtype == self.dtype]

        def runnable(candidates: Iterable[KernelConfig | None]) -> list[KernelConfig]:
            return [each for each in candidates if each and not objection(each, data_type, device)]

        space = [config for family in families for config in search_space(family, data_type, device)]
        built_in = [runnable(built_in_configs(device, self.dtype, each.query)) for each in problems]
        compared = [runnable(_compared(goal, device, each))[:1] for each in problems]
        others = [config for each in built_in + compared for config in each]
        others += runnable(_parse(text) for text in dict.fromkeys(each.config for each in known))
        self.configs = list(dict.fromkeys(space + others))
        self.names = [str(config) for config in self.configs]
        self._rows = {problem: row for row, problem in enumerate(problems)}
        self._columns = {config: column for column, config in enumerate(self.configs)}
        self._built_in = [[self._columns[config] for config in each] for each in built_in]
        self._compared = [[self._columns[config] for config in each] for each in compared]

        self.model = CostModel(problems, self.configs, device)
        self.searched = np.arange(len(self.configs)) < len(set(space))
        restricted = goal.upstream or goal.families
        self.eligible = np.array([not restricted or config.family in families for config in self.configs])
        """Whether a tree may answer with the config."""
        self.seconds = np.full((len(problems), len(self.configs)), np.nan)
        self.costs = self.seconds.copy()
        self.failures: list[Measurement] = []
        self._timed: list[list[tuple[int, Measurement]]] = [[] for _ in problems]
        self._refused = np.zeros(self.seconds.shape, bool)
        self._broken = np.zeros(len(self.configs), bool)
        self._forest: Forest | None = None
        self.add(known)

    def add(self, measurements: Iterable[Measurement]) -> None:
        changed = set()
        for each in measurements:
            config, row = _parse(each.config), self._rows.get(each.problem)
            if each.problem.dtype != self.dtype or config not in self._columns:
                continue
            column = self._columns[config]
            if each.failure not in (None, "refused"):
                self.failures.append(each)
                self._broken[column], self.eligible[column] = True, False
            elif row is not None and each.failure:
                self.failures.append(each)
                self._refused[row, column] = True
            elif row is not None:
                self._timed[row].append((column, each))
                changed.add(row)
        for row in changed:
            columns, seconds, costs = _without_drift(self._timed[row])
            self.seconds[row, columns], self.costs[row, columns] = seconds, costs
        failed = (self._refused & np.isnan(self.seconds)) | self._broken
        self.seconds[failed] = self.costs[failed] = np.inf

    def baseline(self, row: int) -> int:
        """The built-in choice. Like the runtime, it passes over one that the device refuses."""
        columns = self._built_in[row]
        return next((c for c in columns if self._broken[c] or self.seconds[row, c] != np.inf), columns[0])

    def compared(self, row: int) -> int:
        return next(iter(self._compared[row]), self.baseline(row))

    def leaders(self, row: int) -> list[int]:
        """The eligible configs that ran, best first."""
        columns = np.flatnonzero(np.isfinite(self.costs[row]) & self.eligible)
        return [int(column) for column in columns[np.argsort(self.costs[row, columns])]]

    def best_costs(self) -> Array:
        """For each problem; infinite if nothing eligible has run."""
        return np.asarray(np.where(np.isnan(self.costs) | ~self.eligible, np.inf, self.costs).min(axis=1))

    def learn(self) -> None:
        """Fit the model behind `guess` to the table as it now is."""
        best = self.best_costs()
        rows, columns = np.nonzero(~np.isnan(self.costs) & self.eligible & np.isfinite(best)[:, None])
        if rows.size:
            losses = np.minimum(np.log(self.costs[rows, columns] / best[rows]), _HOPELESS)
            self._forest = Forest(
                self.model.features(rows, columns), losses, np.random.default_rng(rows.size)
            )

    def guess(self, wanted: Array) -> tuple[Array, Array]:
        """Where `wanted`, the logarithm of a cost over its problem's best, and the doubt about that."""
        losses, doubts = np.full(wanted.shape, _HOPELESS), np.zeros(wanted.shape)
        rows, columns = np.nonzero(wanted)
        for start in range(0, rows.size if self._forest else 0, _PAIRS_AT_ONCE):
            assert self._forest is not None
            pairs = rows[start : start + _PAIRS_AT_ONCE], columns[start : start + _PAIRS_AT_ONCE]
            losses[pairs], doubts[pairs] = self._forest.predict(self.model.features(*pairs))
        return losses, doubts

    def guess_others(self, problems: Sequence[Problem], columns: Array) -> tuple[Array, Array]:
        """As `guess`, with a row for each of `problems`, which need not be the study's."""
        assert self._forest is not None
        pairs = np.repeat(np.arange(len(problems)), len(columns)), np.tile(columns, len(problems))
        losses, doubts = self._forest.predict(CostModel(problems, self.configs, self.device).features(*pairs))
        return losses.reshape(len(problems), -1), doubts.reshape(len(problems), -1)


@cache
def _parse(text: str) -> KernelConfig | None:
    """None for a family or a field that this release does not have."""
    with suppress(AclError):
        return configs.parse(text)
    return None


def _compared(goal: Goal, device: DeviceInfo, problem: Problem) -> Iterator[KernelConfig]:
    if goal.compare is not None:
        targets = (goal.target_of(device), *lineage(device.ip_target))
        yield from file_configs(goal.compare, targets, problem.dtype, problem.query)


def _without_drift(timed: Sequence[tuple[int, Measurement]]) -> tuple[Array, Array, Array]:
    """The columns of one problem, with their seconds and costs.

    Each time is taken as the config's own times a factor for its heat, and both are found by least
    squares. Heats have configs in common, so times from a slow minute or a slower board compare fairly.
    """
    timed = _undisturbed(timed)
    columns, column_of = np.unique([column for column, _ in timed], return_inverse=True)
    heats, heat_of = np.unique([each.heat for _, each in timed], return_inverse=True)
    wall = np.log([each.seconds or 0 for _, each in timed])
    device = np.log([each.device_seconds or each.seconds or 0 for _, each in timed])
    weights = np.array([each.samples for _, each in timed], float)

    grid = np.zeros((len(heats), len(columns)))
    np.add.at(grid, (heat_of, column_of), weights)
    totals = grid.sum(axis=0)
    system = np.diag(grid.sum(axis=1) + 0.01) - grid / totals @ grid.T

    def solve(logs: Array) -> Array:
        means = np.bincount(column_of, weights * logs) / totals
        factors = np.linalg.solve(system, np.bincount(heat_of, weights * (logs - means[column_of])))
        return np.asarray(np.exp(means - factors @ grid / totals))

    # A slow host holds back only what waits for it, so no config comes out faster than the device ran it.
    floors = np.full(len(columns), np.inf)
    np.minimum.at(floors, column_of, [each.device_seconds or np.inf for _, each in timed])
    floors[np.isinf(floors)] = 0
    costs = solve(wall + _DEVICE_WEIGHT * (device - wall))
    return columns, np.maximum(solve(wall), floors), np.maximum(costs, floors)


def _undisturbed(timed: Sequence[tuple[int, Measurement]]) -> list[tuple[int, Measurement]]:
    """Without the times that a pause spoilt, each of which would pass for a slow heat."""
    fastest: dict[int, float] = {}
    for column, each in timed:
        fastest[column] = min(fastest.get(column, math.inf), each.seconds or 0)
    return [
        (column, each)
        for column, each in timed
        if each.samples > 1 or (each.seconds or 0) <= _DISTURBED * fastest[column]
    ]
