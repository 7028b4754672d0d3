"""OpenCL C as text: the writer, the table of formulas, and templates."""

from acl.codegen._access import INLINE
from acl.codegen._arithmetic import add_lanes, falling_exp2, wide_divide
from acl.codegen._formulas import expression, identity, keep_lanes
from acl.codegen._functions import write_formula
from acl.codegen._kernel import Kernel, KernelArgument
from acl.codegen._kernel_writer import KernelWriter
from acl.codegen._operations import BinaryOp, TernaryOp, UnaryOp
from acl.codegen._prefetch import fetch_line
from acl.codegen._sums import LONGEST_RUN, RunningSum
from acl.codegen._tags import expand
from acl.codegen._template import fill_template, read_template
from acl.codegen._tensors import AddressMode, SamplerFormat, TensorArgument, TensorSampler
from acl.codegen._tiles import Tile
from acl.codegen._values import VECTOR_WIDTHS, Operand, Sampler, Vector, register_type, splat, storage_type
from acl.codegen._variables import grouped
from acl.codegen._writer import TemplateWriter, within
