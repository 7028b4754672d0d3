"""The `attention-cpu` family."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from acl.codegen import Sampler, falling_exp2, within
from acl.core import DataType, DeviceInfo, Recipe, ceil_div, greater, lesser, round_up, same
from acl.kernels._config import KernelConfig
from acl.kernels._family import Family, Recipes, one_of
from acl.kernels._rates import Rates
from acl.kernels.attention._problem import AttentionProblem
from acl.kernels.attention._writer import AttentionWriter, along
from acl.kernels.elementwise import cpu_vector_width
from acl.kernels.gemm.cpu import transpose_function

_MOST_TILES = 8  # of queries in a task. Copying the keys and values for so many costs next to nothing


@dataclass(frozen=True)
class CpuAttentionConfig(KernelConfig):
    """A tile of sums is `m0` keys, or elements of a value, by `vectors` SIMD registers of queries.

    Keys come `keys` at a time. 0 chooses any of these from the problem and the CPU.
    """

    family = "attention-cpu"
    m0: int = 0
    vectors: int = 0
    keys: int = 0


class CpuAttention(Family[AttentionProblem, CpuAttentionConfig]):
    config_type, suits = CpuAttentionConfig, "cpu"

    def objections(self, config: CpuAttentionConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        return one_of(config, m0=range(17), vectors=range(5), keys=range(513))

    def declines(
        self, problem: AttentionProblem, config: CpuAttentionConfig, device: DeviceInfo
    ) -> Iterator[str]:
        if _most_tiles(problem, _settled(problem, config, device), device) < 1:
            yield "its blocks do not fit in local memory"

    def search_space(self, device: DeviceInfo) -> Iterator[CpuAttentionConfig]:
        tiles = [(6, 2), (4, 3), *[(12, 2), (8, 3), (6, 4)] * (cpu_vector_width(device) == 16)]
        return (CpuAttentionConfig(*tile, keys) for tile, keys in product(tiles, (48, 96, 144)))

    def cost(self, problem: AttentionProblem, config: CpuAttentionConfig, device: DeviceInfo) -> float:
        heads, queries, _ = problem.typical
        lanes = _settled(problem, config, device).vectors * cpu_vector_width(device)
        tiles = ceil_div(queries, lanes)
        return Rates.of(device).seconds(0, problem.multiplications * tiles * lanes / queries, heads * tiles)

    def generate(self, problem: AttentionProblem, config: CpuAttentionConfig, device: DeviceInfo) -> Recipes:
        config, writer, width = (
            _settled(problem, config, device),
            AttentionWriter(problem),
            cpu_vector_width(device),
        )
        most_tiles, tiles = (
            _most_tiles(problem, config, device),
            ceil_div(problem.queries, config.vectors * width),
        )
        # Several tasks for each core, so that they end together.
        wanted = ceil_div(4 * device.compute_units, problem.typical.heads)
        pieces = greater(ceil_div(tiles, most_tiles), lesser(tiles, wanted))
        writer.variables.scalar("pieces", "int", pieces)
        writer.note_long_sums()
        is_same_for_all = all(same(mask.strides[-2], 0) for mask in problem.masks)
        across = Sampler((*writer.batch, "0" if is_same_for_all else "query", "key"), width, -2)
        writer.tags |= {
            **vars(config),
            "width": width,
            "tiles": most_tiles,
            "masked": bool(problem.masks),
            "exp2": falling_exp2(writer, width),
            "transpose": transpose_function(),
            "lanes": ", ".join(map(str, range(width))),
            "load_query": writer.read(problem.q, along(writer.batch, "query", problem.size, width)),
            "load_key": writer.read(problem.k, along(writer.key_batch, "key", problem.size, width)),
            "load_value": writer.read(problem.v, along(writer.key_batch, "key", problem.value_size, width)),
            "mask": writer.apply_mask(across if is_same_for_all else within(across, "queries")),
            "store": writer.result(Sampler((*writer.batch, "query", "depth"), width)),
        }
        return Recipes(Recipe((writer.launch(__package__, "attention_cpu", problem.heads * pieces, 1),)))


def _settled(problem: AttentionProblem, config: CpuAttentionConfig, device: DeviceInfo) -> CpuAttentionConfig:
    vectors = config.vectors or (1 if cpu_vector_width(device) == 16 and problem.typical.queries <= 16 else 2)
    m0 = config.m0 or (12 if cpu_vector_width(device) == 16 else 6)
    return CpuAttentionConfig(m0, vectors, round_up(config.keys or 96, m0))


def _most_tiles(problem: AttentionProblem, config: CpuAttentionConfig, device: DeviceInfo) -> int:
    width = cpu_vector_width(device)
    size, value_size, lanes = (
        round_up(problem.size, width),
        round_up(problem.value_size, width),
        config.vectors * width,
    )
    room = device.local_memory // 4 - config.keys * (size + value_size + lanes)
    return min(_MOST_TILES, room // (lanes * (size + 2 * value_size)))
