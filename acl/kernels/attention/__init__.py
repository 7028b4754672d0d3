"""Attention that never stores its scores: one portable kernel, and one for NVIDIA's tensor cores."""

from acl.kernels.attention._launch import (
    AttentionProblem,
    portable_launch,
    suits_tensor_cores,
    tensor_core_launch,
)
