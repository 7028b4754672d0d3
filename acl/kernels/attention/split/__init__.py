"""Attention on any GPU for a few queries, with the keys shared among work-groups."""

from acl.kernels.attention.split._family import SplitAttention, SplitAttentionConfig
