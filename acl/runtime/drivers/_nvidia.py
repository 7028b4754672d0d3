"""NVIDIA's driver. Its program binaries are PTX text, which it compiles again as it loads them."""

import os
import re
from pathlib import Path

import pyopencl as cl

from acl.runtime._cache import DiskCache
from acl.runtime.drivers._plain import Quirks, can_write


class Nvidia(Quirks):
    platform = "NVIDIA"
    reports_work_group_limits = False  # it says 256 for every kernel, yet honours reqd_work_group_size
    gains_by_images = False  # buffers go through the same cache

    def start_environment(self) -> dict[str, str]:
        """Loading PTX is quick only with the driver's own cache, which it keeps under HOME."""
        home = os.environ.get("HOME")
        if home and can_write(Path(home, ".nv")):
            return {}
        return {"CUDA_CACHE_PATH": str(DiskCache().root / "nvidia")}

    def sm_version(self, device: cl.Device) -> int:
        if "cl_nv_device_attribute_query" not in device.extensions.split():
            return 0
        return 10 * device.compute_capability_major_nv + device.compute_capability_minor_nv

    def retarget(self, binary: bytes, target: str) -> bytes:
        """No build option selects `target`, so its instructions pass through the compiler as comments."""
        ptx = binary.decode(errors="replace").replace(f"//{target} ", "")
        return re.sub(r"\.target sm_\w+", f".target {target}", ptx, count=1).encode()
