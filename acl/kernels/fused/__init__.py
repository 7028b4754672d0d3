"""The fused work of a group, as code inside any kind of kernel."""

from acl.kernels.fused._base import Place
from acl.kernels.fused._emitter import Emitter, Tensors
from acl.kernels.fused._problem import GroupProblem
from acl.kernels.fused._strides import merged, strides_met
from acl.kernels.fused._work import TAP_OPERATIONS, operations, taps
