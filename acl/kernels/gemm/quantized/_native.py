"""The `quantized-native` family: the register tile of `native`, decoding as it loads a block."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from acl.core import DataType, DeviceInfo, Launch, has_local_memory
from acl.kernels._family import one_of
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm._problem import GemmProblem
from acl.kernels.gemm.sub_group import sub_group_objections
from acl.kernels.gemm.upstream import Blocks, image_notes, image_options, multiply_blocks


@dataclass(frozen=True)
class QuantizedNativeConfig(GemmConfig):
    """m0 x 4 to a work item, with no local memory. Unless `lanes` is 0, it shares rows as `sub-group` does.

    It takes any view of any quantised weights.
    """

    family = "quantized-native"
    m0: int = 4
    lanes: int = 0
    export_cl_image: bool = False


class QuantizedNativeFamily(GemmFamily[QuantizedNativeConfig]):
    config_type = QuantizedNativeConfig

    def objections(self, config: QuantizedNativeConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from one_of(config, m0=range(1, 9))
        if config.lanes:
            yield from sub_group_objections(config, config.lanes, device)

    def search_space(self, device: DeviceInfo) -> Iterator[QuantizedNativeConfig]:
        for values in product((2, 4, 6, 8), (0, 16, 32, 64), image_options(device)):
            yield QuantizedNativeConfig(*values)

    def tile(self, config: QuantizedNativeConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.m0, 4

    def cost(self, problem: GemmProblem, config: QuantizedNativeConfig, device: DeviceInfo) -> float:
        """Each weight is decoded for m0 rows, where `quantized-tiled` decodes it for a whole block."""
        return super().cost(problem, config, device) * (100 if has_local_memory(device) else 0.9)

    def build(self, builder: GemmBuilder, config: QuantizedNativeConfig) -> None:
        multiply_blocks(builder, Blocks(config.m0, 4, 8, as_image=config.export_cl_image, lanes=config.lanes))

    def notes(self, config: QuantizedNativeConfig, launches: Sequence[Launch]) -> tuple[str, ...]:
        return image_notes(config.export_cl_image, launches)
