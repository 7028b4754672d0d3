"""Matrix products and convolutions, as a kind."""

from typing import Any

from acl.kernels._family import Kind, by_name
from acl.kernels.gemm._problem import GemmProblem, is_transposed, pitch_alignment
from acl.kernels.gemm.cpu import CpuFamily
from acl.kernels.gemm.cpu_integer import CpuIntegerFamily
from acl.kernels.gemm.cpu_skinny import CpuSkinnyFamily
from acl.kernels.gemm.gemv import GemvFamily
from acl.kernels.gemm.grouped import GroupedFamily
from acl.kernels.gemm.hopper import HopperF32Family, HopperFamily
from acl.kernels.gemm.mma import MmaFamily
from acl.kernels.gemm.panel import PanelFamily
from acl.kernels.gemm.skinny import SkinnyFamily
from acl.kernels.gemm.sub_group import SubGroupFamily
from acl.kernels.gemm.tiled import TiledFamily
from acl.kernels.gemm.upstream import NativeFamily, ReshapedFamily, ReshapedOnlyRhsFamily
from acl.kernels.gemm.winograd import WinogradFamily


def _features(problem: GemmProblem) -> dict[str, Any]:
    problem = problem.typical
    return {
        "m": problem.m,
        "n": problem.n,
        "k": problem.k,
        "b": problem.batches,
        "trans_a": problem.left_transposed,
        "trans_b": is_transposed(problem.b),
        "align": min(problem.left_alignment, pitch_alignment(problem.b)),
        "const_rhs": problem.constant_rhs,
        "conv": problem.window is not None,
    }


GEMM = Kind(
    "gemm",
    by_name(
        NativeFamily(),
        ReshapedFamily(),
        ReshapedOnlyRhsFamily(),
        CpuFamily(),
        CpuSkinnyFamily(),
        CpuIntegerFamily(),
        WinogradFamily(),
        TiledFamily(),
        SkinnyFamily(),
        GemvFamily(),
        SubGroupFamily(),
        GroupedFamily(),
        MmaFamily(),
        PanelFamily(),
        HopperFamily(),
        HopperF32Family(),
    ),
    _features,
)
