"""The `attention-mma` family."""

from collections.abc import Iterator
from dataclasses import dataclass

from acl.codegen import Operand, Sampler
from acl.core import FLOATS, DeviceInfo, Recipe, ceil_div, present, round_up
from acl.kernels._config import KernelConfig
from acl.kernels._family import Recipes
from acl.kernels.attention._family import TensorCoreFamily, seconds
from acl.kernels.attention._problem import AttentionProblem
from acl.kernels.attention._writer import AttentionWriter
from acl.kernels.gemm.mma import mma_functions


@dataclass(frozen=True)
class MmaAttentionConfig(KernelConfig):
    """A work-group has 64 queries, and meets 64 keys at a time."""

    family = "attention-mma"


class MmaAttention(TensorCoreFamily[MmaAttentionConfig]):
    config_type = MmaAttentionConfig

    def search_space(self, device: DeviceInfo) -> Iterator[MmaAttentionConfig]:
        yield MmaAttentionConfig()

    def cost(self, problem: AttentionProblem, config: MmaAttentionConfig, device: DeviceInfo) -> float:
        heads, queries, keys = problem.typical
        steps = ceil_div(keys, 64)
        warps = heads * round_up(queries, 64) / 16 / device.compute_units
        per_key = present(problem.size + problem.value_size) / 50 + 1.5 + len(problem.masks) / 2
        busy = warps * (steps * problem.seen + 0.5) * 64 * per_key
        return seconds(device, problem.traffic, max(busy, 1200 * (steps + 1)))  # each step waits for memory

    def generate(self, problem: AttentionProblem, config: MmaAttentionConfig, device: DeviceInfo) -> Recipes:
        writer = AttentionWriter(problem)

        def chunk(operand: Operand, batch: tuple[str, ...], lines: str, size: int) -> str:
            address = writer.variables.address(operand, (*batch, "line", "depth"))
            return f"{address}, line < {lines} ? {size} - depth : 0"

        def mask(lane: str, key: str) -> str:
            """Places past the edges are clamped, which needs no branch. Their scores are not used."""
            at = Sampler((*writer.batch, "min(query, queries - 1)", f"min({key}, length - 1)"))
            return writer.apply_mask(at, f"score.{lane}", f"given_{lane}")

        writer.note_long_sums()
        writer.tags |= {
            "padded_size": round_up(problem.size, 16),
            "padded_value_size": round_up(problem.value_size, 16),
            "type": FLOATS[problem.dtype],
            "mask": f"{mask('x', 'key')}\n{mask('y', 'key + 1')}".strip(),
            "ptx": mma_functions(problem.dtype),
            "query_chunk": chunk(problem.q, writer.batch, "queries", problem.size),
            "key_chunk": chunk(problem.k, writer.key_batch, "length", problem.size),
            "value_chunk": chunk(problem.v, writer.key_batch, "length", problem.value_size),
            "store": writer.result(
                Sampler((*writer.batch, "query", "depth"), 2, guards=("query < queries",))
            ),
        }
        groups = problem.heads * ceil_div(problem.queries, 64)
        return Recipes(Recipe((writer.launch(__package__, "attention_mma", groups, 128),)))
