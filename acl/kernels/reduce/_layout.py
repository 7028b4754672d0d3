"""A group with reductions, seen as rows."""

import math
from dataclasses import dataclass

from acl.graph import FOLD, Chain, Node, Permute, Reshape, Shape, inverse, join
from acl.kernels.fused import GroupProblem, merged, strides_met


@dataclass(frozen=True)
class Rows:
    """The kernel's space is (*outer, length). `views` lead there from the shape that is reduced."""

    outer: Shape
    length: int
    run: int  # neighbours in a row that are sure to be neighbours in that shape
    along_row: bool  # most tensors are dense along the row
    views: Chain
    long_stores: list[tuple[Node, Chain]]  # of the shape that is reduced
    short_stores: list[tuple[Node, Chain]]  # of one value for each row
    passes: int


def rows_of(problem: GroupProblem) -> Rows:
    """Those of a group with no reduction lie along its last axis."""
    group = problem.group
    shape, axes = group.rows or (group.root.shape, (len(group.root.shape) - 1,))
    order = Permute(shape, (*(axis for axis in range(len(shape)) if axis not in axes), *axes))
    outer, length = order.shape[: -len(axes)], math.prod(order.shape[-len(axes) :])
    to_rows = join((order, Reshape(order.shape, (*outer, length))), ())

    long_stores, short_stores = [], []
    for node in group.stored:
        path = group.members[node]
        if FOLD in path:
            long_stores.append((node, join(path[: path.index(FOLD)], to_rows)))
        elif FOLD not in group.row_path:
            long_stores.append((node, join(path, join(inverse(group.row_path), to_rows))))
        else:
            back = (*inverse(group.row_path[1:]), Reshape(group.reductions[0].shape, (*outer, 1)))
            short_stores.append((node, join(path, join(back, ()))))
    sources, stores = [(node.inputs[0], to_rows) for node in group.reductions], long_stores + short_stores
    layouts = list(strides_met(group, problem.tensors, sources + stores, stores))
    joined = merged(outer, [each and each[:-1] for each in layouts])

    def flat(views: Chain, length: int) -> Chain:
        return join(views, join((Reshape((*outer, length), (*joined, length)),), ()))

    lean = sum(map(_lean, filter(None, layouts)))
    last_kept = max((axis for axis in range(max(axes)) if axis not in axes and shape[axis] > 1), default=-1)
    return Rows(
        outer=joined,
        length=length,
        run=math.prod(shape[axis] for axis in axes if axis > last_kept),
        along_row=lean > 0
        if lean
        else max(axis for axis, n in enumerate(shape) if n > 1 or not axis) in axes,
        views=flat(to_rows, length),
        long_stores=[(node, flat(views, length)) for node, views in long_stores],
        short_stores=[(node, flat(views, 1)) for node, views in short_stores],
        passes=len(group.reductions) + bool(long_stores),
    )


def _lean(strides: tuple[int, ...]) -> int:
    """1 if a tensor is dense along the row, -1 if across rows, and 0 if neither or it is broadcast."""
    *outer, along = strides
    across = next(filter(None, reversed(outer)), 0)
    return (along == 1) - (across == 1) if along and across else 0
