"""The `attention-cpu-few` family."""

from collections.abc import Iterator
from dataclasses import dataclass

from acl.codegen import Sampler, add_lanes, falling_exp2
from acl.core import DataType, DeviceInfo, Recipe
from acl.kernels._config import KernelConfig
from acl.kernels._family import Family, Recipes, one_of
from acl.kernels._rates import Rates
from acl.kernels.attention._problem import AttentionProblem
from acl.kernels.attention._writer import AttentionWriter, along
from acl.kernels.elementwise import cpu_vector_width


@dataclass(frozen=True)
class CpuFewAttentionConfig(KernelConfig):
    """A query to a task, which meets `keys` keys at a time."""

    family = "attention-cpu-few"
    keys: int = 128


class CpuFewAttention(Family[AttentionProblem, CpuFewAttentionConfig]):
    config_type, suits = CpuFewAttentionConfig, "cpu"

    def objections(self, config: CpuFewAttentionConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        return one_of(config, keys=range(16, 513, 16))

    def search_space(self, device: DeviceInfo) -> Iterator[CpuFewAttentionConfig]:
        return map(CpuFewAttentionConfig, (32, 64, 128, 256))

    def cost(self, problem: AttentionProblem, config: CpuFewAttentionConfig, device: DeviceInfo) -> float:
        heads, queries, _ = problem.typical
        return Rates.of(device).seconds(0, 3.5 * problem.multiplications, heads * queries)

    def generate(
        self, problem: AttentionProblem, config: CpuFewAttentionConfig, device: DeviceInfo
    ) -> Recipes:
        writer, width = AttentionWriter(problem), cpu_vector_width(device)
        writer.tags |= {
            "width": width,
            "keys_at_once": config.keys,
            "exp2": falling_exp2(writer, width),
            "add_lanes": add_lanes(writer, width),
            "load_query": writer.read(problem.q, along(writer.batch, "query", problem.size, width)),
            "load_key": writer.read(problem.k, along(writer.key_batch, "key", problem.size, width)),
            "load_value": writer.read(problem.v, along(writer.key_batch, "key", problem.value_size, width)),
            "mask": writer.apply_mask(Sampler((*writer.batch, "query", "key"))),
            "store": writer.result(Sampler((*writer.batch, "query", "depth"), width)),
        }
        tasks = problem.heads * problem.queries
        return Recipes(Recipe((writer.launch(__package__, "attention_few", tasks, 1),)))
