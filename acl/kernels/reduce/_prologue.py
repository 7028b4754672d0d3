"""A group as the first part of a product's kernel, where it makes the left matrix row by row."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from acl.core import same
from acl.graph import (
    Attention,
    Chain,
    Group,
    Memory,
    Node,
    Reshape,
    Routine,
    Scatter,
    Viewed,
    join,
    memory_of,
)
from acl.kernels.fused import GroupProblem, Tensors
from acl.kernels.reduce._layout import rows_of


@dataclass(frozen=True)
class Prologue:
    problem: GroupProblem
    matrix: tuple[Node, Chain]  # the one of its stores that the product reads


def prologue_of(first: Group, then: Group, tensors: Tensors, m: int, k: int) -> Prologue | None:
    """`first` as the prologue of `then`, if the two need nothing of each other but an m by k left matrix."""
    if (
        first.product
        or first.has_window
        or isinstance(first.root, Attention | Routine | Scatter)
        or not first.root.shape
    ):
        return None
    assert then.product is not None
    homes, (left, right) = tensors.homes, then.product.inputs
    made, results = ({homes[node].buffer for node in each.stored} for each in (first, then))
    others = (each for node in then.members if node is not then.product for each in node.inputs)
    needed = {name for each in (right, *others) for name in _buffers(each, then, homes)}
    sources = {
        name for node in first.members for each in node.inputs for name in _buffers(each, first, homes)
    }
    # Work-groups do not wait for each other, so none may touch what another writes.
    if made & (needed | sources | results) or results & sources or not made & {*_buffers(left, then, homes)}:
        return None
    rows, wanted = (problem := GroupProblem(first, tensors)).derived(rows_of), memory_of(left, homes)
    shape = (*rows.outer, rows.length)
    if wanted is None or not same((rows.length, rows.run, math.prod(shape), left.size), (k, k, m * k, m * k)):
        return None
    wanted = wanted.viewed(join((Reshape(left.shape, shape),), ()))
    for node, views in rows.long_stores if wanted else ():
        if homes[node].viewed(views) == wanted:
            return Prologue(problem, (node, views))
    return None


def _buffers(node: Node, group: Group, homes: Mapping[Node, Memory]) -> Iterator[str]:
    """Those that the group may read for this input of one of its nodes."""
    while node not in group.members:
        if node in homes:
            yield homes[node].buffer
        if not isinstance(node, Viewed):
            return
        node = node.inputs[0]
