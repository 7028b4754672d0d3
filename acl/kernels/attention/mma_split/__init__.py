"""Attention on NVIDIA's tensor cores for a few queries, with the keys shared among work-groups."""

from acl.kernels.attention.mma_split._family import MmaSplitAttention, MmaSplitAttentionConfig
