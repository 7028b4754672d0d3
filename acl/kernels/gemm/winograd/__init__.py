"""Convolutions with fewer multiplications, for CPUs."""

from acl.kernels.gemm.winograd._family import WinogradConfig, WinogradFamily
