"""The `cpu-skinny` family."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from acl.codegen import add_lanes, fetch_line
from acl.core import POCL, DataType, DeviceInfo, ceil_div, power_of_two, present, round_up, typical
from acl.kernels._family import fits, one_of
from acl.kernels.elementwise import cpu_vector_width
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm._problem import GemmProblem, is_transposed
from acl.kernels.gemm._writer import GemmWriter

_MOST_ROWS = 16
# With fewer multiplications for each core, waking it takes much of the launch. Smaller tasks then let the
# core that is already awake do more.
_BRIEF = 1_500_000
_SHORTEST_LINE = 128
# Short pieces of lines read slowly, so k is cut instead of n. Each pair is the fewest elements of the right
# matrix for which that pays, and the columns of a piece that is long enough as it is.
_WORTH_JOINING, _WORTH_A_LAUNCH = (200_000, 4096), (1_000_000, 2048)
# The least depth of a part of k, whose sums must be small beside what it reads.
_LEAST_DEPTH, _DEPTH_PER_ROW = 128, 64


@dataclass(frozen=True)
class CpuSkinnyConfig(GemmConfig):
    """m0 rows by at most block_n columns to a task, reading `streams` lines of the right matrix at once.

    m0 = 0 means the power of two that covers m, as far as registers allow; its rows then share block_n.
    Where a task reads only a piece of each line, `prefetch` asks for the next lines meanwhile, which helps
    some CPUs and slows others.
    """

    family = "cpu-skinny"
    m0: int = 1
    streams: int = 8
    block_n: int = 2048
    prefetch: bool = True


class CpuSkinnyFamily(GemmFamily[CpuSkinnyConfig]):
    config_type = CpuSkinnyConfig
    widens_right = True
    suits = "cpu"

    def objections(self, config: CpuSkinnyConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from one_of(config, m0=range(17), streams=range(1, 17), block_n=range(16, 65537, 16))
        tallest = _with_rows(config, _MOST_ROWS)
        yield from fits(device, 1, 4 * tallest.m0 * (tallest.block_n + 2 * cpu_vector_width(device)))

    def search_space(self, device: DeviceInfo) -> Iterator[CpuSkinnyConfig]:
        covering, fixed = product([0], (2, 4, 8), (2048, 8192, 32768)), product((2, 4, 8), [4], [2048])
        for values, prefetch in product((*covering, *fixed), (False, True)):
            yield CpuSkinnyConfig(*values, prefetch)

    def tile(self, config: CpuSkinnyConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.m0 or 2, cpu_vector_width(device)

    def build(self, builder: GemmBuilder, config: CpuSkinnyConfig) -> None:
        problem, width = builder.problem, cpu_vector_width(builder.device)
        transposed = is_transposed(problem.b)
        config = _with_rows(config, min(power_of_two(typical(problem.m)), 4 if transposed else _MOST_ROWS))
        row_tasks = problem.batches * ceil_div(problem.m, config.m0)
        pieces, parts = _cuts(problem.typical, config, present(row_tasks), builder.device)
        step = width if transposed else config.streams
        split = builder.split(parts, step, step)
        columns = round_up(ceil_div(present(problem.n), pieces), width)
        tiles = row_tasks * ceil_div(problem.n, columns)
        joins = split.parts > 1 and _can_join(builder.device)

        writer = GemmWriter(problem, split)
        writer.integers(task_columns=columns)
        ahead = writer.address(problem.b, "(depth + 1)", "column")
        fetches = config.prefetch and not transposed and columns < problem.n
        tags: dict[str, str | int] = {
            **vars(config),
            "width": width,
            "right_transposed": transposed,
            "load_left": writer.load_left(width if transposed else 1, "k"),
            "load_left_inside": writer.load_left(width, "k", inside=True) if transposed else "",
            "load_right": writer.load_right(width, "k" if transposed else "n"),
            "load_right_inside": writer.load_right(width, "k" if transposed else "n", inside=True),
            "fetch_next": f"{fetch_line(writer)}({ahead}, 1);" if fetches else "",
            "epilogue": writer.epilogue(width),
            "add_lanes": add_lanes(writer, width),
            "joins": joins,
            "add_parts": writer.add_parts(split, width) if joins else "",
        }
        if joins:
            builder.count_arrivals(tiles)
            writer.variables.pointer("arrivals", "int", written=True)
        builder.launches.append(writer.launch(__package__, "gemm_cpu_skinny", split.parts * tiles, 1, tags))


def _can_join(device: DeviceInfo) -> bool:
    """Whether a task can see what others wrote. OpenCL C 1.2 has no way; PoCL has clang's atomics."""
    return device.is_cpu and POCL in device.platform


def _cuts(
    problem: GemmProblem, config: CpuSkinnyConfig, row_tasks: int, device: DeviceInfo
) -> tuple[int, int]:
    """Into how many tasks n and k are cut: as few as occupy the cores evenly, keeping lines long."""
    cores, size = device.compute_units, problem.n * problem.k
    fewest, wanted = ceil_div(problem.n, config.block_n), ceil_div(4 * cores, row_tasks)
    pieces = round_up(fewest, ceil_div(cores, row_tasks))
    if cores > 1 and row_tasks * config.m0 * size <= cores * _BRIEF:
        pieces = max(pieces, min(wanted, ceil_div(problem.n, _SHORTEST_LINE)))
    least_size, long_line = _WORTH_JOINING if _can_join(device) else _WORTH_A_LAUNCH
    short = pieces > fewest and problem.n < pieces * long_line
    if short and size >= least_size and not is_transposed(problem.b):
        even = cores // math.gcd(cores, row_tasks * fewest)  # parts that give every core as many tasks
        parts = min(wanted // fewest, problem.k // max(_LEAST_DEPTH, _DEPTH_PER_ROW * config.m0))
        if parts >= max(even, 2):
            return fewest, parts // even * even
    return pieces, 1


def _with_rows(config: CpuSkinnyConfig, rows: int) -> CpuSkinnyConfig:
    """The config itself, unless it leaves m0 open."""
    return config if config.m0 else replace(config, m0=rows, block_n=round_up(config.block_n // rows, 16))
