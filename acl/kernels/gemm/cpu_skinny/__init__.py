"""The CPU kernel for a few rows, which streams the right matrix."""

from acl.kernels.gemm.cpu_skinny._family import CpuSkinnyConfig, CpuSkinnyFamily
