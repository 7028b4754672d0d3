"""Attention on NVIDIA Hopper, through wgmma and TMA."""

from acl.kernels.attention.hopper._family import HopperAttention, HopperAttentionConfig
