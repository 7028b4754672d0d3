"""Few rows on NVIDIA's tensor cores, at the speed of memory."""

from acl.kernels.gemm.quantized.mma._family import QuantizedMmaConfig, QuantizedMmaFamily
