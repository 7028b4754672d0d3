"""Listing and describing devices."""

import acl
from acl import DeviceInfo, InvalidArgumentError

from .._entry import entry
from .._ffi import Pointer, Texts, constant, drivers_may_load, required
from .._handles import contexts
from .._sized import write_sized

_texts = Texts()


@entry
def AclGetDeviceCount(count: Pointer) -> None:
    required("count", count)
    with drivers_may_load():
        count[0] = len(acl.devices())


@entry
def AclGetDeviceInfo(index: int, info: Pointer) -> None:
    with drivers_may_load():
        devices = acl.devices()
    if index >= len(devices):
        raise InvalidArgumentError(f"the index is {index}, and the number of devices is {len(devices)}")
    _describe(info, devices[index].info, devices[index].info.ip_target)


@entry
def AclGetContextDeviceInfo(ctx: int, info: Pointer) -> None:
    context = contexts[ctx]
    _describe(info, context.device, context.ip_target)


def _describe(info: Pointer, device: DeviceInfo, ip_target: str) -> None:
    write_sized(
        "info",
        info,
        name=_texts[device.name],
        vendor=_texts[device.vendor],
        platform=_texts[device.platform],
        driver=_texts[device.driver],
        ip_target=_texts[ip_target],
        flags=constant("AclDeviceIsCpu") if device.is_cpu else 0,
        compute_units=device.compute_units,
        global_memory=device.global_memory,
        max_allocation=device.max_allocation,
    )
