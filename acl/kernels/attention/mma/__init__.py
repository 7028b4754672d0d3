"""Attention on NVIDIA's tensor cores, through mma.sync."""

from acl.kernels.attention.mma._family import MmaAttention, MmaAttentionConfig
