"""The `sub-group` family."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from acl.core import FLOATS, DataType, DeviceInfo, Launch, ceil_div, present
from acl.kernels._family import fits, one_of
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm.upstream import BlockLayout, Blocks, image_notes, image_options, multiply_blocks

_MOST_SHARED = 64
_GROUPS_PER_UNIT, _LEAST_DEPTH = 2, 256  # for split-K, whose second launch is dear on these GPUs


@dataclass(frozen=True)
class SubGroupConfig(GemmConfig):
    """m0 x n0 to a work item, k0 at a time. `lanes` items lie along n: a sub-group, or several.

    k is shared among `split_k` work-groups; 0 means as many as it takes to fill the device.
    """

    family = "sub-group"
    m0: int = 4
    n0: int = 4
    k0: int = 4
    lanes: int = 32
    split_k: int = 0
    export_cl_image: bool = False


class SubGroupFamily(GemmFamily[SubGroupConfig]):
    config_type = SubGroupConfig
    takes_codes, word = True, DataType.INT32
    packs_right = widens_right = True

    def objections(self, config: SubGroupConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from one_of(config, m0=range(2, 9), n0=(1, 2, 4, 8), k0=(2, 4, 8, 16))
        if dtype in FLOATS and config.m0 * config.k0 > _MOST_SHARED:
            yield f"m0 x k0 must be at most {_MOST_SHARED} floats, which every work item holds"
        yield from sub_group_objections(config, config.lanes, device)

    def search_space(self, device: DeviceInfo) -> Iterator[SubGroupConfig]:
        sizes = (4, 8), (2, 4, 8), (4, 16), (16, 32, 64, 128), (0, 1), image_options(device)
        return (SubGroupConfig(*each) for each in product(*sizes))

    def tile(self, config: SubGroupConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.m0, config.n0 * config.lanes

    def build(self, builder: GemmBuilder, config: SubGroupConfig) -> None:
        problem, n0, lanes = builder.problem, config.n0, config.lanes
        k0 = ceil_div(config.k0, 4) if problem.codes else config.k0
        side_by_side = max(1, min(lanes, present(problem.n) // n0))
        right = BlockLayout("b", n0, k0, side_by_side, True, False) if problem.constant_rhs else None
        groups = ceil_div(problem.batches * ceil_div(problem.m, config.m0) * ceil_div(problem.n, n0), 64)
        parts = config.split_k or builder.parts_to_fill(groups, _GROUPS_PER_UNIT, _LEAST_DEPTH)
        multiply_blocks(builder, Blocks(config.m0, n0, k0, None, right, config.export_cl_image, lanes, parts))

    def notes(self, config: SubGroupConfig, launches: Sequence[Launch]) -> tuple[str, ...]:
        return image_notes(config.export_cl_image, launches)


def sub_group_objections(config: GemmConfig, lanes: int, device: DeviceInfo) -> Iterator[str]:
    if device.sub_group_language not in ("CL1.2", "CL2.0", "CL3.0"):
        yield "it needs sub-groups, which the device lacks or which failed their trial"
    yield from one_of(config, lanes=(8, 16, 32, 64, 128))
    yield from fits(device, lanes, 0)
