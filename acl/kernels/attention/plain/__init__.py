"""Attention on any device, with a query to a work item."""

from acl.kernels.attention.plain._family import PlainAttention, PlainAttentionConfig
