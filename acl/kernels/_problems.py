"""Which kind of problem a group is."""

from typing import Any

from acl.core import DeviceInfo
from acl.graph import Attention, Elementwise, Group, Resample, Slide
from acl.kernels._family import Kind
from acl.kernels.attention import ATTENTION, attention_problem
from acl.kernels.elementwise import COPY, ELEMENTWISE
from acl.kernels.fused import GroupProblem, Tensors
from acl.kernels.gemm import GEMM, QUANTIZED, product_problem
from acl.kernels.reduce import REDUCE
from acl.kernels.window import DEPTHWISE, POOL


def problem_of(group: Group, tensors: Tensors, device: DeviceInfo) -> tuple[Kind[Any], Any]:
    if group.product is not None:
        problem = product_problem(group, tensors, device)
        return GEMM if problem.weights is None else QUANTIZED, problem
    if isinstance(group.root, Attention):
        return ATTENTION, attention_problem(group.root, tensors)
    return _kind_of(group), GroupProblem(group, tensors)


def _kind_of(group: Group) -> Kind[GroupProblem]:
    if group.rows:
        return REDUCE
    if slides := {each.kind for each in group.members if isinstance(each, Slide)}:
        return DEPTHWISE if "weighted" in slides else POOL
    computes = (
        isinstance(each, Resample) or (isinstance(each, Elementwise) and each.formula not in ("copy", "cast"))
        for each in group.members
    )
    return ELEMENTWISE if any(computes) else COPY
