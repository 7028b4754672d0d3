"""All that is known of one kind and element type on one device: a sparse table of problems by configs."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, cast

import numpy as np

from acl import configs
from acl.core import AclError, Array, DeviceInfo, lineage
from acl.heuristics import default_configs, file_configs
from acl.kernels import FAMILIES, KINDS, KernelConfig, by_cost, objection, search_space
from acl.tuning._cost_model import EstimateModel, TileModel
from acl.tuning._forest import Forest
from acl.tuning._goal import Goal
from acl.tuning._lowering import Lowered, lowered
from acl.tuning._problem import Problem, Tunable, topic_of
from acl.tuning._record import Measurement

# Where launching takes longer than the kernels, this much of the cost is the device's own time: it
# breaks ties in favour of what leaves more room when launches follow each other closely. Other kernels than
# products are nearly always that short, and run among longer ones, so for them the shares are reversed.
_DEVICE_WEIGHT = 0.15
_DISTURBED = 2  # a single sample this much over the same config's fastest
_HOPELESS = math.log(4)
_PAIRS_AT_ONCE = 1 << 16


class Study:
    """`seconds` and `costs` are NaN where unmeasured, and infinite where the config failed or was declined.

    A config that hung, crashed or was wrong on any problem has failed on all. Each problem must be one
    that `lowered` takes.
    """

    def __init__(
        self, problems: Sequence[Tunable], device: DeviceInfo, goal: Goal, known: Iterable[Measurement]
    ) -> None:
        self.problems, self.device, self.topic = list(problems), device, topic_of(problems[0])
        self.kind, self.dtype = self.topic
        self.of_products = isinstance(problems[0], Problem)
        kind, data_type, families = (
            KINDS[self.kind],
            problems[0].data_type,
            goal.families_on(device, self.kind),
        )
        known = [each for each in known if topic_of(each.problem) == self.topic]
        seen = [cast(Lowered, lowered(each, device)) for each in problems]
        self.queries = [each.query for each in seen]

        def runnable(candidates: Iterable[KernelConfig | None]) -> list[KernelConfig]:
            own = (each for each in candidates if each and each.family in kind.families)
            return [each for each in own if not objection(each, data_type, device)]

        space = [config for family in families for config in search_space(family, data_type, device)]
        built_in = [runnable(default_configs(kind, each.problem, device, each.query)) for each in seen]
        if not self.of_products:
            cheapest = [[config for _, config in by_cost(kind, each.problem, device)] for each in seen]
            space += (config for each in cheapest for config in each if config.family in families)
            built_in = cheapest if goal.standalone else built_in
        compared = [runnable(_compared(goal, device, *self.topic, each))[:1] for each in self.queries]
        others = [config for each in built_in + compared for config in each]
        others += runnable(_parse(text) for text in dict.fromkeys(each.config for each in known))
        self.configs = list(dict.fromkeys(space + others))
        self.names = [str(config) for config in self.configs]
        self._rows = {problem: row for row, problem in enumerate(problems)}
        self._columns = {config: column for column, config in enumerate(self.configs)}
        self._built_in = [[self._columns[config] for config in each] for each in built_in]
        self._compared = [[self._columns[config] for config in each] for each in compared]

        self.declined = _declined(seen, self.configs, device)
        self.model = (
            TileModel(cast(Sequence[Problem], problems), self.configs, device)
            if self.of_products
            else EstimateModel(seen, self.configs, device, self.declined)
        )
        self.searched = np.arange(len(self.configs)) < len(set(space))
        restricted = goal.upstream or goal.families
        self.eligible = np.array([not restricted or config.family in families for config in self.configs])
        """Whether a tree may answer with the config."""
        self.seconds = np.full((len(problems), len(self.configs)), np.nan)
        self.costs = self.seconds.copy()
        self.failures: list[Measurement] = []
        self._timed: list[list[tuple[int, Measurement]]] = [[] for _ in problems]
        self._refused = self.declined.copy()
        self._broken = np.zeros(len(self.configs), bool)
        self._forest: Forest | None = None
        self.add(known)

    def add(self, measurements: Iterable[Measurement]) -> None:
        changed = set()
        for each in measurements:
            config, row = _parse(each.config), self._rows.get(each.problem)
            if topic_of(each.problem) != self.topic or config not in self._columns:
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
        weight = _DEVICE_WEIGHT if self.of_products else 1 - _DEVICE_WEIGHT
        for row in changed:
            columns, seconds, costs = _without_drift(self._timed[row], weight)
            self.seconds[row, columns], self.costs[row, columns] = seconds, costs
        failed = (self._refused & np.isnan(self.seconds)) | self._broken
        self.seconds[failed] = self.costs[failed] = np.inf

    def tried(self) -> Array:
        """Whether each config has run or failed on each problem."""
        return np.asarray(~np.isnan(self.costs) & ~self.declined)

    def baseline(self, row: int) -> int:
        """The built-in choice. Like the runtime, it passes over one that the device refuses."""
        columns = [each for each in self._built_in[row] if not self.declined[row, each]]
        return next((c for c in columns if self._broken[c] or self.seconds[row, c] != np.inf), columns[0])

    def compared(self, row: int) -> int:
        return next(
            (each for each in self._compared[row] if not self.declined[row, each]), self.baseline(row)
        )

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
        rows, columns = np.nonzero(self.tried() & self.eligible & np.isfinite(best)[:, None])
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
        losses, doubts = self._forest.predict(TileModel(problems, self.configs, self.device).features(*pairs))
        return losses.reshape(len(problems), -1), doubts.reshape(len(problems), -1)


@cache
def _parse(text: str) -> KernelConfig | None:
    """None for a family or a field that this release does not have."""
    with suppress(AclError):
        return configs.parse(text)
    return None


def _compared(
    goal: Goal, device: DeviceInfo, kind: str, dtype: str, query: Mapping[str, Any]
) -> Iterator[KernelConfig]:
    if goal.compare is not None:
        targets = (goal.target_of(device), *lineage(device.ip_target))
        yield from file_configs(goal.compare, targets, dtype, query, kind=kind)


def _declined(problems: Sequence[Lowered], configs: Sequence[KernelConfig], device: DeviceInfo) -> Array:
    table = np.zeros((len(problems), len(configs)), bool)
    for column, config in enumerate(configs):
        declines = FAMILIES[config.family].declines
        table[:, column] = [any(declines(each.problem, config, device)) for each in problems]
    return table


def _without_drift(
    timed: Sequence[tuple[int, Measurement]], device_weight: float
) -> tuple[Array, Array, Array]:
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
    costs = solve(wall + device_weight * (device - wall))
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
