"""Finding drivers and their devices, and ranking them."""

import re
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TypeAlias

import pyopencl as cl

from acl.core import ArgumentTypeError, DeviceInfo, InvalidArgumentError
from acl.runtime import _process
from acl.runtime.drivers import quirks_of, starting

HOW_TO_GET_A_DRIVER = (
    "Install your GPU vendor's OpenCL driver, or PoCL for the CPU: 'sudo apt-get install pocl-opencl-icd' "
    "on Debian and Ubuntu, or 'conda install -c conda-forge pocl-cpu ld_impl_linux-64' and then, so that "
    "it is found, 'export OCL_ICD_VENDORS=$CONDA_PREFIX/etc/OpenCL/vendors' in the activated environment"
)

_lock = threading.Lock()


@dataclass(frozen=True)
class Device:
    """An OpenCL device. `index` is its place in `acl.devices()`."""

    index: int
    info: DeviceInfo
    cl_dev: cl.Device = field(repr=False)


DeviceLike: TypeAlias = Device | cl.Device | int | str


def describe(device: cl.Device) -> DeviceInfo:
    extensions, quirks = frozenset(device.extensions.split()), quirks_of(device.platform.name)
    is_cpu = bool(device.type & cl.device_type.CPU)
    has_images = bool(device.image_support) and quirks.gains_by_images and not is_cpu
    return DeviceInfo(
        name=device.name.strip(),
        vendor=device.vendor.strip(),
        platform=device.platform.name.strip(),
        version=device.version.strip(),
        driver=f"{device.driver_version.strip()} ({device.platform.version.strip()})",
        is_cpu=is_cpu,
        compute_units=device.max_compute_units,
        max_work_group_size=min(device.max_work_group_size, device.max_work_item_sizes[0]),
        local_memory=device.local_mem_size,
        global_memory=device.global_mem_size,
        max_allocation=device.max_mem_alloc_size,
        vector_width=device.native_vector_width_float,
        sm_version=quirks.sm_version(device),
        vnni_width=quirks.vnni_width(device),
        extensions=extensions,
        max_parameter_size=device.max_parameter_size,
        address_bits=device.address_bits,
        has_int64="EMBEDDED" not in device.profile or "cles_khr_int64" in extensions,
        rounds_division=bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
        has_fast_fma=quirks.has_fast_fma(device),
        has_fast_subnormals=quirks.has_fast_subnormals(device),
        mixes_lanes=quirks.mixes_lanes(device),
        image_pixels=device.image_max_buffer_size if has_images else 0,
        image_rows=device.image2d_max_height * (has_images and "cl_khr_image2d_from_buffer" in extensions),
        sub_group_language=_sub_group_language(device, extensions),
    )


def _sub_group_language(device: cl.Device, extensions: frozenset[str]) -> str:
    if "cl_intel_subgroups" in extensions:
        return "CL1.2"
    if device.version.startswith("OpenCL 3"):  # where they need no extension
        return "CL3.0" if device.max_num_sub_groups else ""
    return "CL2.0" if device.version.startswith("OpenCL 2") and "cl_khr_subgroups" in extensions else ""


def devices() -> list[Device]:
    """Every device that the installed drivers list, whether it works or not."""
    return list(_each_device())


def candidates(choice: DeviceLike | None) -> Iterator[cl.Device]:
    """The devices that fit a choice, best first. Nothing is yielded only if there is no device at all."""
    if isinstance(choice, Device | cl.Device):
        _process.drivers_loaded = True
        yield choice.cl_dev if isinstance(choice, Device) else choice
        return
    if isinstance(choice, bool) or not isinstance(choice, int | str | None):
        raise ArgumentTypeError(f"device must be an index, part of a name or a device, not {choice!r}")
    wanted = "" if choice is None else str(choice).strip().lower()

    # A CPU's driver may be slow to start, so a discrete GPU is offered as soon as it is seen.
    rest, found = [], False
    for device in _each_device():
        if _fits(device, wanted):
            found = True
            if _rank(device) == 0:
                yield device.cl_dev
            else:
                rest.append(device)
    yield from (device.cl_dev for device in sorted(rest, key=_rank))
    if not found and (known := devices()):
        names = "; ".join(f"{device.index}: {device.info.name}" for device in known)
        raise InvalidArgumentError(f"no device matches {choice!r}; the devices are {names}")


def obstacle(info: DeviceInfo) -> str | None:
    """Why even trying a kernel on the device is unsafe, if it is."""
    if not info.has_int64:
        return "it has no 64-bit integers (cles_khr_int64), in which acl's kernels work out addresses"
    if sys.maxsize < 1 << 32:
        return "this Python has 32-bit addresses, and acl needs a 64-bit one"
    return quirks_of(info.platform).obstacle(info)


def _fits(device: Device, wanted: str) -> bool:
    if re.fullmatch(r"-?\d+", wanted):
        return str(device.index) == wanted
    if wanted in ("cpu", "gpu"):
        return device.info.is_cpu == (wanted == "cpu")
    return any(wanted in text.lower() for text in (device.info.name, device.info.platform))


def _rank(device: Device) -> int:
    if quirks_of(device.info.platform).is_emulated(device.cl_dev):
        return 3
    if device.info.is_cpu:
        return 2
    try:
        return int(bool(device.cl_dev.host_unified_memory))
    except cl.Error:  # the query is deprecated since OpenCL 2.0
        return 1


def _each_device() -> Iterator[Device]:
    _process.refuse_after_fork()
    with _lock:
        platforms = _platforms()
    index = 0
    for platform in platforms:
        with _lock:
            listed = _devices_of(platform)
        for device, info in listed:
            yield Device(index, info, device)
            index += 1


@cache
@starting()
def _platforms() -> list[cl.Platform]:
    _process.drivers_loaded = True
    try:
        listed = list(dict.fromkeys(cl.get_platforms()))  # a driver may be registered twice
    except cl.Error:
        return []
    return sorted(listed, key=lambda platform: quirks_of(platform.name).starts_slowly)


@cache
@starting()
def _devices_of(platform: cl.Platform) -> list[tuple[cl.Device, DeviceInfo]]:
    try:
        return [(device, describe(device)) for device in platform.get_devices()]
    except cl.Error:
        return []
