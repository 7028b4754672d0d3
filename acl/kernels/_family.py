"""Kinds of kernel, what a family of one provides, and the checks that families share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

from acl.core import DataType, DeviceInfo, Launch, Recipe
from acl.kernels._config import KernelConfig

# A line of a kernel's own function that every work item passes. In a chain, the kernel waits only there.
EARLIER_RESULTS = "// From here on, it needs the results of earlier kernels."


class Problem(Protocol):
    @property
    def dtype(self) -> DataType:
        """The type under which trees are looked up."""


P = TypeVar("P", bound=Problem)
C = TypeVar("C", bound=KernelConfig)


@dataclass(frozen=True)
class Recipes:
    """`run` does the work. It may read `packed_bytes` that `prepare` made once from a constant."""

    run: Recipe
    prepare: Recipe = Recipe()  # noqa: RUF009 (frozen)
    packed_bytes: int = 0


class Family(ABC, Generic[P, C]):
    """A design of kernel, with the parameters in `config_type`."""

    config_type: type[C]
    suits: ClassVar[Literal["cpu", "gpu", "any"]] = "gpu"  # where it is worth timing; it may run elsewhere
    trial: ClassVar[str | None] = None  # a GEMM family with the same undocumented instructions, to try first
    # It takes few problems, and serves where its estimate is less than that of the built-in trees' choice.
    is_specialist: ClassVar[bool] = False
    takes_codes: ClassVar[bool] = False  # its problems may have the type int8 or uint8

    @abstractmethod
    def objections(self, config: C, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        """Reasons why the config cannot run. Callers stop at the first, so each may rely on those before."""

    def declines(self, problem: P, config: C, device: DeviceInfo) -> Iterator[str]:
        """Reasons why a config that can run does not take this problem."""
        return iter(())

    @abstractmethod
    def search_space(self, device: DeviceInfo) -> Iterator[C]:
        """Configs worth timing. The registry drops those that meet an objection."""

    def default(self, problem: P, device: DeviceInfo) -> C:
        """The config to use where no tree has an answer."""
        return self.config_type()

    @abstractmethod
    def cost(self, problem: P, config: C, device: DeviceInfo) -> float:
        """An estimate in seconds; see `Rates`."""

    @abstractmethod
    def generate(self, problem: P, config: C, device: DeviceInfo) -> Recipes: ...

    def rival(self, problem: P, usual: KernelConfig, device: DeviceInfo) -> C | None:
        """A config to replace the built-in trees' choice, for a reason that trees cannot ask about."""
        return None

    def is_default_on(self, device: DeviceInfo) -> bool:
        """Whether built-in heuristics may choose it. If not, it still runs where it is asked for."""
        return True

    def is_tunable(self, problem: P) -> bool:
        """A specialist would not take what the tuner makes of the problem, so could only be displaced."""
        return not self.is_specialist

    def fitted(self, config: C, device: DeviceInfo) -> C:
        """What stands in for a config that was tuned on a larger device of the same kind."""
        return config

    def notes(self, config: C, launches: Sequence[Launch]) -> tuple[str, ...]:
        """Ways in which what it has generated differs from what the config says."""
        return ()

    def is_for(self, device: DeviceInfo) -> bool:
        return self.suits in ("any", "cpu" if device.is_cpu else "gpu")


@dataclass(frozen=True)
class Kind(Generic[P]):
    """Problems that one set of families serves. The first takes every problem on every device.

    `features` gives the numbers that trees ask about.
    """

    name: str
    families: Mapping[str, Family[P, Any]]
    features: Callable[[P], dict[str, Any]]


def by_name(*families: Family[P, Any]) -> dict[str, Family[P, Any]]:
    return {family.config_type.family: family for family in families}


def one_of(config: KernelConfig, **allowed: Collection[int]) -> Iterator[str]:
    for name, values in allowed.items():
        if (value := getattr(config, name)) not in values:
            if isinstance(values, range):
                expected = f"{values[0]} to {values[-1]}" + f" in steps of {values.step}" * (values.step > 1)
            else:
                expected = "one of " + ", ".join(map(str, values))
            yield f"{name} is {value}, but must be {expected}"


def multiple_of(config: KernelConfig, **steps: str) -> Iterator[str]:
    for name, step in steps.items():
        if getattr(config, name) % getattr(config, step):
            yield f"{name} must be a multiple of {step}"


def fits(device: DeviceInfo, work_group_size: int, local_memory: int) -> Iterator[str]:
    if work_group_size > device.max_work_group_size:
        yield f"it needs work-groups of {work_group_size}, and the device allows {device.max_work_group_size}"
    if local_memory > device.local_memory:
        yield f"it needs {local_memory} bytes of local memory, and the device has {device.local_memory}"
