"""A group that is one attention, as a problem."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from acl.codegen import Operand
from acl.core import FULL_ALIGNMENT, DataType, Fault, bounds, present, same, typical
from acl.graph import BAD_KEY_LENGTH, Attention, Rule, memory_of
from acl.kernels.fused import Tensors

_GROWN_KEYS = 4096


class Extents(NamedTuple):
    heads: int  # of queries, in all the batch
    queries: int
    keys: int


@dataclass(frozen=True, kw_only=True)
class AttentionProblem:
    """Operands have a stride for each batch axis, then for their two own. No extent is 0."""

    batch: tuple[int, ...]
    sharing: int  # neighbours along the last batch axis that have one k and v
    queries: int
    keys: int
    size: int
    value_size: int
    scale: float
    causal: bool
    queries_are_last: bool  # `causal` lines the last query up with the last key, not the first with the first
    rule: Rule
    fill: float  # the score of a key that a bool mask hides
    q: Operand
    k: Operand
    v: Operand
    masks: tuple[Operand, ...]
    length: Operand | None  # for each batch item, how many of its keys count
    bad_length: Fault
    may_skip: Operand | None  # one bool; if it is false, the keys that `causal` hides are met all the same
    out: Operand

    @property
    def dtype(self) -> DataType:
        return self.q.dtype

    @property
    def heads(self) -> int:
        return math.prod(self.batch)

    @property
    def typical(self) -> Extents:
        """For choices. Keys grow at each step of decoding, so they count as many if they may become so."""
        heads, queries = typical(self.heads), typical(self.queries)
        return Extents(heads, queries, max(present(self.keys), min(bounds(self.keys)[1], _GROWN_KEYS)))

    @property
    def together(self) -> int:
        """How many neighbouring heads read just the same keys and values."""
        if not self.batch or (self.length is not None and not same(self.length.strides[-2], 0)):
            return 1
        is_broadcast = same((self.k.strides[-3], self.v.strides[-3]), (0, 0))
        return self.batch[-1] if is_broadcast else self.sharing

    @property
    def is_aligned(self) -> bool:
        """Whether every line of q, k and v is dense and starts on 16 bytes."""
        return all(each.line_alignment(-1) == FULL_ALIGNMENT for each in (self.q, self.k, self.v))

    @property
    def seen(self) -> float:
        """About what share of the scores `causal` leaves."""
        _, queries, keys = self.typical
        if not self.causal:
            return 1
        hidden = min(queries, keys) / keys / 2
        return 1 - hidden if self.queries_are_last or queries > keys else hidden

    @property
    def multiplications(self) -> float:
        return math.prod(self.typical) * self.seen * present(self.size + self.value_size)

    @property
    def traffic(self) -> float:
        """The bytes that must pass to or from memory."""
        heads, queries, keys = self.typical
        lines = heads * (queries + keys / present(self.together))
        return lines * present(self.size + self.value_size) * self.dtype.itemsize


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
