"""What the families of attention have in common."""

import math
from collections.abc import Iterator
from typing import TypeVar

from acl.core import DataType, DeviceInfo
from acl.kernels._config import KernelConfig
from acl.kernels._family import Family
from acl.kernels._rates import Rates
from acl.kernels.attention._problem import AttentionProblem

C = TypeVar("C", bound=KernelConfig)

# Smaller heads would be mostly padding, which is not worth rounding the weights to 16 bits for.
_LEAST_SIZE = 16
_CLOCK = 1.7e9


def seconds(device: DeviceInfo, traffic: float, cycles: float) -> float:
    """For a kernel that moves so many bytes, and whose busiest compute unit needs so many cycles.

    The two overlap, but not wholly.
    """
    rates = Rates.of(device)
    return rates.launch + math.hypot(traffic / rates.bandwidth, cycles / _CLOCK)


class TensorCoreFamily(Family[AttentionProblem, C]):
    """For NVIDIA's tensor cores, which take the weights in the type of the values."""

    trial = "mma"
    most_size = 128

    def objections(self, config: C, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        if device.sm_version < 80 or dtype is DataType.FLOAT32:
            yield "it needs 16-bit floats on NVIDIA's sm_80 or later"

    def declines(self, problem: AttentionProblem, config: C, device: DeviceInfo) -> Iterator[str]:
        if not _LEAST_SIZE <= max(problem.size, problem.value_size) <= self.most_size:
            yield f"it takes heads of {_LEAST_SIZE} to {self.most_size}"
        if not problem.is_aligned:
            yield "every line of q, k and v must be dense and start on 16 bytes"
