"""Kernels that treat each element alone."""

from acl.kernels.elementwise._group import CPU_SHORT, is_short, map_launch, merged, strides_met, widest_item
from acl.kernels.elementwise._map import copy, cpu_vector_width, for_each_element
