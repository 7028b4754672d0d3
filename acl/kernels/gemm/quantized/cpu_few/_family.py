"""The `quantized-cpu-few` family."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from acl.codegen import fetch_line
from acl.core import (
    PANEL_ROWS,
    STEP_COLUMNS,
    DataType,
    DeviceInfo,
    UnsupportedConfigError,
    ceil_div,
    power_of_two,
    present,
)
from acl.kernels._family import fits, one_of
from acl.kernels._rates import Rates
from acl.kernels.elementwise import cpu_vector_width
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._family import GemmConfig
from acl.kernels.gemm._problem import GemmProblem
from acl.kernels.gemm._writer import GemmWriter
from acl.kernels.gemm.quantized._family import PanelFamily, finish, most_rows, panel_tags, weights_of

_LONGEST_K = 32768
_SUMS = 8  # vectors, which leaves registers for the codes
_LEAST_PANELS = 4  # of a task, which first copies the left matrix


@dataclass(frozen=True)
class QuantizedCpuFewConfig(GemmConfig):
    """m0 rows to a task, and `tasks` tasks to a core. Weights are prefetched `ahead` bytes early."""

    family = "quantized-cpu-few"
    m0: int = 1
    tasks: int = 4
    ahead: int = 2048


class QuantizedCpuFewFamily(PanelFamily[QuantizedCpuFewConfig]):
    config_type = QuantizedCpuFewConfig
    suits = "cpu"

    def objections(self, config: QuantizedCpuFewConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from one_of(config, m0=(1, 2, 4), tasks=range(1, 65), ahead=range(0, 16385, 64))
        yield from fits(device, 1, _local_memory(config, 1024))

    def default(self, problem: GemmProblem, device: DeviceInfo) -> QuantizedCpuFewConfig:
        return QuantizedCpuFewConfig(min(power_of_two(max(most_rows(problem), 1)), 4))

    def search_space(self, device: DeviceInfo) -> Iterator[QuantizedCpuFewConfig]:
        for values in product((1, 2, 4), (1, 4, 16), (0, 1024, 2048, 4096)):
            yield QuantizedCpuFewConfig(*values)

    def tile(self, config: QuantizedCpuFewConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.m0, PANEL_ROWS

    def cost(self, problem: GemmProblem, config: QuantizedCpuFewConfig, device: DeviceInfo) -> float:
        m, n, k, batches = map(present, (problem.m, problem.n, problem.k, problem.batches))
        rows = ceil_div(m, config.m0) * (config.m0 + 2)
        return Rates.of(device).seconds(problem.traffic, batches * rows * n * k)

    def build(self, builder: GemmBuilder, config: QuantizedCpuFewConfig) -> None:
        problem, device = builder.problem, builder.device
        width, block_k = cpu_vector_width(device), _block_k(config, device)
        split = builder.split(ceil_div(problem.k, block_k), STEP_COLUMNS, STEP_COLUMNS)
        if split.depth > block_k:
            raise UnsupportedConfigError("k is too long for local memory")
        panels = ceil_div(problem.n, PANEL_ROWS)
        row_tasks = split.parts * problem.batches * ceil_div(problem.m, config.m0)
        cores = device.compute_units
        rounds = max(1, min(config.tasks, present(panels) // (_LEAST_PANELS * cores)))
        task_panels = ceil_div(present(panels), rounds * cores)

        writer = GemmWriter(problem, split)
        writer.integers(task_panels=task_panels)
        fetch_line(writer)
        fields = weights_of(problem).format.fields
        tags: dict[str, str | int] = {
            **vars(config),
            **panel_tags(writer, width, device),
            "width": width,
            "has_wide_scales": any(each.dtype in (DataType.FLOAT32, DataType.BFLOAT16) for each in fields),
            "step_field_bytes": sum(
                PANEL_ROWS * STEP_COLUMNS * each.dtype.itemsize // each.span for each in fields if each.span
            ),
            "subnormal": device.has_fast_subnormals,
            "block_k": block_k,
            "vectors": min(PANEL_ROWS // width, 4, _SUMS // config.m0),
            "load_left": writer.load_left(8, "k"),
            "epilogue": finish(writer, width),
        }
        tasks = row_tasks * ceil_div(panels, task_panels)
        builder.launches.append(writer.launch(__package__, "quantized_cpu_few", tasks, 1, tags))


def _local_memory(config: QuantizedCpuFewConfig, block_k: int) -> int:
    return config.m0 * (4 * block_k + block_k // 4)


def _block_k(config: QuantizedCpuFewConfig, device: DeviceInfo) -> int:
    return min(_LONGEST_K, device.local_memory // _local_memory(config, 1024) * 1024)
