"""Tensor cores of NVIDIA Hopper, through wgmma and TMA."""

from acl.kernels.gemm.hopper._family import HopperConfig, HopperF32Config, HopperF32Family, HopperFamily
from acl.kernels.gemm.hopper._shared import LOCAL_MEMORY, device_objections, wgmma_operands
from acl.kernels.gemm.hopper._tensor_map import MAP_BYTES, PTX_TARGET, TensorMap, declare_maps, write_maps
