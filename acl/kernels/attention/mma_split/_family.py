"""The `attention-mma-split` family."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from acl.core import DataType, DeviceInfo, ceil_div, present
from acl.kernels._config import KernelConfig
from acl.kernels._family import Recipes, fits, one_of
from acl.kernels.attention._family import TensorCoreFamily, seconds
from acl.kernels.attention._parts import SplitWriter, serial_steps, tiles_of
from acl.kernels.attention._problem import AttentionProblem
from acl.kernels.gemm.mma import mma_functions


@dataclass(frozen=True)
class MmaSplitAttentionConfig(KernelConfig):
    """Work-groups take `rows` queries each, and each of their `warps` meets `keys` keys at a time.

    0 chooses those from the problem. The keys are shared among so many work-groups that each compute unit
    gets `fill` warps.
    """

    family = "attention-mma-split"
    rows: int = 0
    warps: int = 0
    keys: int = 0
    fill: int = 8


class MmaSplitAttention(TensorCoreFamily[MmaSplitAttentionConfig]):
    config_type, most_size = MmaSplitAttentionConfig, 256

    def objections(
        self, config: MmaSplitAttentionConfig, dtype: DataType, device: DeviceInfo
    ) -> Iterator[str]:
        yield from super().objections(config, dtype, device)
        yield from one_of(
            config, rows=(0, 8, 16), warps=(0, 1, 2, 4, 8), keys=(0, 16, 32, 64), fill=range(1, 257)
        )

    def declines(
        self, problem: AttentionProblem, config: MmaSplitAttentionConfig, device: DeviceInfo
    ) -> Iterator[str]:
        yield from super().declines(problem, config, device)
        if problem.size % 8 or problem.value_size % 8:
            yield "it takes heads that are multiples of 8"
        config = _settled(problem, config, device)
        yield from fits(
            device, 32 * config.warps, config.warps * config.rows * (4 * problem.value_size + 16) + 16
        )

    def search_space(self, device: DeviceInfo) -> Iterator[MmaSplitAttentionConfig]:
        return (MmaSplitAttentionConfig(0, *each) for each in product((2, 4, 8), (0, 16), (8, 16, 32)))

    def cost(self, problem: AttentionProblem, config: MmaSplitAttentionConfig, device: DeviceInfo) -> float:
        config = _settled(problem, config, device)
        line_bytes = 2 * present(problem.size + problem.value_size)
        read = tiles_of(problem, config.rows) * problem.typical.keys * line_bytes  # L2 is twice as fast
        fill = ceil_div(config.fill, config.warps)
        steps = serial_steps(problem, device, config.rows, fill, config.warps * config.keys)
        return seconds(device, max(problem.traffic, read / 2), 900 * steps)

    def generate(
        self, problem: AttentionProblem, config: MmaSplitAttentionConfig, device: DeviceInfo
    ) -> Recipes:
        config = _settled(problem, config, device)
        writer = SplitWriter(problem, device, config.rows, ceil_div(config.fill, config.warps))
        address = writer.variables.address
        writer.weigh_in_fragments(writer.row_batch)
        writer.tags |= {
            "keys_at_once": config.keys,
            "ptx": mma_functions(problem.dtype),
            "query_address": address(problem.q, (*writer.row_batch, "query", "depth")),
            "key_address": address(problem.k, (*writer.key_batch, "key", "depth")),
            "value_address": address(problem.v, (*writer.key_batch, "key", "depth")),
        }
        return writer.recipes(__package__, "attention_mma_split", 32 * config.warps)


def _settled(
    problem: AttentionProblem, config: MmaSplitAttentionConfig, device: DeviceInfo
) -> MmaSplitAttentionConfig:
    is_few = present(problem.together) * problem.typical.queries <= 8
    widest = max(problem.size, problem.value_size)
    rows = config.rows or (8 if is_few or config.warps == 8 or widest > 128 else 16)
    # Few tiles need many parts, and larger work-groups leave half as many to merge.
    is_sparse = rows == 8 and widest <= 128 and 4 * tiles_of(problem, rows) <= device.compute_units
    warps, keys = config.warps or (8 if is_sparse else 4), config.keys or (32 if widest <= 64 else 16)
    return replace(config, rows=rows, warps=warps, keys=keys)
