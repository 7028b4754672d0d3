"""Attention on CPUs, for a few queries."""

from acl.kernels.attention.cpu_few._family import CpuFewAttention, CpuFewAttentionConfig
