"""Operator definitions: checks, shape rules and the choice of kernel."""

from acl.operators._activation import Activation, KindLike, check_activation
from acl.operators._gemm import Gemm, gemm
from acl.operators._kernel_operator import KernelOperator
from acl.operators._operator import KernelInfo, Operator, descriptor_argument, filled, new_body, open_context
from acl.operators._selection import (
    BUILT_IN,
    ConfigSource,
    built_in_configs,
    built_in_files,
    choose,
    features,
    file_configs,
)
from acl.operators._trial import Trials
from acl.operators._tuned import tuned_files
