"""OpenCL C as text: the writer, the table of formulas, and templates."""

from acl.codegen._access import INLINE
from acl.codegen._activation import write_activation
from acl.codegen._arithmetic import add_lanes, falling_exp2, wide_divide
from acl.codegen._formulas import expression, identity, keep_lanes, splat, write_formula
from acl.codegen._prefetch import fetch_line
from acl.codegen._sums import LONGEST_RUN, RunningSum
from acl.codegen._template import expand, read_template
from acl.codegen._values import VECTOR_WIDTHS, Operand, Sampler, Vector, register_type
from acl.codegen._variables import grouped
from acl.codegen._writer import SourceWriter, within
