"""Operator definitions: checks, shape rules and the choice of kernel."""

from acl.operators._activation import Activation, KindLike, check_activation
from acl.operators._gemm import Gemm, gemm
from acl.operators._kernel_operator import KernelOperator
from acl.operators._operator import KernelInfo, Operator, descriptor_argument, filled, new_body, open_context
