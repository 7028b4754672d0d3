"""Elementwise work and copies, as kinds."""

import math

from acl.core import present
from acl.kernels._family import Kind, by_name
from acl.kernels.elementwise._group import MapFamily
from acl.kernels.fused import GroupProblem


def _features(problem: GroupProblem) -> dict[str, int]:
    *lines, columns = map(present, problem.group.root.shape or (1,))
    return {"rows": math.prod(lines), "columns": columns, "transposed": 0}


COPY = Kind("copy", by_name(MapFamily()), _features)
ELEMENTWISE = Kind("elementwise", by_name(MapFamily()), _features)
