"""Rusticl, Mesa's driver for many GPUs, and for llvmpipe, which draws on the CPU."""

import pyopencl as cl

from acl.core import DeviceInfo
from acl.runtime.drivers._plain import Quirks


class Rusticl(Quirks):
    platform = "rusticl"
    has_one_compiler = False

    def has_fast_fma(self, device: cl.Device) -> bool:
        """It is done in software, in about 200 operations, whatever the hardware has."""
        return False

    def is_emulated(self, info: DeviceInfo) -> bool:
        return info.name.startswith("llvmpipe")
