"""What every kernel on Hopper's pipeline needs."""

from collections.abc import Iterator

from acl.core import DeviceInfo, nvidia_driver_version

# The driver reports 48 KB, but an array declared in a kernel may have this much.
LOCAL_MEMORY = 226 * 1024
_OLDEST_DRIVER = 545  # the first with PTX ISA 8.3, which added tensormap.replace and its fence


def device_objections(device: DeviceInfo) -> Iterator[str]:
    if device.sm_version != 90:
        yield "it needs an NVIDIA GPU of sm90"
    if 0 < (driver := nvidia_driver_version(device)) < _OLDEST_DRIVER:
        yield f"it needs NVIDIA's driver {_OLDEST_DRIVER} or later, and this is {driver}; update the driver"


def wgmma_operands(name: str, sums: int, matrices: str = "{}, {}", register: str = "f") -> dict[str, str]:
    """Tags for an asm statement over `sums` registers, then the operands of `matrices`, then one more."""
    lines = [range(first, first + 8) for first in range(0, sums, 8)]
    operands, after = [", ".join(f"%{i}" for i in line) for line in lines], sums + matrices.count("{}")
    return {
        f"{name}_operands": '"' + ', "\n"'.join(operands) + '"',
        f"{name}_constraints": ",\n  ".join(
            ", ".join(f'"+{register}"(sums[{i}])' for i in line) for line in lines
        ),
        f"{name}_matrices": matrices.format(*(f"%{i}" for i in range(sums, after))),
        f"{name}_accumulate": f"%{after}",
    }
