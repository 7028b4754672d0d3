"""What the GEMM families share."""

from acl.kernels.gemm._builder import PACKED
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm._group import product_problem
from acl.kernels.gemm._kind import GEMM
from acl.kernels.gemm._lowering import lower
from acl.kernels.gemm._problem import GemmProblem, pitch_alignment
from acl.kernels.gemm.cpu import CpuConfig, transpose_function
from acl.kernels.gemm.cpu_integer import CpuIntegerConfig
from acl.kernels.gemm.cpu_skinny import CpuSkinnyConfig
from acl.kernels.gemm.gemv import GemvConfig
from acl.kernels.gemm.grouped import GroupedConfig
from acl.kernels.gemm.hopper import (
    LOCAL_MEMORY,
    MAP_BYTES,
    PTX_TARGET,
    HopperConfig,
    HopperF32Config,
    TensorMap,
    declare_maps,
    device_objections,
    wgmma_operands,
    write_maps,
)
from acl.kernels.gemm.mma import MmaConfig, mma_functions
from acl.kernels.gemm.panel import PanelConfig
from acl.kernels.gemm.quantized import (
    QUANTIZED,
    QuantizedCpuConfig,
    QuantizedCpuFewConfig,
    QuantizedHopperConfig,
    QuantizedMmaConfig,
    QuantizedNativeConfig,
    QuantizedStreamConfig,
    QuantizedTiledConfig,
)
from acl.kernels.gemm.skinny import SkinnyConfig
from acl.kernels.gemm.sub_group import SubGroupConfig
from acl.kernels.gemm.tiled import TiledConfig
from acl.kernels.gemm.upstream import NativeConfig, ReshapedConfig, ReshapedOnlyRhsConfig
from acl.kernels.gemm.winograd import WinogradConfig
