"""What a kernel family provides, and the checks that families share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import ClassVar, Generic, Literal, TypeVar

from acl.core import DataType, DeviceInfo
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._config import GemmConfig

C = TypeVar("C", bound=GemmConfig)

# For `GemmBuilder.split`. Tensor cores add 16 of k at once, and their 16-bit results hide twice the error.
TENSOR_CORE_SPREAD = 32


class Family(ABC, Generic[C]):
    """A kind of GEMM kernel. One that takes a type and a device takes every shape and layout on them."""

    config_type: type[C]
    packs_right: ClassVar[bool] = False  # has a layout of its own for a constant right matrix
    suits: ClassVar[Literal["cpu", "gpu"]] = "gpu"  # where it is worth timing; it may well run on the other
    needs_trial: ClassVar[bool] = False  # leans on undocumented behaviour, so is tried before its first use

    @abstractmethod
    def objections(self, config: C, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        """Reasons why the config cannot run. Callers stop at the first, so each may rely on those before."""

    @abstractmethod
    def search_space(self, device: DeviceInfo) -> Iterator[C]:
        """Configs worth timing. The registry drops those that meet an objection."""

    @abstractmethod
    def build(self, builder: GemmBuilder, config: C) -> None:
        """Add the launches that compute `builder.problem`, which has no extent of 0."""

    @abstractmethod
    def tile(self, config: C, device: DeviceInfo) -> tuple[int, int]:
        """The rows and columns that are computed together, and paid for even where the result is smaller."""

    def is_default_on(self, device: DeviceInfo) -> bool:
        """Whether built-in heuristics may choose it. If not, it still runs where it is asked for."""
        return True

    def fitted(self, config: C, device: DeviceInfo) -> C:
        """What stands in for a config that was tuned on a larger device of the same kind."""
        return config

    def notes(self, config: C) -> tuple[str, ...]:
        """Ways in which the kernel differs from what the config says."""
        return ()


def one_of(config: GemmConfig, **allowed: Collection[int]) -> Iterator[str]:
    for name, values in allowed.items():
        if (value := getattr(config, name)) not in values:
            if isinstance(values, range):
                expected = f"{values[0]} to {values[-1]}" + f" in steps of {values.step}" * (values.step > 1)
            else:
                expected = "one of " + ", ".join(map(str, values))
            yield f"{name} is {value}, but must be {expected}"


def multiple_of(config: GemmConfig, **steps: str) -> Iterator[str]:
    for name, step in steps.items():
        if getattr(config, name) % getattr(config, step):
            yield f"{name} must be a multiple of {step}"


def fits(device: DeviceInfo, work_group_size: int, local_memory: int) -> Iterator[str]:
    if work_group_size > device.max_work_group_size:
        yield f"it needs work-groups of {work_group_size}, and the device allows {device.max_work_group_size}"
    if local_memory > device.local_memory:
        yield f"it needs {local_memory} bytes of local memory, and the device has {device.local_memory}"
