"""Kernels that treat each element alone."""

from acl.kernels.elementwise._group import CPU_SHORT, MapFamily, is_short, merged, strides_met
from acl.kernels.elementwise._kind import COPY, ELEMENTWISE
from acl.kernels.elementwise._map import copy, cpu_vector_width, for_each_element
