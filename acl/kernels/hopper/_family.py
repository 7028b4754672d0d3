"""The `hopper` family."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from acl.core._device import DeviceInfo
from acl.core._dtypes import FLOATS, DataType
from acl.core._recipe import FULL_ALIGNMENT
from acl.kernels._sizes import ceil_div
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._config import GemmConfig
from acl.kernels.gemm._family import Family, one_of
from acl.kernels.gemm._problem import is_transposed
from acl.kernels.gemm._writer import GemmWriter
from acl.kernels.hopper._tensor_map import MAP_BYTES, PTX_TARGET, TensorMap, write_maps
from acl.writer._template import read_template

# The driver reports 48 KB, but an array declared in a kernel may have this much.
_LOCAL_MEMORY = 226 * 1024
_SPARE_BYTES = 1280  # for alignment and barriers


@dataclass(frozen=True)
class HopperConfig(GemmConfig):
    """block_m x block_n to a work-group, with `stages` steps of 64 of k in flight.

    `cluster` work-groups share their loads of the right matrix. k is shared among `split_k`
    work-groups; 0 means as many as it takes to fill the device.
    """

    family = "hopper"
    block_m: int = 128
    block_n: int = 256
    stages: int = 4
    cluster: int = 1
    split_k: int = 1

    @property
    def _stage_bytes(self) -> int:
        return self.stages * 128 * (self.block_m + self.block_n) + _SPARE_BYTES


class HopperFamily(Family[HopperConfig]):
    config_type = HopperConfig
    needs_trial = True

    def objections(self, config: HopperConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        if device.sm_version != 90:
            yield "it needs an NVIDIA GPU of sm90"
        if dtype is DataType.FLOAT32:
            yield "it multiplies f16 and bf16, not f32"
        yield from one_of(config, block_m=(64, 128, 192, 256), block_n=(64, 128, 192, 256), cluster=(1, 2))
        yield from one_of(config, stages=range(2, 13))
        if config.block_m * config.block_n > 192 * 192:
            yield "its sums do not fit in the registers"
        if config._stage_bytes > _LOCAL_MEMORY:
            yield f"it needs {config._stage_bytes} bytes of local memory, and the device has {_LOCAL_MEMORY}"

    def search_space(self, device: DeviceInfo) -> Iterator[HopperConfig]:
        blocks = [(128, 256, 4), (128, 256, 3), (192, 192, 4), (128, 192, 4), (128, 128, 6), (256, 128, 4)]
        blocks += [
            (64, 256, 4),
            (64, 128, 8),
            (64, 128, 4),
            (128, 64, 8),
            (128, 64, 4),
            (64, 64, 8),
            (64, 64, 4),
        ]
        for block, (cluster, split_k) in product(blocks, [(1, 1), (1, 0), (2, 1)]):
            yield HopperConfig(*block, cluster, split_k)

    def tile(self, config: HopperConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.block_m, config.block_n

    def build(self, builder: GemmBuilder, config: HopperConfig) -> None:
        problem = builder.problem
        m, n, k, batch = problem.m, problem.n, problem.k, problem.batch
        gather = problem.window is not None and problem.left_alignment == FULL_ALIGNMENT
        if not gather and (problem.window is not None or not TensorMap(problem.a, batch, m, k).is_possible):
            builder.align("a")
        if not TensorMap(problem.b, batch, k, n).is_possible:
            builder.align("b")
        problem = builder.problem
        left, right = TensorMap(problem.a, batch, m, k), TensorMap(problem.b, batch, k, n)
        out = TensorMap(problem.out, batch, m, n, box_lines=16)

        jobs = problem.batches * ceil_div(m, config.block_m * config.cluster) * ceil_div(n, config.block_n)
        split = builder.split(config.split_k or builder.parts_to_fill(jobs * config.cluster, 1, 256), 64)
        jobs *= split.parts
        slot_bytes = config.block_m * 128
        slots = min(config.block_n // 64, (_LOCAL_MEMORY - config._stage_bytes) // slot_bytes)
        # The copy engine writes whole 16-byte pieces, so would overrun a row that ends inside one.
        if split.parts > 1 or not out.is_possible or is_transposed(problem.out) or n % 8:
            slots = 0
        if problem.out.dtype is not problem.dtype:
            slots = 0
        maps = [right, *[left] * (not gather), *[out] * bool(slots)]
        builder.state["maps"] = len(maps) * MAP_BYTES
        builder.launches.append(write_maps(maps))

        writer = GemmWriter(problem, split)
        writer.integers(jobs=jobs)
        writer.variables.pointer("maps", "uint")
        for each in maps:  # unused by the code, but tells the driver which buffers the kernel touches
            writer.variables.pointer(each.matrix.buffer, "ushort", written=each is out)
        if gather:
            writer.line("copy_chunk(target, {}, {});".format(*writer.left_chunk()))
        else:
            writer.line(f"load_box(target, left_map, {left.box(writer, 'row', 'depth')}, filled);")
        load_left = writer.fragment()
        if slots:
            writer.line(f"pairs[i] = pack_pair({writer.finished(2).name});")
        tags: dict[str, str | int] = {
            **vars(config),
            **_wgmma_operands(config.block_n // 2),
            "epilogue": writer.fragment() if slots else writer.epilogue(2),
            "ptx": read_template(__package__, "ptx.cl"),
            "type": FLOATS[problem.dtype],
            "store_slots": slots,
            "left_along_k": not problem.left_transposed,
            "right_along_k": is_transposed(problem.b),
            "transposes": f"{problem.left_transposed:d}, {not is_transposed(problem.b):d}",
            "load_left": load_left,
            "gather": gather,
            "right_box": right.box(writer, "depth", "column"),
            "out_box": out.box(writer, "row", "column") if slots else "",
        }
        resident = (
            2 if config._stage_bytes + slots * slot_bytes <= 112 * 1024 and config.block_n <= 128 else 1
        )
        clusters = min(jobs, max(1, builder.device.compute_units * resident // config.cluster))
        launch = writer.launch(
            __package__,
            "gemm_hopper",
            clusters * config.cluster,
            2 * config.block_m + (128 if gather else 32),
            tags,
        )
        builder.launches.append(replace(launch, ptx_target=PTX_TARGET, cluster=config.cluster))


def _wgmma_operands(sums: int) -> dict[str, str]:
    """The operand lists of an asm statement over `sums` registers, eight to a line."""
    lines = [range(first, first + 8) for first in range(0, sums, 8)]
    operands = [", ".join(f"%{i}" for i in line) for line in lines]
    return {
        "sum_operands": '"' + ', "\n"'.join(operands) + '"',
        "sum_constraints": ",\n  ".join(", ".join(f'"+f"(sums[{i}])' for i in line) for line in lines),
        "matrix_operands": f"%{sums}, %{sums + 1}",
        "accumulate_operand": f"%{sums + 2}",
    }
