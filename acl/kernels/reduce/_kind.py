"""Reductions and norms, as a kind."""

import math
from collections.abc import Iterator
from itertools import product

from acl.core import DataType, DeviceInfo, present
from acl.kernels._config import KernelConfig
from acl.kernels._family import Family, Kind, Recipes, by_name, fits, one_of
from acl.kernels.fused import GroupProblem
from acl.kernels.reduce._geometry import MOST_PARTS, RowsConfig, geometry_of, seconds
from acl.kernels.reduce._rows import row_recipe


class RowsFamily(Family[GroupProblem, RowsConfig]):
    config_type, suits = RowsConfig, "any"

    def objections(self, config: RowsConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        sizes = (0, *(1 << power for power in range(10)))
        yield from one_of(config, items=sizes, rows=sizes, parts=range(MOST_PARTS + 1))
        yield from fits(device, (config.items or 1) * (config.rows or 1), 0)

    def search_space(self, device: DeviceInfo) -> Iterator[RowsConfig]:
        if device.is_cpu:
            return (RowsConfig(parts=parts) for parts in (0, 1, 8, 32, 128))
        shapes = [
            (0, 0),
            (4, 32),
            (8, 32),
            (16, 8),
            (32, 4),
            (32, 8),
            (32, 16),
            (64, 8),
            (128, 1),
            (128, 4),
            (256, 1),
            (512, 1),
        ]
        return (RowsConfig(*shape, parts) for shape, parts in product(shapes, (0, 1)))

    def rival(self, problem: GroupProblem, usual: KernelConfig, device: DeviceInfo) -> RowsConfig | None:
        """Trees know nothing of the fused work, and little of shapes far from their samples."""
        assert isinstance(usual, RowsConfig)
        is_far = self.cost(problem, usual, device) > 2 * self.cost(problem, RowsConfig(), device)
        return RowsConfig() if is_far or problem.group.has_window else None

    def cost(self, problem: GroupProblem, config: RowsConfig, device: DeviceInfo) -> float:
        return seconds(problem, geometry_of(problem, config, device), device)

    def generate(self, problem: GroupProblem, config: RowsConfig, device: DeviceInfo) -> Recipes:
        return Recipes(row_recipe(problem, geometry_of(problem, config, device), device))


def _features(problem: GroupProblem) -> dict[str, int]:
    assert problem.group.rows is not None
    shape, axes = [*map(present, problem.group.rows[0])], problem.group.rows[1]
    length, inner = math.prod(shape[axis] for axis in axes), math.prod(shape[max(axes) + 1 :])
    outer = math.prod(shape) // (length * inner)
    return {"outer": outer, "length": length, "inner": inner, "passes": len(problem.group.reductions)}


REDUCE = Kind("reduce", by_name(RowsFamily()), _features)
