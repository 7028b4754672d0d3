"""The cache-blocked SIMD kernel for CPUs, and its micro-kernel."""

from acl.kernels.gemm.cpu._family import CpuConfig, CpuFamily
from acl.kernels.gemm.cpu._micro_kernel import (
    micro_kernel,
    pack_panels,
    register_tiles,
    task_size,
    transpose_function,
)
