"""Attention that never stores its scores: one portable kernel, and one for NVIDIA's tensor cores."""

from acl.kernels.attention._group import attention_problem
from acl.kernels.attention._kind import ATTENTION, MmaAttentionConfig, PlainAttentionConfig
