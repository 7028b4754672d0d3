"""Arm Compute Library's three kinds of kernel, and the register tile that they are made of."""

from acl.kernels.gemm.upstream._blocks import Blocks, multiply_blocks
from acl.kernels.gemm.upstream._family import (
    NativeConfig,
    NativeFamily,
    ReshapedConfig,
    ReshapedFamily,
    ReshapedOnlyRhsConfig,
    ReshapedOnlyRhsFamily,
)
from acl.kernels.gemm.upstream._image import image_notes, image_options
from acl.kernels.gemm.upstream._reshape import BlockLayout
