"""Tensor cores of NVIDIA cards from Turing on, through mma.sync."""

from acl.kernels.gemm.mma._family import MmaConfig, MmaFamily, mma_functions
