"""The `mma` family."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from acl.codegen import fill_template, read_template
from acl.core import (
    CODES,
    FLOATS,
    FULL_ALIGNMENT,
    TREE_TYPES,
    DataType,
    DeviceInfo,
    ceil_div,
    has_tensor_cores,
)
from acl.kernels._family import fits, multiple_of, one_of
from acl.kernels.gemm._arithmetic import ptx_types
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._family import TENSOR_CORE_SPREAD, GemmConfig, GemmFamily
from acl.kernels.gemm._problem import is_transposed, pitch_alignment
from acl.kernels.gemm._writer import GemmWriter

_FIRST_SM = {DataType.FLOAT16: 75, DataType.BFLOAT16: 80} | dict.fromkeys(CODES, 75)


@dataclass(frozen=True)
class MmaConfig(GemmConfig):
    """block_m x block_n to a work-group and m0 x n0 to a warp, with `stages` steps of block_k in flight.

    k is shared among `split_k` work-groups; 0 means as many as it takes to fill the device. An unaligned
    matrix is first copied, unless `in_place` is set: that is slower to read, but saves a launch.
    """

    family = "mma"
    block_m: int = 128
    block_n: int = 128
    block_k: int = 32
    m0: int = 64
    n0: int = 64
    stages: int = 2
    split_k: int = 0
    in_place: bool = False

    @property
    def _items(self) -> int:
        return 32 * (self.block_m // self.m0) * (self.block_n // self.n0)


class MmaFamily(GemmFamily[MmaConfig]):
    config_type = MmaConfig
    trial = "mma"
    takes_codes, word = True, DataType.UINT16

    def objections(self, config: MmaConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        if dtype not in _FIRST_SM:
            yield f"it multiplies f16 and bf16, not {FLOATS[dtype]}"
        elif device.sm_version < _FIRST_SM[dtype]:
            yield f"in {TREE_TYPES[dtype]} it needs an NVIDIA GPU of sm{_FIRST_SM[dtype]} or later"
        blocks, tiles = (16, 32, 64, 128, 256), (16, 32, 64)
        yield from one_of(config, block_m=blocks, block_n=blocks, block_k=(32, 64, 128), m0=tiles, n0=tiles)
        yield from one_of(config, stages=range(2, 9))
        yield from multiple_of(config, block_m="m0", block_n="n0")
        sides = (config.block_m, config.block_n)
        if min(sides) * config.block_k < 8 * config._items:
            yield "it has more work items than 16-byte pieces in a block; raise block_k, m0 or n0"
        stage = sum(2 * side * config.block_k + 16 * max(side, config.block_k) for side in sides)
        yield from fits(device, config._items, config.stages * stage)

    def is_default_on(self, device: DeviceInfo) -> bool:
        return has_tensor_cores(device)

    def search_space(self, device: DeviceInfo) -> Iterator[MmaConfig]:
        shapes = [(128, 128, 32, 64, 64, 2), (128, 128, 32, 64, 32, 2), (128, 64, 32, 64, 32, 3)]
        small = [
            (64, 64, 64, 32, 32, 2),
            (64, 64, 64, 16, 32, 2),
            (32, 64, 64, 16, 16, 3),
            (32, 32, 128, 16, 16, 2),
        ]
        small += [(16, 64, 64, 16, 16, 3), (16, 32, 128, 16, 16, 3)]
        for shape, split_k in product(shapes + small, (0, 1)):
            yield MmaConfig(*shape, split_k)
        for shape in (*shapes[1:], *small):
            yield MmaConfig(*shape, split_k=1, in_place=True)

    def tile(self, config: MmaConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.block_m, config.block_n

    def build(self, builder: GemmBuilder, config: MmaConfig) -> None:
        problem = builder.problem
        left_in_place, right_in_place = (
            config.in_place and 1 in x.strides[-2:] for x in (problem.a, problem.b)
        )
        if problem.left_alignment < FULL_ALIGNMENT and not (left_in_place and problem.window is None):
            builder.align("a")
        if pitch_alignment(problem.b) < FULL_ALIGNMENT and not right_in_place:
            builder.align("b")
        problem = builder.problem
        blocks = problem.batches * ceil_div(problem.m, config.block_m) * ceil_div(problem.n, config.block_n)
        split = builder.split(
            config.split_k or builder.parts_to_fill(blocks, 2, 256), config.block_k, TENSOR_CORE_SPREAD
        )
        singly = split.parts == 1 and problem.splits_pairs

        writer = GemmWriter(problem, split)
        writer.line(_copy(problem.left_alignment, *writer.left_chunk()))
        tags: dict[str, str | int] = {
            **vars(config),
            "ptx": mma_functions(problem.dtype, problem.codes),
            "ampere": builder.device.sm_version >= 80,
            "left_along_k": not problem.left_transposed,
            "right_along_k": is_transposed(problem.b),
            "load_left": writer.fragment(),
            "load_right": _copy(pitch_alignment(problem.b), *writer.chunk(problem.b, "k", "n")),
            "singly": singly,
            "epilogue": writer.epilogue(1 if singly else 2),
        }
        builder.launches.append(
            writer.launch(__package__, "gemm_mma", blocks * split.parts, config._items, tags)
        )


def mma_functions(dtype: DataType, codes: tuple[DataType, DataType] | None = None) -> str:
    tags: dict[str, str | int] = {"types": ptx_types(dtype, codes), "has_codes": codes is not None}
    return fill_template(read_template(__package__, "ptx.cl"), tags)


def _copy(alignment: int, address: str, count: str) -> str:
    return f"copy_{'chunk' if alignment == FULL_ALIGNMENT else 'unaligned'}(target, {address}, {count});"
