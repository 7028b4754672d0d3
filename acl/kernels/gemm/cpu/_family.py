"""The `cpu` family."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from acl.core import (
    STEP_COLUMNS,
    DataType,
    DeviceInfo,
    ceil_div,
    even_step,
    is_fixed,
    lesser,
    present,
    round_up,
    same,
)
from acl.kernels._family import fits, one_of
from acl.kernels.elementwise import cpu_vector_width
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm._problem import is_transposed
from acl.kernels.gemm._writer import GemmWriter
from acl.kernels.gemm.cpu._micro_kernel import (
    micro_kernel,
    pack_panels,
    register_tiles,
    task_size,
    transpose_function,
)

# What packing one more row of a panel costs, counted in rows multiplied by it.
_PACKING_ROWS = 12
_STRIP_WORK = 512  # what it costs to start a strip, in products for each of its rows
_SHORTEST_BLOCK = 64
_SHORT_ROW = 64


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
    widens_right = True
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
        for tile, block_m, block in product(
            register_tiles(device), (192, 384, 768), [*blocks, (512, 64), (512, 256)]
        ):
            yield CpuConfig(*tile, block_m, *block)

    def tile(self, config: CpuConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.m0, config.vectors * cpu_vector_width(device)

    def build(self, builder: GemmBuilder, config: CpuConfig) -> None:
        problem, width = builder.problem, cpu_vector_width(builder.device)
        n0 = config.vectors * width
        block_m, block_n, block_k = _blocks(config, width)
        in_place = problem.dtype is DataType.FLOAT32 and problem.a.strides[-1] == 1 and problem.window is None
        transposed = is_transposed(problem.b) and not problem.constant_rhs
        weights = problem.weights if problem.weights and problem.weights.is_plain else None

        spill = width if problem.window and problem.window.channels % width else 0  # see `copy_left`
        step_depth = even_step(problem.k, block_k - spill, STEP_COLUMNS if weights else width)
        most_rows = block_m if step_depth < problem.k else round_up(lesser(problem.m, 1 << 20), config.m0)
        most_columns = block_n
        if problem.constant_rhs and is_fixed(problem.k) and problem.k <= min(step_depth, _SHORT_ROW):
            most_columns = block_n * block_k // step_depth // n0 * n0  # as large a block, for whole rows
        packing = 0 if problem.constant_rhs else _PACKING_ROWS
        overhead = packing + 1, n0 / 8 + _STRIP_WORK / present(step_depth)
        rows, columns = task_size(
            problem, (config.m0, n0), (most_rows, most_columns), overhead, builder.device
        )

        split = builder.split(1, step_depth, step_depth)
        writer = GemmWriter(problem, split)
        writer.integers(task_rows=rows, task_columns=columns, step_depth=step_depth)
        writer.integers(
            short_rows=same(problem.a.strides[-2], problem.k) and present(problem.k) <= _SHORT_ROW
        )
        optional = (
            "copy_left load_right left_address left_stride panel_address panel_ahead fetch_left fetch_right"
        )
        tags: dict[str, str | int] = dict.fromkeys((*optional.split(), "decode_right"), "")
        if in_place:
            tags["left_address"] = writer.address(problem.a, "row", "first_depth")
            tags["left_stride"] = writer.variables.stride(problem.a, -2)
        else:
            tags["copy_left"] = writer.copy_left(width)
        if problem.constant_rhs:
            address = partial(writer.variables.address, pack_panels(builder, n0))
            tags["panel_address"] = address((*writer.batch, "first_column / N0 + panel", "first_depth", "0"))
            tags["panel_ahead"] = address((*writer.batch, "next_column / N0 + panel", "depth", "0"))
        elif weights:
            tags["decode_right"] = weights.decode_run(writer, width, config.vectors)
        else:
            tags["load_right"] = writer.load_right(width, "k" if transposed else "n")
        tags |= {
            **micro_kernel(writer, width, config.m0, config.vectors),
            "transpose": transpose_function(),
            "epilogue": writer.epilogue(width),
            "epilogue_inside": writer.epilogue_inside(width),
        }
        tags |= {"block_m": block_m, "block_n": block_n, "block_k": block_k, "left_in_place": in_place}
        tags |= {"right_prepacked": problem.constant_rhs, "right_transposed": transposed}
        tags["right_decoded"] = weights is not None
        size, pitch = problem.dtype.itemsize, writer.variables.stride(problem.out, -2)
        tags["fetch_out"] = f"FETCH_LINE({writer.address(problem.out, 'row', 'column')} + i * {pitch}, 1);"
        if problem.window is None and problem.a.strides[-1] == 1:
            tags["fetch_left"] = f"fetch({writer.address(problem.a, 'row', 'depth')}, depths * {size});"
        if not problem.constant_rhs and not problem.weights and 1 in problem.b.strides[-2:]:
            count, size = "step_depth" if transposed else "panel_count * N0", problem.b.dtype.itemsize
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
