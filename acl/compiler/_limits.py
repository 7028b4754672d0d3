"""Holds each launch to the limits of the device, and to those that only its built kernel told."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from acl.core import AclError, DeviceInfo, Launch, UnsupportedConfigError

T = TypeVar("T")


class ArgumentLimitError(Exception):
    """A kernel has more arguments than the device takes. That needs a smaller group, not another config."""


class WorkGroupLimitError(UnsupportedConfigError):
    """A built kernel may have only `limit` items in a work-group, which is less than the device said."""

    limit: int


def fitted(device: DeviceInfo, build: Callable[[DeviceInfo], T]) -> T:
    """What `build` gives for the device, or for one with smaller work-groups if a kernel needs that."""
    while True:
        try:
            return build(device)
        except WorkGroupLimitError as error:
            if not 0 < error.limit < device.max_work_group_size:
                raise
            device = replace(device, max_work_group_size=error.limit)


def require_fit(launch: Launch, device: DeviceInfo, unbuildable: Mapping[object, AclError]) -> None:
    if (error := unbuildable.get(launch.program)) is not None:
        raise copy.copy(error)
    if launch.argument_bytes > device.max_parameter_size:
        raise ArgumentLimitError(
            f"{launch.name} has {launch.argument_bytes} bytes of arguments, "
            f"and the device allows {device.max_parameter_size}"
        )
    if launch.work_groups * launch.work_group_size >= 1 << device.address_bits:
        raise UnsupportedConfigError(
            f"{launch.name} has more work items than the device's {device.address_bits}-bit addresses count"
        )
