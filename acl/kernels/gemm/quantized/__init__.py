"""Products whose right matrix is quantised weights, as a kind."""

from acl.kernels.gemm.quantized._blocked import QuantizedCpuConfig, QuantizedTiledConfig
from acl.kernels.gemm.quantized._kind import QUANTIZED
from acl.kernels.gemm.quantized._native import QuantizedNativeConfig
from acl.kernels.gemm.quantized.cpu_few import QuantizedCpuFewConfig
from acl.kernels.gemm.quantized.hopper import QuantizedHopperConfig
from acl.kernels.gemm.quantized.mma import QuantizedMmaConfig
from acl.kernels.gemm.quantized.stream import QuantizedStreamConfig
