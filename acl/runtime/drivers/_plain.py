"""Quirks: what the runtime asks about a driver, with the answers for one that needs no special care."""

import os
from pathlib import Path

import pyopencl as cl

from acl.core import DeviceInfo

_UNFUSED = "#undef fma\n#define fma(a, b, c) ((a) * (b) + (c))\n"


class Quirks:
    platform = ""  # part of the name of the driver's platform
    starts_slowly = False  # so its devices are listed last
    reports_work_group_limits = True  # a built kernel's limit can be believed
    compiles_at_first_launch = False  # unless the binary came from a process with `builder_environment`
    has_one_compiler = True  # so what is right on one of its devices is right on the others
    gains_by_images = True  # its GPUs may read weights faster through their texture units

    def prepare(self) -> None:
        """Make the changes to the process that must last, before any driver is loaded."""

    def start_environment(self) -> dict[str, str]:
        """Variables that the driver reads as it starts. Those that the user has set are left alone."""
        return {}

    def builder_environment(self) -> dict[str, str]:
        """More of them, for a process that only builds programs."""
        return {}

    def tuner_environment(self) -> dict[str, str]:
        """More of them, for a process that builds and times many kernels."""
        return {}

    def sm_version(self, device: cl.Device) -> int:
        return 0

    def vnni_width(self, device: cl.Device) -> int:
        return 0

    def has_fast_fma(self, device: cl.Device) -> bool:
        """`fma()` must round once, so a GPU that has no such instruction does it in software."""
        return bool(device.type & cl.device_type.CPU or device.single_fp_config & cl.device_fp_config.FMA)

    def is_emulated(self, device: cl.Device) -> bool:
        """Whether the device is software that plays a GPU, and so slower than a driver for the CPU."""
        return False

    def has_fast_subnormals(self, device: cl.Device) -> bool:
        return False

    def mixes_lanes(self, device: cl.Device) -> bool:
        return False

    def obstacle(self, info: DeviceInfo) -> str | None:
        """Why even trying a kernel on the device is unsafe, if it is."""
        return None

    def adapted(self, source: str, info: DeviceInfo) -> str:
        """One of our own kernels, as this device runs it best. None relies on `fma` rounding once."""
        return source if info.has_fast_fma else _UNFUSED + source

    def divides_exactly(self, info: DeviceInfo) -> bool:
        """Whether division and square roots round correctly, although no option asks for that."""
        return False

    def shortcut(self, source: str, options: str, info: DeviceInfo) -> tuple[str, str] | None:
        """A source and options that give the same program sooner, if they build at all."""
        return None

    def retarget(self, binary: bytes, target: str) -> bytes:
        """The binary, for a launch's `ptx_target`."""
        return binary


def can_write(folder: Path) -> bool:
    existing = next((each for each in (folder, *folder.parents) if os.path.exists(each)), folder)
    return os.path.isdir(existing) and os.access(existing, os.W_OK | os.X_OK)
