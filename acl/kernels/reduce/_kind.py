"""Reductions and norms, as a kind."""

import math

from acl.core import present
from acl.kernels._family import Kind, by_name
from acl.kernels.fused import GroupProblem
from acl.kernels.reduce._rows import RowsFamily


def _features(problem: GroupProblem) -> dict[str, int]:
    assert problem.group.rows is not None
    shape, axes = [*map(present, problem.group.rows[0])], problem.group.rows[1]
    length, inner = math.prod(shape[axis] for axis in axes), math.prod(shape[max(axes) + 1 :])
    outer = math.prod(shape) // (length * inner)
    return {"outer": outer, "length": length, "inner": inner, "passes": len(problem.group.reductions)}


REDUCE = Kind("reduce", by_name(RowsFamily()), _features)
