"""AMD's driver, ROCm. It names a device by its instruction set."""

import re

import pyopencl as cl

from acl.runtime.drivers._plain import Quirks

_WITH_DOT4 = re.compile(r"gfx(906|908|90a|101[12]|103\d)\b")


class Amd(Quirks):
    platform = "AMD Accelerated"

    def vnni_width(self, device: cl.Device) -> int:
        """No extension offers v_dot4, but the compiler has a built-in for it."""
        return int(bool(_WITH_DOT4.match(device.name)))
