"""Few rows on any GPU."""

from acl.kernels.gemm.quantized.stream._family import QuantizedStreamConfig, QuantizedStreamFamily
