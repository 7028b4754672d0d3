"""What the kernels that are built on micro_kernel.cl share: register tiles, panels and the sizes of tasks."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import product

from acl.codegen import Operand, Sampler, TemplateWriter, fetch_line, read_template
from acl.core import DataType, DeviceInfo, ceil_div, is_fixed, lesser, packed_batch, present, round_up
from acl.kernels.elementwise import cpu_vector_width, for_each_element
from acl.kernels.gemm._builder import PACKED, GemmBuilder
from acl.kernels.gemm._problem import GemmProblem

# The core that ends one launch starts the next, and does so many vector FMAs (20 us) before others wake.
_HEAD_START = 125_000


def register_tiles(device: DeviceInfo) -> list[tuple[int, int]]:
    """The pairs of rows and vectors that fill the registers."""
    tiles = {16: [(6, 4), (12, 2), (8, 3)], 8: [(6, 2), (4, 3)]}
    return tiles.get(cpu_vector_width(device), [(6, 2), (8, 3)])


def micro_kernel(writer: TemplateWriter, width: int, m0: int, vectors: int) -> dict[str, str | int]:
    """The tags for a template that includes it."""
    fetch_line(writer)
    source = read_template(__package__, "micro_kernel.cl").rstrip()
    return {"micro_kernel": source, "width": width, "m0": m0, "vectors": vectors}


def transpose_function() -> str:
    """For a template that defines WIDTH and the type `floats`."""
    return read_template(__package__, "transpose.cl").rstrip()


def task_size(
    problem: GemmProblem,
    tile: tuple[int, int],
    most: tuple[int, int],
    overhead: tuple[float, float],
    device: DeviceInfo,
) -> tuple[int, int]:
    """The rows and columns of a task with which the busiest core finishes soonest.

    A task takes as long as if it had `overhead` more of each, and nothing to prepare.
    """
    usual, cores, width = problem.typical, device.compute_units, cpu_vector_width(device)
    head_start = _HEAD_START * width / usual.k if cores > 1 else 0

    def cost(size: tuple[int, int]) -> float:
        tasks = usual.batches * ceil_div(usual.m, size[0]) * ceil_div(usual.n, size[1])
        each = (size[0] + overhead[0]) * (min(size[1], round_up(usual.n, width)) + overhead[1])
        # Cores that are awake can make up for late ones only in whole tasks.
        return ceil_div(tasks, cores) * each + min(each, head_start)

    def steps(size: int, most: int, multiple: int) -> list[int]:
        fewest = ceil_div(size, most)
        counts = (fewest + more for more in (*range(2 * cores), 4 * cores - 1, 8 * cores - 1))
        return sorted({round_up(ceil_div(size, count), multiple) for count in counts}, reverse=True)

    sizes = product(steps(usual.m, present(most[0]), tile[0]), steps(usual.n, most[1], tile[1]))
    rows, columns = min(sizes, key=cost)
    if not is_fixed(problem.m):  # as many tasks, so that cores stay even
        rows = lesser(round_up(ceil_div(problem.m, ceil_div(usual.m, rows)), tile[0]), most[0])
    return rows, columns


def pack_panels(
    builder: GemmBuilder,
    n0: int,
    source_depth: Callable[[TemplateWriter, str], str] = lambda writer, depth: depth,
) -> Operand:
    """Lay the right matrix out as [batch][panel][k][n0] floats. `source_depth` may reorder k."""
    problem = builder.problem
    panels = ceil_div(problem.n, n0)
    batch, batch_strides = packed_batch(problem.batch, problem.b.strides, panels * problem.k * n0)
    packed = Operand(PACKED["b"], DataType.FLOAT32, (*batch_strides, problem.k * n0, n0, 1))

    def body(writer: TemplateWriter, at: Sampler) -> None:
        *outer, panel, depth, lane = at.coordinates
        limit = writer.variables.scalar("n", "int", problem.n)
        source = Sampler(
            (*outer, source_depth(writer, depth), f"{panel} * {n0} + {lane}"), at.width, limit=limit
        )
        writer.store(writer.load_once(problem.b, source), packed, replace(at, limit=None))

    shape = (*batch, panels, problem.k, n0)
    device = replace(builder.device, is_cpu=True)  # for vectors of the width that divides n0
    builder.pack("b", for_each_element("pack_panels", shape, 4, device, body), 4 * math.prod(shape))
    return packed
