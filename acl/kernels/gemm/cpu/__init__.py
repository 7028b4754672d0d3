"""The cache-blocked SIMD kernel for CPUs."""

from acl.kernels.gemm.cpu._family import CpuConfig, CpuFamily
