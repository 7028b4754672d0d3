"""Elementwise work and copies, as kinds."""

import math

from acl.core import present
from acl.kernels._family import Kind, by_name
from acl.kernels.elementwise._families import MapFamily, TurnFamily, walk_of
from acl.kernels.fused import GroupProblem


def _features(problem: GroupProblem) -> dict[str, int]:
    walk = problem.derived(walk_of)
    *lines, columns = map(present, walk.shape)
    return {"rows": math.prod(lines), "columns": columns, "transposed": walk.crossing is not None}


COPY = Kind("copy", by_name(MapFamily(), TurnFamily()), _features)
ELEMENTWISE = Kind("elementwise", by_name(MapFamily(), TurnFamily()), _features)
