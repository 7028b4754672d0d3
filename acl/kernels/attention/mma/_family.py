"""The `attention-mma` family."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from acl.codegen import Operand, Sampler
from acl.core import DataType, DeviceInfo, Recipe, ceil_div, present, round_up
from acl.kernels._config import KernelConfig
from acl.kernels._family import Recipes, fits, one_of
from acl.kernels.attention._family import TensorCoreFamily, seconds
from acl.kernels.attention._problem import AttentionProblem
from acl.kernels.attention._writer import AttentionWriter
from acl.kernels.gemm.mma import mma_functions


@dataclass(frozen=True)
class MmaAttentionConfig(KernelConfig):
    """16 queries to each of `warps` warps, which meet `keys` keys at a time."""

    family = "attention-mma"
    warps: int = 4
    keys: int = 64


class MmaAttention(TensorCoreFamily[MmaAttentionConfig]):
    config_type = MmaAttentionConfig

    def objections(self, config: MmaAttentionConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from super().objections(config, dtype, device)
        yield from one_of(config, warps=(1, 2, 4, 8), keys=(32, 64, 128))

    def declines(
        self, problem: AttentionProblem, config: MmaAttentionConfig, device: DeviceInfo
    ) -> Iterator[str]:
        yield from super().declines(problem, config, device)
        size, widest = round_up(problem.size, 16), round_up(max(problem.size, problem.value_size), 16)
        needed = config.keys * (2 * size + 16) + max(config.keys, 16 * config.warps) * (2 * widest + 16)
        yield from fits(device, 32 * config.warps, needed)

    def search_space(self, device: DeviceInfo) -> Iterator[MmaAttentionConfig]:
        return (MmaAttentionConfig(*each) for each in product((2, 4, 8), (32, 64, 128)))

    def cost(self, problem: AttentionProblem, config: MmaAttentionConfig, device: DeviceInfo) -> float:
        heads, queries, keys = problem.typical
        steps = ceil_div(keys, config.keys)
        warps = heads * round_up(queries, 16 * config.warps) / 16 / device.compute_units
        per_key = present(problem.size + problem.value_size) / 50 + 1.5 + len(problem.masks) / 2
        busy = warps * (steps * problem.seen + 0.5) * config.keys * per_key
        return seconds(device, problem.traffic, max(busy, 1200 * (steps + 1)))  # each step waits for memory

    def generate(self, problem: AttentionProblem, config: MmaAttentionConfig, device: DeviceInfo) -> Recipes:
        writer = AttentionWriter(problem)

        def chunk(operand: Operand, batch: tuple[str, ...], lines: str, size: int) -> str:
            address = writer.variables.address(operand, (*batch, "line", "depth"))
            return f"{address}, line < {lines} ? {size} - depth : 0"

        writer.note_long_sums()
        writer.weigh_in_fragments(writer.batch)
        writer.tags |= {
            "keys_at_once": config.keys,
            "ptx": mma_functions(problem.dtype),
            "query_chunk": chunk(problem.q, writer.batch, "queries", problem.size),
            "key_chunk": chunk(problem.k, writer.key_batch, "length", problem.size),
            "value_chunk": chunk(problem.v, writer.key_batch, "length", problem.value_size),
            "store": writer.result(
                Sampler((*writer.batch, "query", "depth"), 2, guards=("query < queries",))
            ),
        }
        groups = problem.heads * ceil_div(problem.queries, 16 * config.warps)
        return Recipes(Recipe((writer.launch(__package__, "attention_mma", groups, 32 * config.warps),)))
