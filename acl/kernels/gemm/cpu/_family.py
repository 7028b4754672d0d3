"""The `cpu` family."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from acl.codegen import Operand, Sampler, TemplateWriter, fetch_line
from acl.core import (
    DataType,
    DeviceInfo,
    ceil_div,
    even_step,
    is_fixed,
    lesser,
    packed_batch,
    present,
    round_up,
)
from acl.kernels._family import fits, one_of
from acl.kernels.elementwise import cpu_vector_width, for_each_element
from acl.kernels.gemm._builder import PACKED, GemmBuilder
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm._problem import GemmProblem, is_transposed
from acl.kernels.gemm._writer import GemmWriter

# What packing one more row of a panel costs, counted in rows multiplied by it.
_PACKING_ROWS = 12
# The core that ends one launch starts the next, and does so many vector FMAs (20 us) before others wake.
_HEAD_START = 125_000
_SHORTEST_BLOCK = 64


@dataclass(frozen=True)
class CpuConfig(GemmConfig):
    """A register tile of m0 rows by `vectors` SIMD vectors, in cache blocks of at most block_m, _n and _k."""

    family = "cpu"
    m0: int = 6
    vectors: int = 2
    block_m: int = 48
    block_n: int = 32
    block_k: int = 128


class CpuFamily(GemmFamily[CpuConfig]):
    config_type = CpuConfig
    suits = "cpu"
    packs_right = True

    def objections(self, config: CpuConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        sizes = range(1, 65537)
        yield from one_of(
            config, m0=range(1, 25), vectors=range(1, 9), block_m=sizes, block_n=sizes, block_k=sizes
        )
        yield from fits(device, 1, _local_memory(config, device))

    def fitted(self, config: CpuConfig, device: DeviceInfo) -> CpuConfig:
        # PoCL offers as much local memory as a core has L2, which varies eightfold within a vector width.
        while _local_memory(config, device) > device.local_memory:
            longest = max(("block_m", "block_k", "block_n"), key=partial(getattr, config))
            if getattr(config, longest) <= _SHORTEST_BLOCK:
                break
            config = replace(config, **{longest: getattr(config, longest) // 2})
        return config

    def search_space(self, device: DeviceInfo) -> Iterator[CpuConfig]:
        tiles = {16: [(6, 4), (12, 2), (8, 3)], 8: [(6, 2), (4, 3)]}.get(
            cpu_vector_width(device), [(6, 2), (8, 3)]
        )
        yield CpuConfig()
        blocks = [
            (64, 512),
            (64, 1024),
            (96, 384),
            (128, 256),
            (128, 512),
            (128, 1024),
            (256, 128),
            (256, 256),
            (256, 512),
        ]
        for tile, block_m, block in product(tiles, (192, 384, 768), [*blocks, (512, 64), (512, 256)]):
            yield CpuConfig(*tile, block_m, *block)

    def tile(self, config: CpuConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.m0, config.vectors * cpu_vector_width(device)

    def build(self, builder: GemmBuilder, config: CpuConfig) -> None:
        problem, width = builder.problem, cpu_vector_width(builder.device)
        n0 = config.vectors * width
        block_m, block_n, block_k = _blocks(config, width)
        in_place = problem.dtype is DataType.FLOAT32 and problem.a.strides[-1] == 1 and problem.window is None
        transposed = is_transposed(problem.b) and not problem.constant_rhs

        spill = width if problem.window and problem.window.channels % width else 0  # see `copy_left`
        step_depth = even_step(problem.k, block_k - spill, width)
        most_rows = block_m if step_depth < problem.k else round_up(lesser(problem.m, 1 << 20), config.m0)
        rows, columns = _task_size(
            problem.typical, config.m0, n0, present(most_rows), block_n, builder.device
        )
        if not is_fixed(problem.m):  # as many tasks, so that cores stay even
            rows = lesser(
                round_up(ceil_div(problem.m, ceil_div(present(problem.m), rows)), config.m0), most_rows
            )

        split = builder.split(1, step_depth, step_depth)
        writer = GemmWriter(problem, split)
        writer.integers(task_rows=rows, task_columns=columns, step_depth=step_depth)
        optional = "copy_left load_right left_address panel_address panel_ahead fetch_left fetch_right"
        tags: dict[str, str | int] = dict.fromkeys(optional.split(), "")
        if in_place:
            tags["left_address"] = writer.address(problem.a, "row", "first_depth")
        else:
            tags["copy_left"] = writer.copy_left(width)
        if problem.constant_rhs:
            address = partial(writer.variables.address, _pack_panels(builder, n0))
            tags["panel_address"] = address((*writer.batch, "first_column / N0 + panel", "first_depth", "0"))
            tags["panel_ahead"] = address((*writer.batch, "next_column / N0 + panel", "depth", "0"))
        else:
            tags["load_right"] = writer.load_right(width, "k" if transposed else "n")
        tags |= {
            "width": width,
            "m0": config.m0,
            "vectors": config.vectors,
            "epilogue": writer.epilogue(width),
            "epilogue_inside": writer.epilogue_inside(width),
            "fetch_line": fetch_line(writer),
        }
        tags |= {"block_m": block_m, "block_n": block_n, "block_k": block_k, "left_in_place": in_place}
        tags |= {"right_prepacked": problem.constant_rhs, "right_transposed": transposed}
        size = problem.dtype.itemsize
        if problem.window is None and problem.a.strides[-1] == 1:
            tags["fetch_left"] = f"fetch({writer.address(problem.a, 'row', 'depth')}, depths * {size});"
        if not problem.constant_rhs and 1 in problem.b.strides[-2:]:
            count = "step_depth" if transposed else "panel_count * N0"
            tags["fetch_right"] = f"fetch({writer.address(problem.b, 'depth', 'column')}, {count} * {size});"
        tasks = split.parts * problem.batches * ceil_div(problem.m, rows) * ceil_div(problem.n, columns)
        builder.launches.append(writer.launch(__package__, "gemm_cpu", tasks, 1, tags))


def _blocks(config: CpuConfig, width: int) -> tuple[int, int, int]:
    """The config's blocks, rounded up to whole tiles and vectors."""
    return (
        round_up(config.block_m, config.m0),
        round_up(config.block_n, config.vectors * width),
        max(round_up(config.block_k, width), 2 * width),
    )


