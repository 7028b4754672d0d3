"""The `quantized-mma` family."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from acl.core import (
    FLOATS,
    FULL_ALIGNMENT,
    PANEL_ROWS,
    STEP_COLUMNS,
    DataType,
    DeviceInfo,
    ceil_div,
    is_multiple,
    present,
    same,
)
from acl.kernels._family import fits, one_of
from acl.kernels._rates import Rates
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._family import GemmConfig
from acl.kernels.gemm._problem import GemmProblem
from acl.kernels.gemm._writer import GemmWriter
from acl.kernels.gemm.quantized._family import PanelFamily, finish, most_rows, pair_functions, panel_tags

_RESIDENT_WARPS = {8: 20, 16: 16}  # by block_m, which sets the registers


@dataclass(frozen=True)
class QuantizedMmaConfig(GemmConfig):
    """block_m rows by `panels` of 32 columns to a work-group, in `warps` with `stages` steps in flight."""

    family = "quantized-mma"
    block_m: int = 8
    panels: int = 1
    warps: int = 8
    stages: int = 4


class QuantizedMmaFamily(PanelFamily[QuantizedMmaConfig]):
    config_type = QuantizedMmaConfig
    trial = "mma"

    def objections(self, config: QuantizedMmaConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        if dtype is DataType.FLOAT32:
            yield "it multiplies f16 and bf16, not f32"
        if device.sm_version < 80:
            yield "it needs an NVIDIA GPU of sm80 or later"
        yield from one_of(
            config, block_m=(8, 16, 32), panels=(1, 2, 4), warps=range(1, 33), stages=range(1, 9)
        )
        yield from fits(
            device, 32 * config.warps, 16 * config.warps * config.block_m * (8 * config.panels + 1)
        )

    def declines(self, problem: GemmProblem, config: QuantizedMmaConfig, device: DeviceInfo) -> Iterator[str]:
        yield from super().declines(problem, config, device)
        if problem.left_transposed or not is_multiple(problem.k, 8):
            yield "it needs a left matrix that is not transposed, and a k that 8 divides"

    def default(self, problem: GemmProblem, device: DeviceInfo) -> QuantizedMmaConfig:
        """With as many warps as leave every work-group resident, since a second wave starts late."""
        rows, sharing = most_rows(problem), ceil_div(present(problem.n), PANEL_ROWS * device.compute_units)
        if rows > 16:
            return QuantizedMmaConfig(32, 1, 8, 2)
        block_m = 8 if rows <= 8 else 16
        fitting = (each for each in (16, 8, 6, 5) if each * sharing <= _RESIDENT_WARPS[block_m])
        return QuantizedMmaConfig(block_m, 1, next(fitting, block_m // 2), 4)

    def search_space(self, device: DeviceInfo) -> Iterator[QuantizedMmaConfig]:
        for values in product((8, 16, 32), (1, 2), (4, 8, 16), (2, 4)):
            yield QuantizedMmaConfig(*values)

    def tile(self, config: QuantizedMmaConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.block_m, PANEL_ROWS * config.panels

    def cost(self, problem: GemmProblem, config: QuantizedMmaConfig, device: DeviceInfo) -> float:
        m, n, k, batches = map(present, (problem.m, problem.n, problem.k, problem.batches))
        rows = ceil_div(m, config.block_m) * config.block_m
        return Rates.of(device).seconds(problem.traffic, batches * rows * n * k / 3)

    def build(self, builder: GemmBuilder, config: QuantizedMmaConfig) -> None:
        if builder.problem.left_alignment < FULL_ALIGNMENT:
            builder.align("a")
        problem, columns = builder.problem, PANEL_ROWS * config.panels
        split = builder.split(1, STEP_COLUMNS, STEP_COLUMNS * config.warps)
        one_layer = same(split.parts * problem.batches, 1) and most_rows(problem) <= config.block_m
        layers = 1 if one_layer else split.parts * problem.batches * ceil_div(problem.m, config.block_m)
        groups = layers * ceil_div(problem.n, columns)
        writer = GemmWriter(problem, split)
        tags: dict[str, str | int] = {
            **vars(config),
            **panel_tags(writer, 4, builder.device),
            "type": FLOATS[problem.dtype],
            "whole_steps": is_multiple(problem.k, STEP_COLUMNS),
            "one_layer": one_layer,
            "pairs": pair_functions(problem),
            "left_row": writer.address(problem.a, "row", "0"),
            "epilogue": finish(writer, 1),
        }
        builder.launches.append(writer.launch(__package__, "quantized_mma", groups, 32 * config.warps, tags))
