"""Depthwise convolutions and pools."""

from acl.kernels.window._family import WindowConfig
from acl.kernels.window._kind import DEPTHWISE, POOL
