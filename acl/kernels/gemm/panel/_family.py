"""The `panel` family."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from acl.codegen import Operand
from acl.core import (
    FULL_ALIGNMENT,
    DataType,
    DeviceInfo,
    ceil_div,
    has_tensor_cores,
    is_fixed,
    round_up,
    typical,
)
from acl.kernels._family import fits, one_of
from acl.kernels.elementwise import copy
from acl.kernels.gemm._builder import PACKED, GemmBuilder
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm._left_row import left_row_tags
from acl.kernels.gemm._problem import GemmProblem, is_transposed, pitch_alignment
from acl.kernels.gemm._writer import GemmWriter, Split
from acl.kernels.gemm.mma import MmaConfig, MmaFamily, mma_functions
from acl.kernels.reduce import Geometry

_ROWS, _ITEMS, _WIDTH = 16, 16, 8
_STEP = _ITEMS * _WIDTH
_MOST_DEPTH, _MOST_FRAGMENTS = 9 * _STEP, 24  # what local memory holds, and what a lane's registers do
_UNIT_BANDWIDTH = 6e10  # bytes a second, from the last cache to one compute unit
_PANEL_BYTES = 8  # that are read for each element of the panel, or that its arithmetic is worth


@dataclass(frozen=True)
class PanelConfig(GemmConfig):
    """A warp has `tiles` times 8 columns, and `slices` warps share those along k."""

    family = "panel"
    slices: int = 2
    tiles: int = 1

    @property
    def _columns(self) -> int:
        return 64 * self.tiles // self.slices


class PanelFamily(GemmFamily[PanelConfig]):
    config_type = PanelConfig
    trial = "mma"
    packs_right = takes_prologue = is_specialist = True

    def objections(self, config: PanelConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from MmaFamily().objections(MmaConfig(), dtype, device)
        yield from one_of(config, slices=(1, 2, 4), tiles=(1, 2))
        yield from fits(device, _ROWS * _ITEMS, _ROWS * (2 * _MOST_DEPTH + 64))

    def declines(self, problem: GemmProblem, config: PanelConfig, device: DeviceInfo) -> Iterator[str]:
        if problem.window is not None or problem.batch or not is_fixed(problem.k) or problem.k % _WIDTH:
            yield f"it takes one plain product, with a fixed k that {_WIDTH} divides"
        most = min(_MOST_DEPTH, _MOST_FRAGMENTS * 32 * config.slices // config.tiles // _STEP * _STEP)
        if problem.k > most:
            yield f"k must be at most {most}"

    def is_default_on(self, device: DeviceInfo) -> bool:
        return has_tensor_cores(device)

    def search_space(self, device: DeviceInfo) -> Iterator[PanelConfig]:
        return (PanelConfig(*each) for each in product((1, 2, 4), (1, 2)))

    def default(self, problem: GemmProblem, device: DeviceInfo) -> PanelConfig:
        able = (each for each in self.search_space(device) if not any(self.declines(problem, each, device)))
        return min(able, key=lambda each: self.cost(problem, each, device), default=PanelConfig())

    def tile(self, config: PanelConfig, device: DeviceInfo) -> tuple[int, int]:
        return _ROWS, config._columns

    def cost(self, problem: GemmProblem, config: PanelConfig, device: DeviceInfo) -> float:
        """Less the launch that a prologue saves. Without one, it is not expected to win."""
        groups = ceil_div(typical(problem.m), _ROWS) * ceil_div(typical(problem.n), config._columns)
        fetched = round_up(problem.k, _STEP) * (2 * config._columns + _PANEL_BYTES * _ROWS)
        seconds = ceil_div(groups, device.compute_units) * fetched / _UNIT_BANDWIDTH
        return seconds if problem.prologue else seconds + 2 * super().cost(problem, config, device)

    def build(self, builder: GemmBuilder, config: PanelConfig) -> None:
        problem, device = builder.problem, builder.device
        m, n, k, right = problem.m, problem.n, problem.k, problem.b
        if not is_transposed(right) or pitch_alignment(right) < FULL_ALIGNMENT:
            right = Operand(PACKED["b"], problem.dtype, (1, k))
            builder.pack("b", copy((k, n), problem.b, right, device), 2 * k * n)

        writer = GemmWriter(replace(problem, b=right), Split(1, k))
        geometry = Geometry(True, _WIDTH, m, k // _WIDTH, _ITEMS, _ROWS, kept=ceil_div(k, _STEP))
        tags: dict[str, str | int] = {
            **vars(config),
            "depth": geometry.kept * _STEP,
            "ampere": device.sm_version >= 80,
            "ptx": mma_functions(problem.dtype),
            **left_row_tags(writer, geometry, device, "panel_row", "block_n == 0"),
            "right_address": writer.address(right, "depth", "column"),
            "epilogue": writer.epilogue(2),
        }
        groups = ceil_div(m, _ROWS) * ceil_div(n, config._columns)
        builder.launches.append(writer.launch(__package__, "gemm_panel", groups, _ROWS * _ITEMS, tags))
