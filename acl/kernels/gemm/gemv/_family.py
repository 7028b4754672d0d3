"""The `gemv` family."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from acl.codegen import fill_template, read_template
from acl.core import FULL_ALIGNMENT, DataType, DeviceInfo, ceil_div, is_fixed, present, same
from acl.kernels._family import fits, one_of
from acl.kernels._rates import Rates
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm._left_row import left_row_tags
from acl.kernels.gemm._problem import GemmProblem, is_transposed, pitch_alignment
from acl.kernels.gemm._writer import GemmWriter, Split
from acl.kernels.reduce import Geometry

_PIECE = 32 * FULL_ALIGNMENT  # bytes that a warp loads at once
_MOST_COLUMNS, _MOST_STEPS = 8, 8  # of a warp; and of a work item along the row, which it keeps in registers
_WARPS_PER_UNIT = 16  # that are resident in a chain
_LATENCY = 7e-7


@dataclass(frozen=True)
class GemvConfig(GemmConfig):
    """Work-groups of `warps` x 32 items. A warp has `loads` of 512 bytes in flight."""

    family = "gemv"
    warps: int = 8
    loads: int = 8


class GemvFamily(GemmFamily[GemvConfig]):
    config_type = GemvConfig
    takes_prologue = is_specialist = True

    def objections(self, config: GemvConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from one_of(config, warps=(1, 2, 4, 8, 16), loads=range(1, 17))
        yield from fits(device, 32 * config.warps, _local_memory(config, _PIECE))

    def declines(self, problem: GemmProblem, config: GemvConfig, device: DeviceInfo) -> Iterator[str]:
        if problem.window or problem.batch or not is_fixed(problem.k) or problem.b.dtype is not problem.dtype:
            yield "it takes one plain product of one type, with a fixed k"
        line = problem.k * problem.dtype.itemsize
        if not is_transposed(problem.b) or (pitch_alignment(problem.b) | line) % FULL_ALIGNMENT:
            yield f"the right matrix must be dense along k, in whole runs of {FULL_ALIGNMENT} bytes"
        if line > _MOST_STEPS * _PIECE * config.warps or _local_memory(config, line) > device.local_memory:
            yield "k is too long for one work-group"

    def is_default_on(self, device: DeviceInfo) -> bool:
        return device.sm_version >= 70

    def is_tunable(self, problem: GemmProblem) -> bool:
        return problem.prologue is None  # the tuner then meets the same problem, and times this beside others

    def search_space(self, device: DeviceInfo) -> Iterator[GemvConfig]:
        return (GemvConfig(*each) for each in product((4, 8, 16), (4, 8, 16)))

    def default(self, problem: GemmProblem, device: DeviceInfo) -> GemvConfig:
        return GemvConfig(min(8, max(1, device.max_work_group_size // 32)))

    def tile(self, config: GemvConfig, device: DeviceInfo) -> tuple[int, int]:
        return 1, config.warps

    def cost(self, problem: GemmProblem, config: GemvConfig, device: DeviceInfo) -> float:
        """Less the part of a launch that its early loads hide, and the launch that a prologue saves."""
        rates, loads = Rates.of(device), ceil_div(problem.k * problem.dtype.itemsize, _PIECE)
        if not same(problem.m, 1):
            return problem.typical.m * rates.seconds(problem.traffic, 0) + rates.launch
        columns = _columns(problem, device)
        waves = ceil_div(present(problem.n), 2 * _WARPS_PER_UNIT * device.compute_units * columns)
        waits = waves * (ceil_div(columns * loads, config.loads) + 1) - 1
        seconds = max(problem.traffic / rates.bandwidth, waits * _LATENCY)
        return seconds if problem.prologue else seconds + rates.launch / 2

    def build(self, builder: GemmBuilder, config: GemvConfig) -> None:
        problem, device = builder.problem, builder.device
        width, items = FULL_ALIGNMENT // problem.dtype.itemsize, 32 * config.warps
        columns, positions = _columns(problem, device), problem.k // width
        geometry = Geometry(True, width, problem.m, positions, items, kept=ceil_div(positions, items))
        writer = GemmWriter(problem, Split(1, problem.k))
        writer.integers(columns=columns)
        facts: dict[str, str | int] = {
            "is_nvidia": device.sm_version >= 70,
            "is_bfloat": problem.dtype is DataType.BFLOAT16,
            "hint": ".L1::no_allocate" if problem.prologue else "",
        }
        tags: dict[str, str | int] = {
            **vars(config),
            **left_row_tags(writer, geometry, device, "line", "block == 0"),
            "width": width,
            "pieces": ceil_div(positions, 32),
            "most_columns": _MOST_COLUMNS,
            "has_one_row": same(problem.m, 1),
            "pieces_functions": fill_template(read_template(__package__, "pieces.cl"), facts).rstrip(),
            "right_address": writer.address(problem.b, "depth", "column"),
            "epilogue": writer.epilogue(1),
        }
        groups = problem.m * ceil_div(problem.n, config.warps * columns)
        builder.launches.append(writer.launch(__package__, "gemv", groups, items, tags))


def _columns(problem: GemmProblem, device: DeviceInfo) -> int:
    """Of a warp: so many that every work-group is resident, if that can be."""
    return min(_MOST_COLUMNS, ceil_div(present(problem.n), _WARPS_PER_UNIT * device.compute_units))


def _local_memory(config: GemvConfig, line: int) -> int:
    """With room for a prologue's reductions."""
    return line + _PIECE + config.warps * 4 * (33 * _MOST_COLUMNS + 32 * 4)
