"""The `quantized-tiled` and `quantized-cpu` families: the float kernels, decoding as they load a block."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from acl.core import STEP_COLUMNS, DataType, DeviceInfo, ceil_div, has_local_memory, present
from acl.kernels._config import KernelConfig
from acl.kernels._family import one_of
from acl.kernels._rates import Rates
from acl.kernels.gemm._problem import GemmProblem
from acl.kernels.gemm.cpu import CpuConfig, CpuFamily, register_tiles
from acl.kernels.gemm.quantized._family import weights_of
from acl.kernels.gemm.tiled import TiledConfig, TiledFamily

_DECODING_ROWS = 5  # what it costs a CPU to decode a weight, counted in rows multiplied by it


@dataclass(frozen=True)
class QuantizedTiledConfig(TiledConfig):
    """As `tiled`. It takes any view of any quantised weights."""

    family = "quantized-tiled"


@dataclass(frozen=True)
class QuantizedCpuConfig(CpuConfig):
    """As `cpu`, with a block_k that 32 divides. It takes any view of any quantised weights."""

    family = "quantized-cpu"


class QuantizedTiledFamily(TiledFamily):
    config_type = QuantizedTiledConfig

    def default(self, problem: GemmProblem, device: DeviceInfo) -> TiledConfig:
        configs = (QuantizedTiledConfig(side, side) for side in (64, 32, 16))
        fitting = (each for each in configs if not any(self.objections(each, problem.dtype, device)))
        return next(fitting, QuantizedTiledConfig(4, 4))

    def search_space(self, device: DeviceInfo) -> Iterator[TiledConfig]:
        return (QuantizedTiledConfig(**vars(each)) for each in super().search_space(device))

    def rival(self, problem: GemmProblem, usual: KernelConfig, device: DeviceInfo) -> TiledConfig | None:
        """Weights in any other view are slow to decode, which only a block in local memory makes up for."""
        is_slow = usual.family == "quantized-native" and not weights_of(problem).is_plain
        return self.default(problem, device) if is_slow and has_local_memory(device) else None

    def cost(self, problem: GemmProblem, config: TiledConfig, device: DeviceInfo) -> float:
        return super().cost(problem, config, device) * (100 if device.is_cpu else 1)


class QuantizedCpuFamily(CpuFamily):
    config_type = QuantizedCpuConfig

    def objections(self, config: CpuConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from one_of(config, block_k=range(STEP_COLUMNS, 65537, STEP_COLUMNS))
        yield from super().objections(config, dtype, device)

    def default(self, problem: GemmProblem, device: DeviceInfo) -> CpuConfig:
        config = self.fitted(QuantizedCpuConfig(*register_tiles(device)[0], 512, 128, 256), device)
        return QuantizedCpuConfig() if any(self.objections(config, problem.dtype, device)) else config

    def search_space(self, device: DeviceInfo) -> Iterator[CpuConfig]:
        blocks = product((256, 512, 1024), (64, 128, 256), (128, 256, 512, 1024))
        for tile, block in product(register_tiles(device), blocks):
            yield QuantizedCpuConfig(*tile, *block)

    def cost(self, problem: GemmProblem, config: CpuConfig, device: DeviceInfo) -> float:
        m, n, k, batches = map(present, (problem.m, problem.n, problem.k, problem.batches))
        rows = m + _DECODING_ROWS * ceil_div(m, config.block_m)
        return Rates.of(device).seconds(problem.traffic, batches * rows * n * k)
