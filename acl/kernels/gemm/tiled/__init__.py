"""The portable local-memory kernel for GPUs."""

from acl.kernels.gemm.tiled._family import TiledConfig, TiledFamily