def _local_memory(config: CpuConfig, device: DeviceInfo) -> int:
    rows, columns, depth = _blocks(config, cpu_vector_width(device))
    return 4 * ((rows + depth) * columns + config.m0 * depth)


def _task_size(
    problem: GemmProblem, m0: int, n0: int, rows: int, columns: int, device: DeviceInfo
) -> tuple[int, int]:
    """The task, at most `rows` by `columns`, with which the busiest core finishes soonest."""
    packing = 0 if problem.constant_rhs else _PACKING_ROWS
    cores, width = device.compute_units, cpu_vector_width(device)
    head_start = _HEAD_START * width / problem.k if cores > 1 else 0

    def cost(size: tuple[int, int]) -> float:
        tasks = problem.batches * ceil_div(problem.m, size[0]) * ceil_div(problem.n, size[1])
        each = (size[0] + packing + 1) * (min(size[1], round_up(problem.n, width)) + n0 / 8)
        # Cores that are awake can make up for late ones only in whole tasks.
        return ceil_div(tasks, cores) * each + min(each, head_start)

    def steps(size: int, most: int, multiple: int) -> list[int]:
        fewest = ceil_div(size, most)
        counts = (fewest + more for more in (*range(2 * cores), 4 * cores - 1, 8 * cores - 1))
        return sorted({round_up(ceil_div(size, count), multiple) for count in counts}, reverse=True)

    return min(product(steps(problem.m, rows, m0), steps(problem.n, columns, n0)), key=cost)


def _pack_panels(builder: GemmBuilder, n0: int) -> Operand:
    """Lay a constant right matrix out as [batch][panel][k][n0] floats."""
    problem = builder.problem
    panels = ceil_div(problem.n, n0)
    batch, batch_strides = packed_batch(problem.batch, problem.b.strides, panels * problem.k * n0)
    packed = Operand(PACKED["b"], DataType.FLOAT32, (*batch_strides, problem.k * n0, n0, 1))

    def body(writer: TemplateWriter, at: Sampler) -> None:
        *outer, panel, depth, lane = at.coordinates
        limit = writer.variables.scalar("n", "int", problem.n)
        source = Sampler((*outer, depth, f"{panel} * {n0} + {lane}"), at.width, limit=limit)
        writer.store(writer.load_once(problem.b, source), packed, replace(at, limit=None))

    shape = (*batch, panels, problem.k, n0)
    device = replace(builder.device, is_cpu=True)  # for vectors of the width that divides n0
    builder.pack("b", for_each_element("pack_panels", shape, 4, device, body), 4 * math.prod(shape))
    return packed
