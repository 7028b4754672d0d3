"""Rough rates of a device, from which families estimate their times. Only ratios of estimates matter."""

from dataclasses import dataclass

from acl.core import DataType, DeviceInfo, has_tensor_cores


@dataclass(frozen=True)
class Rates:
    launch: float  # seconds that one more kernel costs
    bandwidth: float  # bytes a second, of memory
    operations: float  # simple ones a second, over all lanes
    items: int  # the work items that keep the device busy
    tensor_cores: float = 1  # how much faster products of 16-bit floats are

    @classmethod
    def of(cls, device: DeviceInfo) -> "Rates":
        units = device.compute_units
        if device.is_cpu:
            lanes = max(4, device.vector_width)
            return cls(1.5e-5, 1e10 * min(units, 6), 5e9 * lanes * units, units)
        if device.sm_version:
            return cls(5e-6, 2e10 * units, 2e11 * units, 1024 * units, 12 if has_tensor_cores(device) else 1)
        return cls(2e-5, 4e9 * units, 5e10 * units, 512 * units)

    def seconds(self, traffic: float, operations: float, items: float | None = None) -> float:
        """For one kernel that moves so many bytes. With too few `items`, part of the device is idle."""
        busy = 1.0 if items is None else min(1.0, max(items, 1) / self.items)
        return self.launch + max(traffic / self.bandwidth, operations / self.operations) / busy

    def product_operations(self, multiplications: float, dtype: DataType) -> float:
        return multiplications / (self.tensor_cores if dtype.itemsize <= 2 else 1)
