"""One row times weights that are dense along k, with the work that makes the row."""

from acl.kernels.gemm.gemv._family import GemvConfig, GemvFamily
