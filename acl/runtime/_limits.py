"""Holds each launch to the limits of the device, and to those that only its built kernel tells."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import pyopencl as cl

from acl.core import DeviceInfo, Launch, UnsupportedConfigError
from acl.runtime._api import DriverKernel
from acl.runtime._engine import Engine

T = TypeVar("T")


class ArgumentLimitError(UnsupportedConfigError):
    """A kernel has more bytes of arguments than the device takes."""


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


def _require_fit(launch: Launch, device: DeviceInfo) -> None:
    if launch.argument_bytes > device.max_parameter_size:
        raise ArgumentLimitError(
            f"{launch.name} has {launch.argument_bytes} bytes of arguments, "
            f"and the device allows {device.max_parameter_size}"
        )
    if launch.work_groups * launch.work_group_size >> device.address_bits:
        raise UnsupportedConfigError(
            f"{launch.name} has more work items than the device's {device.address_bits}-bit addresses count"
        )


def build_program(engine: Engine, launch: Launch) -> cl.Program:
    """The launch's program, if the launch is within the device's limits and the kernel's own."""
    _require_fit(launch, engine.info)
    program = engine.compiler._launch_program(launch, engine.settings.fast_math)
    if launch.work_group_size > 1 and engine.compiler._quirks.reports_work_group_limits:
        limit = DriverKernel(program, launch.name).work_group_limit(engine.compiler.device)
        if launch.work_group_size > limit:
            error = WorkGroupLimitError(
                f"{launch.name} needs work-groups of {launch.work_group_size}, "
                f"and the device allows it {limit}"
            )
            error.limit = limit
            raise error
    return program
