"""The `cpu-integer` family."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from acl.codegen import (
    Operand,
    Sampler,
    TemplateWriter,
    fetch_line,
    fill_template,
    read_template,
    register_type,
)
from acl.core import (
    CODES,
    FLOATS,
    DataType,
    DeviceInfo,
    ceil_div,
    common_factor,
    even_step,
    is_multiple,
    lesser,
    packed_batch,
    present,
    round_up,
)
from acl.kernels._family import fits, one_of
from acl.kernels.elementwise import cpu_vector_width, for_each_element
from acl.kernels.gemm._builder import PACKED, GemmBuilder
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm._problem import GemmProblem
from acl.kernels.gemm._writer import GemmWriter, Split
from acl.kernels.gemm.cpu import register_tiles, task_size

_PANEL_SHARE = 0.5  # of local memory, which is as large as L2 under PoCL
_COPY_COLUMNS = 6  # what copying a row costs, counted in columns multiplied by it


@dataclass(frozen=True)
class CpuIntegerConfig(GemmConfig):
    """A register tile of m0 rows by `vectors` SIMD vectors, in blocks of at most block_n and block_k."""

    family = "cpu-integer"
    m0: int = 6
    vectors: int = 2
    block_n: int = 512
    block_k: int = 768


class CpuIntegerFamily(GemmFamily[CpuIntegerConfig]):
    config_type = CpuIntegerConfig
    suits = "cpu"
    packs_right = True
    takes_codes = True

    def objections(self, config: CpuIntegerConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        if dtype not in CODES:
            yield f"it multiplies 8-bit integers, not {FLOATS[dtype]}"
        if not device.is_cpu:
            yield "it needs a CPU"
        yield from one_of(config, m0=range(1, 25), vectors=range(1, 9), block_n=range(1, 65537))
        yield from one_of(config, block_k=range(16, 65537, 16))
        yield from fits(device, 1, config.m0 * (4 * _block_n(config, device) + 2 * (config.block_k + 32)))

    def search_space(self, device: DeviceInfo) -> Iterator[CpuIntegerConfig]:
        for tile, block_n, block_k in product(register_tiles(device), (128, 512), (384, 768, 2048)):
            yield CpuIntegerConfig(*tile, block_n, block_k)

    def default(self, problem: GemmProblem, device: DeviceInfo) -> CpuIntegerConfig:
        return CpuIntegerConfig(*register_tiles(device)[0])

    def tile(self, config: CpuIntegerConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.m0, config.vectors * cpu_vector_width(device)

    def build(self, builder: GemmBuilder, config: CpuIntegerConfig) -> None:
        problem, device = builder.problem, builder.device
        n0, block_n = self.tile(config, device)[1], _block_n(config, device)
        finish_width = _widest(problem.n, 8)
        step = math.lcm(n0, finish_width)
        in_cache = int(_PANEL_SHARE * device.local_memory) // present(problem.k) // step
        most = round_up(lesser(problem.m, 1 << 20), config.m0), min(block_n, max(2, in_cache) * step)
        rows, columns = task_size(problem, (config.m0, step), most, (2, _COPY_COLUMNS), device)

        writer = GemmWriter(problem, Split(1, problem.k))
        writer.integers(task_rows=rows, task_columns=columns)
        writer.integers(step_depth=even_step(problem.k, config.block_k, 16))
        fetch_line(writer)
        _instructions(writer, problem, device)
        if device.vnni_width == 4:  # Arm's sdot, which is reached by the name that LLVM has for it
            writer.extras.add("dot")
        panels = _pack_panels(builder, n0)
        is_ragged = not is_multiple(problem.n, finish_width)
        tags: dict[str, str | int] = {
            **vars(config),
            "block_n": block_n,
            "finish_width": finish_width,
            "is_ragged": is_ragged,
            "panels": writer.variables.address(panels, (*writer.batch, "first_column / N0", "0", "0")),
            "copy_left": writer.copy_left(_copy_width(problem), "store_codes"),
            "epilogue_inside": writer.epilogue_inside(finish_width),
            "epilogue": writer.epilogue(finish_width) if is_ragged else "",
        }
        tasks = problem.batches * ceil_div(problem.m, rows) * ceil_div(problem.n, columns)
        builder.launches.append(writer.launch(__package__, "gemm_cpu_integer", tasks, 1, tags))


def _block_n(config: CpuIntegerConfig, device: DeviceInfo) -> int:
    return round_up(config.block_n, math.lcm(config.vectors * cpu_vector_width(device), 16))


def _widest(length: int, otherwise: int) -> int:
    """Vectors of 16 or 8, if they leave nothing over."""
    return width if (width := common_factor(length, 16)) >= 8 else otherwise


def _copy_width(problem: GemmProblem) -> int:
    return _widest(problem.window.channels if problem.window else problem.k, 16)


def _instructions(writer: TemplateWriter, problem: GemmProblem, device: DeviceInfo) -> None:
    width = cpu_vector_width(device)
    tags: dict[str, str | int] = {
        "width": width,
        "has_vnni": device.vnni_width == width,
        "half_width": width // 2,
        "copy_width": _copy_width(problem),
    }
    for side, matrix in (("left", problem.a), ("right", problem.b)):
        tags |= {side: register_type(matrix.dtype), f"{side}_signed": matrix.dtype is DataType.INT8}
    writer.helper("instructions", fill_template(read_template(__package__, "instructions.cl"), tags).rstrip())


def _pack_panels(builder: GemmBuilder, n0: int) -> Operand:
    """Lay the right matrix out as [batch][panel][k / 4][n0] words; see instructions.cl."""
    problem = builder.problem
    panels, quads = ceil_div(problem.n, n0), ceil_div(problem.k, 4)
    batch, batch_strides = packed_batch(problem.batch, problem.b.strides, panels * quads * n0)
    packed = Operand(PACKED["b"], DataType.INT32, (*batch_strides, quads * n0, n0, 1))
    source = replace(problem.b, dtype=DataType.UINT8)

    def body(writer: TemplateWriter, at: Sampler) -> None:
        *outer, panel, quad, lane = at.coordinates
        n, k = (writer.variables.scalar(name, "int", getattr(problem, name)) for name in "nk")
        _instructions(writer, problem, builder.device)
        terms = []
        for place in range(4):
            depth, column = f"4 * {quad} + {place}", f"{panel} * {n0} + {lane}"
            line = Sampler((*outer, depth, column), at.width, guards=(f"{depth} < {k}",), limit=n)
            codes = writer.load(f"codes{place}", source, line)
            terms.append(f"convert_int{at.width}({codes.name}) << {8 * place}")
        words = writer.declare("words", packed.dtype, at.width, f"packed_vector({' | '.join(terms)})")
        writer.store(words, packed, at)

    shape = (*batch, panels, quads, n0)
    builder.pack("b", for_each_element("pack_codes", shape, 4, builder.device, body), 4 * math.prod(shape))
    return packed
