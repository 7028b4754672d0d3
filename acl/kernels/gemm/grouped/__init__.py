"""Convolutions in small groups, on any GPU."""

from acl.kernels.gemm.grouped._family import GroupedConfig, GroupedFamily
