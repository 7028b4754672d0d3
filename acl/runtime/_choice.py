"""Opens the best device that works."""

import os
from functools import cache
from typing import Any

import pyopencl as cl

from acl.core import (
    DeviceError,
    InvalidArgumentError,
    OutOfMemoryError,
    Target,
    UnsupportedTargetError,
    logger,
)
from acl.runtime import _process
from acl.runtime._api import driver
from acl.runtime._devices import HOW_TO_GET_A_DRIVER, DeviceLike, candidates
from acl.runtime._engine import Engine, Settings


def open_engine(choice: DeviceLike | None, settings: Settings) -> Engine:
    _process.refuse_after_fork()
    if choice is None and settings.target is Target.GPU_OCL and (named := os.environ.get("ACL_DEVICE")):
        try:
            return _open_first(named, settings)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"ACL_DEVICE: {error}") from None
    return _open_first(choice, settings)


def _open_first(choice: DeviceLike | None, settings: Settings) -> Engine:
    failures = []
    for device in candidates(choice):
        if settings.target is Target.CPU and not device.type & cl.device_type.CPU:
            failures.append(f"{device.name} is not a CPU. ")
            continue
        try:
            with driver("create a context"):
                part = _limited(device, settings.max_compute_units)
                context = cl.Context([part])
            engine = Engine(context, settings, part)
        except (DeviceError, OutOfMemoryError) as error:
            logger.warning("skipping %s: %s", device.name, error)
            failures.append(f"{device.name} does not work: {error}. ")
        else:
            logger.info("using %s (%s) as %s", engine.info.name, engine.info.platform, engine.ip_target)
            return engine
    found = "".join(failures) or "No driver lists a device. "
    raise UnsupportedTargetError(f"there is no working OpenCL device. {found}{HOW_TO_GET_A_DRIVER}")


@cache  # for good: a driver's threads may still read a sub-device after its last queue has finished
def _limited(device: cl.Device, units: int | None) -> cl.Device:
    """A sub-device of so many compute units, if the driver makes them."""
    if units is None or units >= device.max_compute_units:
        return device
    equally: list[Any] = [cl.device_partition_property.EQUALLY, units]
    try:
        return device.create_sub_devices(equally)[0]
    except cl.Error:
        logger.info("%s has no sub-devices, so max_compute_units is only a hint", device.name)
        return device
