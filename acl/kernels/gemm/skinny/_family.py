"""The `skinny` family."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from acl.codegen import register_type
from acl.core import DataType, DeviceInfo, ceil_div, is_multiple, power_of_two, typical
from acl.kernels._family import fits, one_of
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm._problem import is_transposed
from acl.kernels.gemm._writer import GemmWriter

_ITEMS_PER_UNIT = 1024
_SHARED_BYTES = 16384
_MOST_SUMS = 64
_ELEMENTS_IN_FLIGHT = 32  # for each work item, to hide the latency of memory


@dataclass(frozen=True)
class SkinnyConfig(GemmConfig):
    """m0 x n0 to a work item, k0 at a time; a work-group is `lanes` items along n by `slices` along k.

    m0 = 0 means the power of two that covers m, as far as registers allow.
    k is shared among `split_k` work-groups; 0 means as many as it takes to fill the device.
    """

    family = "skinny"
    m0: int = 1
    n0: int = 4
    k0: int = 4
    lanes: int = 8
    slices: int = 16
    split_k: int = 0

    @property
    def _row_bytes(self) -> int:
        return 4 * self.n0 * self.lanes * self.slices


class SkinnyFamily(GemmFamily[SkinnyConfig]):
    config_type = SkinnyConfig
    widens_right = True

    def objections(self, config: SkinnyConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        sizes, items = (1, 2, 4, 8, 16), range(1, 1025)
        yield from one_of(config, m0=(0, *sizes), n0=sizes, k0=sizes, lanes=items, slices=items)
        yield from fits(device, config.lanes * config.slices, config._row_bytes)

    def search_space(self, device: DeviceInfo) -> Iterator[SkinnyConfig]:
        # Narrow tiles suit a right matrix that is transposed or unaligned, and wide ones any other.
        narrow = product([(1, 8), (2, 8)], [(4, 32), (32, 8), (32, 16), (64, 4)])
        wide = product([(4, 4), (4, 8), (8, 8)], [(2, 128), (4, 64), (8, 32), (8, 64), (32, 8)])
        for m0, (tile, group), split_k in product((0, 4, 8), (*narrow, *wide), (0, 1)):
            yield SkinnyConfig(m0, *tile, *group, split_k)

    def tile(self, config: SkinnyConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.m0 or 4, config.lanes * config.n0

    def build(self, builder: GemmBuilder, config: SkinnyConfig) -> None:
        covering = power_of_two(typical(builder.problem.m))
        config = replace(config, m0=config.m0 or min(covering, 16, _MOST_SUMS // config.n0))
        problem, items, step = builder.problem, config.lanes * config.slices, config.slices * config.k0
        blocks = (
            problem.batches * ceil_div(problem.m, config.m0) * ceil_div(problem.n, config.lanes * config.n0)
        )
        parts = config.split_k or builder.parts_to_fill(blocks, ceil_div(_ITEMS_PER_UNIT, items), 2 * step)
        split = builder.split(parts, step, config.slices)
        round_rows = config.m0
        while round_rows > 1 and round_rows * config._row_bytes > min(
            _SHARED_BYTES, builder.device.local_memory
        ):
            round_rows //= 2
        along_k = is_transposed(problem.b)
        right_width = config.n0 if is_multiple(problem.n, config.n0) else 1

        writer = GemmWriter(problem, split)
        tags: dict[str, str | int] = {
            **vars(config),
            "round_rows": round_rows,
            "right_along_k": along_k,
            "k0_floats": register_type(problem.dtype, config.k0),
            "n0_floats": register_type(problem.dtype, config.n0),
            "right_width": right_width,
            "unroll": max(1, _ELEMENTS_IN_FLIGHT // (config.k0 * (config.n0 + config.m0 - 1))),
            "load_left_inside": writer.load_left(config.k0, "k", inside=True),
            "load_right_inside": writer.load_right(
                config.k0 if along_k else right_width, "k" if along_k else "n", inside=True
            ),
            "load_left": writer.load_left(1, "k"),
            "load_right": writer.load_right(config.n0, "n"),
            "epilogue": writer.epilogue(config.n0),
        }
        builder.launches.append(writer.launch(__package__, "gemm_skinny", blocks * split.parts, items, tags))
