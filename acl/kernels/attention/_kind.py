"""Attention, as a kind."""

from acl.core import present
from acl.kernels._family import Kind, by_name
from acl.kernels.attention._problem import AttentionProblem
from acl.kernels.attention.cpu import CpuAttention
from acl.kernels.attention.cpu_few import CpuFewAttention
from acl.kernels.attention.hopper import HopperAttention
from acl.kernels.attention.mma import MmaAttention
from acl.kernels.attention.mma_split import MmaSplitAttention
from acl.kernels.attention.plain import PlainAttention
from acl.kernels.attention.split import SplitAttention


def _features(problem: AttentionProblem) -> dict[str, int]:
    return problem.typical._asdict() | {
        "size": present(problem.size),
        "sharing": present(problem.sharing),
        "causal": problem.causal,
        "masked": bool(problem.masks),
    }


ATTENTION = Kind(
    "attention",
    by_name(
        PlainAttention(),
        CpuAttention(),
        CpuFewAttention(),
        SplitAttention(),
        MmaAttention(),
        MmaSplitAttention(),
        HopperAttention(),
    ),
    _features,
)
