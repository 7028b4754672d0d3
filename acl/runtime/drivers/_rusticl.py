"""Rusticl, Mesa's driver for many GPUs, and for llvmpipe, which draws on the CPU."""

import pyopencl as cl

from acl.runtime.drivers._plain import Quirks


class Rusticl(Quirks):
    platform = "rusticl"
    has_one_compiler = False

    def has_fast_fma(self, device: cl.Device) -> bool:
        """It is done in software, in about 200 operations, whatever the hardware has."""
        return False

    def is_emulated(self, device: cl.Device) -> bool:
        return device.name.startswith("llvmpipe")

    def mixes_lanes(self, device: cl.Device) -> bool:
        """llvmpipe has done so in a loop over quantised weights."""
        return self.is_emulated(device)
