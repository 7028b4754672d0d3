"""What can be said of a config on a problem before it is timed."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from acl.core import Array, DeviceInfo
from acl.kernels import FAMILIES, GemmFamily, KernelConfig
from acl.tuning._lowering import Lowered
from acl.tuning._problem import Problem

# What loading an element costs, in multiplications, by whether the device is a CPU.
_LOAD_COST = {True: 4, False: 32}
_DECLINED_SECONDS = 1e6


class CostModel(ABC):
    """Rows are problems and columns are configs."""

    def __init__(self, problem_features: Sequence[Sequence[float]], configs: Sequence[KernelConfig]) -> None:
        self._problem_features = np.array(problem_features, np.float32)
        families = list(dict.fromkeys(config.family for config in configs))
        self.families = np.array([families.index(config.family) for config in configs])
        names = list(dict.fromkeys(name for config in configs for name in vars(config)))
        self._fields = np.array([[vars(config).get(name, -1) for name in names] for config in configs])
        self._config_features = np.hstack([np.eye(len(families))[self.families], np.log2(self._fields + 2)])

        costs = self._terms(*np.ix_(range(len(problem_features)), range(len(configs))))[-1]
        self.handicap = np.empty_like(costs)
        """The logarithm of a config's estimated time over that of its family's best."""
        for family in range(len(families)):
            members = self.families == family
            self.handicap[:, members] = costs[:, members] - costs[:, members].min(axis=1, keepdims=True)
        self.excess = costs - costs.min(axis=1, keepdims=True)
        """The same over the best of any family."""

    def features(self, rows: Array, columns: Array) -> Array:
        """What a learned model may go by, for each pair."""
        pairs = [*self._terms(rows, columns)[:-1], self.handicap[rows, columns], self.excess[rows, columns]]
        parts = self._problem_features[rows], self._config_features[columns], np.stack(pairs, axis=1)
        return np.hstack(parts, dtype=np.float32)

    def likeness(self, column: int) -> Array:
        """For each config, the share of its fields that it has in common with this one."""
        own = self._fields[column] >= 0
        same = (self._fields[:, own] == self._fields[column, own]).sum(axis=1) / max(1, own.sum())
        return np.asarray(same * (self.families == self.families[column]))

    @abstractmethod
    def _terms(self, rows: Array, columns: Array) -> list[Array]:
        """Logarithms for each pair, of which the last is that of the time."""


class EstimateModel(CostModel):
    """It goes by the families' own estimates."""

    def __init__(
        self,
        problems: Sequence[Lowered],
        configs: Sequence[KernelConfig],
        device: DeviceInfo,
        declined: Array,
    ) -> None:
        seconds = np.full(declined.shape, _DECLINED_SECONDS)
        for row, column in np.argwhere(~declined):
            config = configs[column]
            seconds[row, column] = FAMILIES[config.family].cost(problems[row].problem, config, device)
        self._logs = np.log(np.clip(seconds, 1e-9, _DECLINED_SECONDS))
        sizes = np.log2(np.maximum([[*each.query.values()] for each in problems], 0.5))
        super().__init__(
            np.column_stack([sizes, sizes.sum(axis=1), self._logs.min(axis=1)]).tolist(), configs
        )

    def _terms(self, rows: Array, columns: Array) -> list[Array]:
        return [self._logs[rows, columns]]


class TileModel(CostModel):
    """For products. It knows a family only by its tiles, so cannot tell which family is the faster."""

    def __init__(
        self, problems: Sequence[Problem], configs: Sequence[KernelConfig], device: DeviceInfo
    ) -> None:
        self._device = device
        self._sizes = np.array([(p.m, p.n, p.k, p.batch) for p in problems], float)
        self._tiles = np.array(
            [cast(GemmFamily[Any], FAMILIES[each.family]).tile(each, device) for each in configs], float
        )
        super().__init__([_describe(problem) for problem in problems], configs)
        self._config_features = np.hstack([self._config_features, np.log2(self._tiles)], dtype=np.float32)

    def _terms(self, rows: Array, columns: Array) -> list[Array]:
        """Logarithms of: padding in m and in n, tiles for each unit, idling in the last wave, and time."""
        m, n, batch = (self._sizes[rows, axis] for axis in (0, 1, 3))
        height, width = self._tiles[columns, 0], self._tiles[columns, 1]
        down, across = np.ceil(m / height), np.ceil(n / width)
        waves = batch * down * across / self._device.compute_units
        padding_m, padding_n = np.log(down * height / m), np.log(across * width / n)
        idling = np.log(np.ceil(waves) / waves)
        loading = np.log1p(_LOAD_COST[self._device.is_cpu] * (1 / height + 1 / width))
        # A family may split k to use idle units, so idling counts for half.
        return [padding_m, padding_n, np.log(waves), idling, padding_m + padding_n + loading + idling / 2]


def _describe(problem: Problem) -> list[float]:
    m, n, k, batch, query = problem.m, problem.n, problem.k, problem.batch, problem.query
    sizes = m, n, k, batch, m * n * batch, n * k, problem.flops, query["align"]
    return [*map(math.log2, sizes), query["trans_a"], query["trans_b"], query["const_rhs"]]
