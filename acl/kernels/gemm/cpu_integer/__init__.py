"""Exact products of 8-bit integers on CPUs."""

from acl.kernels.gemm.cpu_integer._family import CpuIntegerConfig, CpuIntegerFamily
