"""Few rows on a CPU, at the speed of memory."""

from acl.kernels.gemm.quantized.cpu_few._family import QuantizedCpuFewConfig, QuantizedCpuFewFamily
