"""Arm Compute Library's three kinds of kernel: native, reshaped and reshaped-only-rhs."""

from acl.kernels.gemm.upstream._family import (
    NativeConfig,
    NativeFamily,
    ReshapedConfig,
    ReshapedFamily,
    ReshapedOnlyRhsConfig,
    ReshapedOnlyRhsFamily,
)
