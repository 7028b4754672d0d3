"""The portable GPU kernel for up to 16 rows."""

from acl.kernels.gemm.skinny._family import SkinnyConfig, SkinnyFamily
