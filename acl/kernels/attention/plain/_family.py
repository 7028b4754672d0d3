"""The `attention-plain` family."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from acl.codegen import Sampler, register_type
from acl.core import DataType, DeviceInfo, Recipe, ceil_div
from acl.kernels._config import KernelConfig
from acl.kernels._family import Family, Recipes, one_of
from acl.kernels._rates import Rates
from acl.kernels.attention._problem import AttentionProblem
from acl.kernels.attention._writer import AttentionWriter
from acl.kernels.elementwise import cpu_vector_width


@dataclass(frozen=True)
class PlainAttentionConfig(KernelConfig):
    """A query to a work item, which meets `keys` keys at a time. Work-groups have at most `group` items."""

    family = "attention-plain"
    keys: int = 8
    group: int = 64


class PlainAttention(Family[AttentionProblem, PlainAttentionConfig]):
    config_type = PlainAttentionConfig

    def objections(self, config: PlainAttentionConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        return one_of(config, keys=range(1, 33), group=range(1, 1025))

    def search_space(self, device: DeviceInfo) -> Iterator[PlainAttentionConfig]:
        return (PlainAttentionConfig(*each) for each in product((4, 8, 16), (32, 64, 128)))

    def cost(self, problem: AttentionProblem, config: PlainAttentionConfig, device: DeviceInfo) -> float:
        heads, queries, _ = problem.typical
        slowness = cpu_vector_width(device) * 4 if device.is_cpu else 4
        return Rates.of(device).seconds(problem.traffic, slowness * problem.multiplications, heads * queries)

    def generate(
        self, problem: AttentionProblem, config: PlainAttentionConfig, device: DeviceInfo
    ) -> Recipes:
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
            "load_key": writer.read(problem.k, along_key),
            "load_value": writer.read(problem.v, along_key),
            "mask": writer.apply_mask(Sampler((*writer.batch, "query", "key"))),
            "store": writer.result(own),
        }
        group = min(config.group, device.max_work_group_size)
        groups = ceil_div(problem.heads * problem.queries, group)
        return Recipes(Recipe((writer.launch(__package__, "attention", groups, group),)))
