"""The `hopper` and `hopper-f32` families."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import ClassVar

from acl.codegen import read_template
from acl.core import (
    FLOATS,
    FULL_ALIGNMENT,
    DataType,
    DeviceInfo,
    ceil_div,
    is_multiple,
    lesser,
)
from acl.kernels._config import KernelConfig
from acl.kernels._family import one_of
from acl.kernels.gemm._arithmetic import ptx_types
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._family import TENSOR_CORE_SPREAD, GemmConfig, GemmFamily
from acl.kernels.gemm._problem import GemmProblem, is_transposed
from acl.kernels.gemm._writer import GemmWriter
from acl.kernels.gemm.hopper._layers import block_for_layer
from acl.kernels.gemm.hopper._planes import PLANES, split_into_planes
from acl.kernels.gemm.hopper._shared import LOCAL_MEMORY, device_objections, wgmma_operands
from acl.kernels.gemm.hopper._tensor_map import MAP_BYTES, PTX_TARGET, TensorMap, declare_maps, write_maps

_SPARE_BYTES = 1280  # for alignment and barriers


@dataclass(frozen=True)
class _Blocks(GemmConfig):
    _planes: ClassVar[int] = 1
    block_m: int = 128
    block_n: int = 256
    stages: int = 4
    split_k: int = 1

    @property
    def _stage_bytes(self) -> int:
        return self.stages * self._planes * 128 * (self.block_m + self.block_n) + _SPARE_BYTES


@dataclass(frozen=True)
class HopperConfig(_Blocks):
    """block_m x block_n to a work-group, with `stages` steps of 64 of k in flight.

    k is shared among `split_k` work-groups; 0 means as many as it takes to fill the device.
    """

    family = "hopper"


@dataclass(frozen=True)
class HopperF32Config(_Blocks):
    """As `hopper`, for f32, at its full accuracy: both matrices are first split into three of bf16."""

    family = "hopper-f32"
    _planes = PLANES
    block_n: int = 128
    stages: int = 2


class HopperFamily(GemmFamily[HopperConfig]):
    config_type = HopperConfig
    trial = "hopper"
    takes_codes, word = True, DataType.UINT16

    def objections(self, config: HopperConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        if dtype is DataType.FLOAT32:
            yield "it multiplies f16 and bf16, not f32"
        yield from one_of(config, block_m=(64, 128, 192, 256), block_n=(64, 128, 192, 256))
        if config.block_m * config.block_n > 192 * 192:
            yield "its sums do not fit in the registers"
        yield from _limits(config, device)

    def search_space(self, device: DeviceInfo) -> Iterator[HopperConfig]:
        large = [(128, 256, 4), (128, 256, 3), (128, 192, 4), (128, 128, 6), (128, 128, 3), (256, 128, 3)]
        small = [
            (64, 256, 4),
            (64, 128, 8),
            (64, 128, 3),
            (128, 64, 8),
            (128, 64, 3),
            (64, 64, 6),
            (64, 64, 12),
        ]
        for block, split_k in product(large + small, (1, 0)):
            yield HopperConfig(*block, split_k)

    def tile(self, config: HopperConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.block_m, config.block_n

    def rival(self, problem: GemmProblem, usual: KernelConfig, device: DeviceInfo) -> HopperConfig | None:
        block = device.sm_version == 90 and block_for_layer(problem, getattr(usual, "block_n", 0))
        return HopperConfig(*block) if block else None

    def build(self, builder: GemmBuilder, config: HopperConfig) -> None:
        problem = builder.problem
        m, n, k, batch = problem.m, problem.n, problem.k, problem.batch
        if problem.window is None:
            usable = TensorMap(problem.a, batch, m, k).is_possible
        else:
            usable = problem.left_alignment == FULL_ALIGNMENT
        if not usable:
            builder.align("a")
        if not TensorMap(problem.b, batch, k, n).is_possible:
            builder.align("b")
        problem = builder.problem
        left = None if problem.window else TensorMap(problem.a, batch, m, k)
        _multiply(builder, config, left, TensorMap(problem.b, batch, k, n))


class HopperF32Family(GemmFamily[HopperF32Config]):
    config_type = HopperF32Config
    packs_right = widens_right = True
    trial = "hopper-f32"

    def objections(self, config: HopperF32Config, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        if dtype is not DataType.FLOAT32:
            yield f"it multiplies f32, not {FLOATS[dtype]}"
        yield from one_of(config, block_m=(64, 128), block_n=(64, 128))
        yield from _limits(config, device)

    def search_space(self, device: DeviceInfo) -> Iterator[HopperF32Config]:
        blocks = [(128, 128, 2), (128, 64, 3), (64, 128, 3), (64, 64, 4), (64, 64, 2)]
        for block, split_k in product(blocks, (1, 0)):
            yield HopperF32Config(*block, split_k)

    def tile(self, config: HopperF32Config, device: DeviceInfo) -> tuple[int, int]:
        return config.block_m, config.block_n

    def build(self, builder: GemmBuilder, config: HopperF32Config) -> None:
        problem = builder.problem
        batch = (*problem.batch, PLANES)
        left = TensorMap(split_into_planes(builder, "a"), batch, problem.m, problem.k)
        _multiply(
            builder, config, left, TensorMap(split_into_planes(builder, "b"), batch, problem.k, problem.n)
        )


def _limits(config: _Blocks, device: DeviceInfo) -> Iterator[str]:
    yield from device_objections(device)
    yield from one_of(config, stages=range(2, 13))
    if config._stage_bytes > LOCAL_MEMORY:
        yield f"it needs {config._stage_bytes} bytes of local memory, and the device has {LOCAL_MEMORY}"


def _multiply(builder: GemmBuilder, config: _Blocks, left: TensorMap | None, right: TensorMap) -> None:
    """Without a map of the left matrix, the kernel gathers it from an image."""
    problem, gather = builder.problem, left is None
    m, n, batch, kind = problem.m, problem.n, problem.batch, right.matrix.dtype
    left_transposed = left is not None and is_transposed(left.matrix)
    out = TensorMap(problem.out, batch, m, n, box_lines=16)

    jobs = problem.batches * ceil_div(m, config.block_m) * ceil_div(n, config.block_n)
    split = builder.split(config.split_k or builder.parts_to_fill(jobs, 1, 256), 64, TENSOR_CORE_SPREAD)
    jobs *= split.parts
    slot_bytes = config.block_m * 128
    slots = min(config.block_n // 64, (LOCAL_MEMORY - config._stage_bytes) // slot_bytes)
    singly = slots > 0 and split.parts == 1 and problem.splits_pairs
    # The copy engine writes whole 16-byte pieces, so would overrun a row that ends inside one.
    if split.parts > 1 or not out.is_possible or is_transposed(problem.out) or not is_multiple(n, 8):
        slots = 0
    if problem.out.dtype is not kind or config._planes > 1 or problem.codes:
        slots = 0
    maps = [each for each in (right, left, out if slots else None) if each is not None]
    builder.state["maps"] = len(maps) * MAP_BYTES
    builder.launches.append(write_maps(maps))

    writer = GemmWriter(problem, split)
    writer.integers(jobs=jobs)
    declare_maps(writer, maps, out)
    stack = (*writer.batch, "plane")
    if left is None:
        writer.line("copy_chunk(target, {}, {});".format(*writer.left_chunk()))
    else:
        writer.line(f"load_box(target, left_map, {left.box(writer, stack, 'row', 'depth')}, filled);")
    load_left = writer.fragment()
    if slots:
        writer.line(f"pairs[i] = pack_pair({writer.finished(2).name});")
    tags: dict[str, str | int] = {
        **vars(config),
        **wgmma_operands("sum", config.block_n // 2, register="r" if problem.codes else "f"),
        "epilogue": writer.fragment() if slots else writer.epilogue(1 if singly else 2),
        "locate": read_template(__package__, "locate.cl").rstrip(),
        "ptx": read_template(__package__, "ptx.cl"),
        "type": FLOATS.get(kind, ""),
        "instruction": ("k32.s32." if problem.codes else "k16.f32.") + ptx_types(kind, problem.codes),
        "store_slots": slots,
        "singly": singly,
        "left_along_k": not left_transposed,
        "right_along_k": is_transposed(right.matrix),
        "modifiers": ""
        if problem.codes
        else f", 1, 1, {left_transposed:d}, {not is_transposed(right.matrix):d}",
        "load_left": load_left,
        "gather": gather,
        "planes": config._planes,
        "right_box": right.box(writer, stack, "depth", "column"),
        "out_box": out.box(writer, stack, "row", "column") if slots else "",
    }
    local_bytes = config._stage_bytes + (slots + singly) * slot_bytes
    resident = 2 if local_bytes <= 112 * 1024 and config.block_n <= 128 else 1
    groups = lesser(jobs, builder.device.compute_units * resident)
    launch = writer.launch(
        __package__,
        "gemm_hopper",
        groups,
        2 * config.block_m + (128 if gather else 32),
        tags,
    )
    builder.launches.append(replace(launch, ptx_target=PTX_TARGET))
