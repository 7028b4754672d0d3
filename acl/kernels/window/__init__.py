"""Depthwise convolutions and pools."""

from acl.kernels.window._kind import DEPTHWISE, POOL
