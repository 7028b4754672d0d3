"""The `tiled` family."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from acl.core import DataType, DeviceInfo, ceil_div, is_multiple
from acl.kernels._family import fits, multiple_of, one_of
from acl.kernels.gemm._arithmetic import multiply_add
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm._problem import GemmProblem, is_transposed
from acl.kernels.gemm._writer import Axis, GemmWriter

_SUMS_PER_UNIT = 128 * 128  # about what a compute unit needs in flight to hide its latencies
_USUAL = {"block_m": 64, "block_n": 64, "block_k": 8, "m0": 4, "n0": 4}
_LARGER = (128, 128, 8, 16, 8), (64, 128, 16, 8, 8)  # for the 255 registers of an NVIDIA work item


@dataclass(frozen=True)
class TiledConfig(GemmConfig):
    """block_m x block_n to a work-group and m0 x n0 to a work item, block_k at a time.

    0 means 64 x 64 x 8 and 4 x 4; but with all five 0, a large product on NVIDIA gets larger ones.
    k is shared among `split_k` work-groups; 0 means as many as it takes to fill the device.
    """

    family = "tiled"
    block_m: int = 0
    block_n: int = 0
    block_k: int = 0
    m0: int = 0
    n0: int = 0
    split_k: int = 0

    @property
    def _items(self) -> int:
        return self.block_m // self.m0 * (self.block_n // self.n0)


class TiledFamily(GemmFamily[TiledConfig]):
    config_type = TiledConfig
    widens_right = True
    takes_codes, word = True, DataType.INT32

    def objections(self, config: TiledConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        config = _filled(config)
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
        return _filled(config).block_m, _filled(config).block_n

    def build(self, builder: GemmBuilder, config: TiledConfig) -> None:
        problem, config = builder.problem, _settled(builder.problem, config, builder.device)
        blocks = problem.batches * ceil_div(problem.m, config.block_m) * ceil_div(problem.n, config.block_n)
        resident = ceil_div(_SUMS_PER_UNIT, config.block_m * config.block_n)
        split = builder.split(config.split_k or builder.parts_to_fill(blocks, resident, 64), config.block_k)
        left_along_k, right_along_k = not problem.left_transposed, is_transposed(problem.b)

        left_along: Axis = "k" if left_along_k else "m"
        right_along: Axis = "k" if right_along_k else "n"
        left_fits, right_fits = (
            left_along_k or is_multiple(problem.m, 4),
            right_along_k or is_multiple(problem.n, 4),
        )

        writer = GemmWriter(problem, split)
        multiply_add(writer, problem, 4, builder.device)
        tags: dict[str, str | int] = {
            **vars(config),
            "left_along_k": left_along_k,
            "right_along_k": right_along_k,
            "left_last": "(m - 1)" if left_along_k else "(m - 4)" if left_fits else "INT_MAX",
            "right_last": "(n - 1)" if right_along_k else "(n - 4)" if right_fits else "INT_MAX",
            "load_left": writer.load_left(4, left_along),
            "load_right": writer.load_right(4, right_along),
            "load_left_inside": writer.load_left(4, left_along, inside=left_fits),
            "load_right_inside": writer.load_right(4, right_along, inside=right_fits),
            "epilogue": writer.epilogue(4),
        }
        builder.launches.append(
            writer.launch(__package__, "gemm_tiled", blocks * split.parts, config._items, tags)
        )


def _filled(config: TiledConfig) -> TiledConfig:
    return replace(config, **{name: getattr(config, name) or usual for name, usual in _USUAL.items()})


def _settled(problem: GemmProblem, config: TiledConfig, device: DeviceInfo) -> TiledConfig:
    """The largest blocks of which each compute unit gets about two. Windows and codes lack the room."""
    is_plain = not (problem.window or problem.weights or problem.codes)
    if device.sm_version and is_plain and not any(getattr(config, name) for name in _USUAL):
        sizes = problem.typical
        for larger in (TiledConfig(*each, config.split_k) for each in _LARGER):
            blocks = sizes.batches * (sizes.m // larger.block_m) * (sizes.n // larger.block_n)
            if blocks >= 1.8 * device.compute_units:
                return larger
    return _filled(config)
