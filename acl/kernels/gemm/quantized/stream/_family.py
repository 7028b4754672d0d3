"""The `quantized-stream` family."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from acl.core import PANEL_ROWS, STEP_COLUMNS, DataType, DeviceInfo, Launch, ceil_div, power_of_two, present
from acl.kernels._family import fits, one_of
from acl.kernels._rates import Rates
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._family import GemmConfig
from acl.kernels.gemm._problem import GemmProblem
from acl.kernels.gemm._writer import GemmWriter
from acl.kernels.gemm.quantized._family import PanelFamily, finish, most_rows, panel_tags, weights_of
from acl.kernels.gemm.upstream import image_notes, image_options


@dataclass(frozen=True)
class QuantizedStreamConfig(GemmConfig):
    """m0 rows by 32 columns to a work-group, in `slices` of 32 items with `stages` steps in flight."""

    family = "quantized-stream"
    m0: int = 1
    slices: int = 8
    stages: int = 4
    export_cl_image: bool = False


class QuantizedStreamFamily(PanelFamily[QuantizedStreamConfig]):
    config_type = QuantizedStreamConfig

    def objections(self, config: QuantizedStreamConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from one_of(config, m0=range(1, 9), slices=range(1, 33), stages=range(1, 9))
        yield from fits(device, 32 * config.slices, 512 * config.m0 * config.slices)

    def default(self, problem: GemmProblem, device: DeviceInfo) -> QuantizedStreamConfig:
        m0 = min(power_of_two(max(most_rows(problem), 1)), 8)
        few = ceil_div(present(problem.n), PANEL_ROWS) < 2 * device.compute_units
        slices = min(16 if few else 8, device.max_work_group_size // 32, device.local_memory // (512 * m0))
        return QuantizedStreamConfig(m0, max(slices, 1), 4 if m0 == 1 else 2 if m0 == 2 else 1)

    def search_space(self, device: DeviceInfo) -> Iterator[QuantizedStreamConfig]:
        for values in product((1, 2, 4, 8), (2, 4, 8, 16), (1, 2, 4), image_options(device)):
            yield QuantizedStreamConfig(*values)

    def tile(self, config: QuantizedStreamConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.m0, PANEL_ROWS

    def cost(self, problem: GemmProblem, config: QuantizedStreamConfig, device: DeviceInfo) -> float:
        m, n, k, batches = map(present, (problem.m, problem.n, problem.k, problem.batches))
        rows = ceil_div(m, config.m0) * (config.m0 + 3)
        return Rates.of(device).seconds(1.25 * problem.traffic, batches * rows * n * k)

    def build(self, builder: GemmBuilder, config: QuantizedStreamConfig) -> None:
        problem = builder.problem
        split = builder.split(1, STEP_COLUMNS, STEP_COLUMNS * config.slices)
        writer = GemmWriter(problem, split)
        tags: dict[str, str | int] = {
            **vars(config),
            **panel_tags(writer, 4, builder.device),
            "load_left": writer.load_left(4, "k"),
            "epilogue": finish(writer, 1),
        }
        image = config.export_cl_image and weights_of(problem).image(writer, "right_", builder.device)
        tags["has_image"] = bool(image and weights_of(problem).panel_pixels(writer))
        groups = (
            split.parts * problem.batches * ceil_div(problem.m, config.m0) * ceil_div(problem.n, PANEL_ROWS)
        )
        builder.launches.append(
            writer.launch(__package__, "quantized_stream", groups, 32 * config.slices, tags)
        )

    def notes(self, config: QuantizedStreamConfig, launches: Sequence[Launch]) -> tuple[str, ...]:
        return image_notes(config.export_cl_image, launches)
