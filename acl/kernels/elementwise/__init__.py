"""Kernels that treat each element alone."""

from acl.kernels.elementwise._families import CPU_SHORT, MapConfig, MapFamily, TurnConfig, is_short
from acl.kernels.elementwise._kind import COPY, ELEMENTWISE
from acl.kernels.elementwise._map import copy, counters, cpu_vector_width, for_each_element
