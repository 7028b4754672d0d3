"""Reductions: the template that walks rows once for each pass."""

from acl.kernels.reduce._geometry import RowsConfig
from acl.kernels.reduce._kind import REDUCE
