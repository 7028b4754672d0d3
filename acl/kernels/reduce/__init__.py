"""Reductions: the template that walks rows once for each pass."""

from acl.kernels.reduce._geometry import Geometry, RowsConfig
from acl.kernels.reduce._kind import REDUCE
from acl.kernels.reduce._prologue import Prologue, prologue_of
from acl.kernels.reduce._rows import passes_of, row_macros
