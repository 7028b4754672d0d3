"""The `attention-split` family."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from acl.codegen import Sampler
from acl.core import DataType, DeviceInfo, ceil_div, even_step, power_of_two, present
from acl.kernels._config import KernelConfig
from acl.kernels._family import Family, Recipes, fits, one_of
from acl.kernels._rates import Rates
from acl.kernels.attention._parts import SplitWriter, serial_steps, tiles_of
from acl.kernels.attention._problem import AttentionProblem
from acl.kernels.attention._writer import along


@dataclass(frozen=True)
class SplitAttentionConfig(KernelConfig):
    """Work-groups of `group` items take `rows` queries each, and 0 chooses that from the problem.

    The keys are shared among so many that each compute unit gets `fill`.
    """

    family = "attention-split"
    rows: int = 0
    group: int = 128
    fill: int = 6


class SplitAttention(Family[AttentionProblem, SplitAttentionConfig]):
    config_type = SplitAttentionConfig

    def objections(self, config: SplitAttentionConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from one_of(config, rows=range(9), group=(32, 64, 128, 256), fill=range(1, 65))
        yield from fits(device, config.group, 0)

    def declines(
        self, problem: AttentionProblem, config: SplitAttentionConfig, device: DeviceInfo
    ) -> Iterator[str]:
        if problem.value_size > 4 * config.group:
            yield f"it takes values of up to {4 * config.group}"
        yield from fits(device, config.group, _rows(problem, config, device) * _row_bytes(problem, config))

    def search_space(self, device: DeviceInfo) -> Iterator[SplitAttentionConfig]:
        return (SplitAttentionConfig(0, *each) for each in product((64, 128, 256), (2, 4, 6, 12)))

    def default(self, problem: AttentionProblem, device: DeviceInfo) -> SplitAttentionConfig:
        return SplitAttentionConfig(group=128 if device.max_work_group_size >= 128 else 64)

    def cost(self, problem: AttentionProblem, config: SplitAttentionConfig, device: DeviceInfo) -> float:
        rows, line = _rows(problem, config, device), present(problem.size + problem.value_size)
        traffic = tiles_of(problem, rows) * problem.typical.keys * line * problem.dtype.itemsize
        rates = Rates.of(device)
        waits = serial_steps(problem, device, rows, config.fill, config.group) * rates.launch / 2
        return rates.seconds(traffic, 6 * problem.multiplications) + waits

    def generate(
        self, problem: AttentionProblem, config: SplitAttentionConfig, device: DeviceInfo
    ) -> Recipes:
        writer = SplitWriter(problem, device, _rows(problem, config, device), config.fill)
        writer.tags |= {
            "slices": _slices(problem, config),
            "load_query": writer.read(problem.q, along(writer.row_batch, "query", problem.size, 4)),
            "load_key": writer.read(problem.k, along(writer.key_batch, "key", problem.size, 4)),
            "load_value": writer.read(problem.v, along(writer.key_batch, "key", problem.value_size, 4)),
            "mask": writer.apply_mask(Sampler((*writer.row_batch, "query", "key"))),
        }
        return writer.recipes(__package__, "attention_split", config.group)


def _rows(problem: AttentionProblem, config: SplitAttentionConfig, device: DeviceInfo) -> int:
    wanted = present(problem.together) * problem.typical.queries
    return config.rows or even_step(
        wanted, max(1, min(4, device.local_memory // _row_bytes(problem, config)))
    )


def _slices(problem: AttentionProblem, config: SplitAttentionConfig) -> int:
    return min(32, max(1, config.group // power_of_two(ceil_div(problem.value_size, 4))))


def _row_bytes(problem: AttentionProblem, config: SplitAttentionConfig) -> int:
    """Of local memory, with some to spare."""
    slots = _slices(problem, config) * (ceil_div(problem.value_size, 4) + 1)
    return 16 * (ceil_div(problem.size, 4) + slots + 1) + 20 * config.group
