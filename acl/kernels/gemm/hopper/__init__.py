"""Tensor cores of NVIDIA Hopper, through wgmma and TMA."""

from acl.kernels.gemm.hopper._family import HopperConfig, HopperF32Config, HopperF32Family, HopperFamily
