"""Attention that never stores its scores."""

from acl.kernels.attention._kind import ATTENTION
from acl.kernels.attention._problem import attention_problem
from acl.kernels.attention.cpu import CpuAttentionConfig
from acl.kernels.attention.cpu_few import CpuFewAttentionConfig
from acl.kernels.attention.hopper import HopperAttentionConfig
from acl.kernels.attention.mma import MmaAttentionConfig
from acl.kernels.attention.mma_split import MmaSplitAttentionConfig
from acl.kernels.attention.plain import PlainAttentionConfig
from acl.kernels.attention.split import SplitAttentionConfig
