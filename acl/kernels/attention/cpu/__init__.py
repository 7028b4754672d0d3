"""Attention on CPUs, by the micro-kernel of a matrix product."""

from acl.kernels.attention.cpu._family import CpuAttention, CpuAttentionConfig
