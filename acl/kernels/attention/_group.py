"""A group that is one attention, as a problem."""

from acl.core import Fault
from acl.graph import BAD_KEY_LENGTH, Attention, memory_of
from acl.kernels.attention._launch import (
    AttentionProblem,
)
from acl.kernels.fused import Tensors


def attention_problem(node: Attention, tensors: Tensors) -> AttentionProblem:
    memories = [memory_of(each, tensors.homes) for each in node.inputs]
    q, k, v, *masks = (tensors.operand(memory) for memory in memories if memory is not None)
    may_skip = masks.pop() if node.is_checked else None
    length = masks.pop() if node.has_length else None
    keys, size = node.inputs[1].shape[-2:]
    return AttentionProblem(
        batch=node.shape[:-2],
        sharing=node.shape[-3] // node.inputs[1].shape[-3] if len(node.shape) > 2 else 1,
        queries=node.shape[-2],
        keys=keys,
        size=size,
        value_size=node.shape[-1],
        scale=node.scale,
        causal=node.causal,
        queries_are_last=node.queries_are_last,
        rule=node.rule,
        fill=node.fill,
        q=q,
        k=k,
        v=v,
        masks=tuple(masks),
        length=length,
        bad_length=Fault("range", f"{node.label}: {BAD_KEY_LENGTH}"),
        may_skip=may_skip,
        out=tensors.operand(tensors.homes[node], written=True),
    )
