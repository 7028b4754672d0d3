"""The `tiled` family."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from acl.core import DataType, DeviceInfo, ceil_div
from acl.kernels._family import fits, multiple_of, one_of
from acl.kernels.gemm._arithmetic import multiply_add
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm._problem import is_transposed
from acl.kernels.gemm._writer import GemmWriter

_SUMS_PER_UNIT = 128 * 128  # about what a compute unit needs in flight to hide its latencies


@dataclass(frozen=True)
class TiledConfig(GemmConfig):
    """block_m x block_n to a work-group and m0 x n0 to a work item, block_k at a time.

    k is shared among `split_k` work-groups; 0 means as many as it takes to fill the device.
    """

    family = "tiled"
    block_m: int = 64
    block_n: int = 64
    block_k: int = 8
    m0: int = 4
    n0: int = 4
    split_k: int = 0

    @property
    def _items(self) -> int:
        return self.block_m // self.m0 * (self.block_n // self.n0)


class TiledFamily(GemmFamily[TiledConfig]):
    config_type = TiledConfig
    widens_right = True
    takes_codes, word = True, DataType.INT32

    def objections(self, config: TiledConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        blocks, tiles = range(4, 1025, 4), (4, 8, 12, 16)
        yield from one_of(config, block_m=blocks, block_n=blocks, block_k=range(4, 65, 4), m0=tiles, n0=tiles)
        yield from multiple_of(config, block_m="m0", block_n="n0")
        yield from fits(device, config._items, 8 * config.block_k * (config.block_m + config.block_n + 8))

    def search_space(self, device: DeviceInfo) -> Iterator[TiledConfig]:
        blocks = [(32, 32), (32, 64), (64, 32), (64, 64), (64, 128), (128, 64), (128, 128), (128, 256)]
        for block, block_k, tile, split_k in product(
            blocks, (8, 16, 32), [(4, 4), (8, 4), (8, 8), (16, 8)], (0, 1)
        ):
            config = TiledConfig(*block, block_k, *tile, split_k)
            if 64 <= config._items <= 256:
                yield config

    def tile(self, config: TiledConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.block_m, config.block_n

    def build(self, builder: GemmBuilder, config: TiledConfig) -> None:
        problem = builder.problem
        blocks = problem.batches * ceil_div(problem.m, config.block_m) * ceil_div(problem.n, config.block_n)
        resident = ceil_div(_SUMS_PER_UNIT, config.block_m * config.block_n)
        split = builder.split(config.split_k or builder.parts_to_fill(blocks, resident, 64), config.block_k)
        left_along_k, right_along_k = not problem.left_transposed, is_transposed(problem.b)

        writer = GemmWriter(problem, split)
        multiply_add(writer, problem, 4, builder.device)
        tags: dict[str, str | int] = {
            **vars(config),
            "left_along_k": left_along_k,
            "right_along_k": right_along_k,
            "load_left": writer.load_left(4, "k" if left_along_k else "m"),
            "load_right": writer.load_right(4, "k" if right_along_k else "n"),
            "epilogue": writer.epilogue(4),
        }
        builder.launches.append(
            writer.launch(__package__, "gemm_tiled", blocks * split.parts, config._items, tags)
        )
