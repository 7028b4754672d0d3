"""The `attention-plain` family."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from acl.codegen import Operand, Sampler, register_type
from acl.core import DataType, DeviceInfo, Recipe, ceil_div, has_local_memory
from acl.kernels._config import KernelConfig
from acl.kernels._family import Family, Recipes, one_of
from acl.kernels._rates import Rates
from acl.kernels.attention._problem import AttentionProblem
from acl.kernels.attention._writer import AttentionWriter
from acl.kernels.elementwise import cpu_vector_width


@dataclass(frozen=True)
class PlainAttentionConfig(KernelConfig):
    """A query to a work item, which meets `keys` keys at a time. Work-groups have at most `group` items.

    For few registers: unless `sums` is 0, an item keeps about so many values of the result, and no query.
    """

    family = "attention-plain"
    keys: int = 8
    group: int = 64
    sums: int = 0


class PlainAttention(Family[AttentionProblem, PlainAttentionConfig]):
    config_type = PlainAttentionConfig

    def objections(self, config: PlainAttentionConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        return one_of(config, keys=range(1, 33), group=range(1, 1025), sums=range(0, 257, 8))

    def search_space(self, device: DeviceInfo) -> Iterator[PlainAttentionConfig]:
        sums = (0,) if has_local_memory(device) else (0, 16, 32)
        return (PlainAttentionConfig(*each) for each in product((4, 8, 16), (32, 64, 128), sums))

    def cost(self, problem: AttentionProblem, config: PlainAttentionConfig, device: DeviceInfo) -> float:
        heads, queries, _ = problem.typical
        slowness = cpu_vector_width(device) * 4 if device.is_cpu else 4
        return Rates.of(device).seconds(problem.traffic, slowness * problem.multiplications, heads * queries)

    def generate(
        self, problem: AttentionProblem, config: PlainAttentionConfig, device: DeviceInfo
    ) -> Recipes:
        problem = _sliced(problem, config.sums) if config.sums else problem
        writer, run = AttentionWriter(problem), math.gcd(problem.size, problem.value_size, 4)
        own, along_key = (
            Sampler((*writer.batch, "query", "depth")),
            Sampler((*writer.key_batch, "key", "depth"), run),
        )
        writer.variables.scalar("heads", "int", problem.heads)
        writer.note_long_sums()
        writer.tags |= {
            "keys_at_once": config.keys,
            "run": run,
            "run_floats": register_type(DataType.FLOAT32, run),
            "load_query": writer.read(problem.q, own),
            "asked": "asked[depth + i]",
            "load_key": writer.read(problem.k, along_key),
            "load_value": writer.read(problem.v, along_key),
            "mask": writer.apply_mask(Sampler((*writer.batch, "query", "key"))),
            "store": writer.result(own),
        }
        if config.sums:  # the query is read again beside the keys, and compilers drop the unused array
            writer.load("again", problem.q, replace(own, width=run))
            writer.line("const run query_part = {again * scale};")
            again = writer.fragment()
            writer.tags |= {"asked": "query_part.at[i]", "load_key": f"{again}\n{writer.tags['load_key']}"}
        group = min(config.group, device.max_work_group_size)
        groups = ceil_div(problem.heads * problem.queries, group)
        return Recipes(Recipe((writer.launch(__package__, "attention", groups, group),)))


def _sliced(problem: AttentionProblem, sums: int) -> AttentionProblem:
    """With equal slices of the values as a new batch axis, if there are any of about `sums`."""
    whole = problem.value_size
    size = next((each for each in range(sums, sums // 2 - 1, -4) if whole % each == 0), whole)

    def batched(operand: Operand, step: int = 0) -> Operand:
        return replace(operand, strides=(step * operand.strides[-1], *operand.strides))

    return replace(
        problem,
        batch=(whole // size, *problem.batch),
        value_size=size,
        q=batched(problem.q),
        k=batched(problem.k),
        v=batched(problem.v, size),
        out=batched(problem.out, size),
        masks=tuple(map(batched, problem.masks)),
        length=problem.length and batched(problem.length),
    )
