"""The base of all configs."""

from dataclasses import dataclass, fields
from typing import ClassVar

from acl.core import InvalidArgumentError, integer


@dataclass(frozen=True)
class KernelConfig:
    """A kernel family and its parameters. It prints as a leaf of a heuristics file."""

    family: ClassVar[str]

    def __post_init__(self) -> None:
        for field in fields(self):
            value = integer(f"{self.family}'s {field.name}", getattr(self, field.name))
            if value < 0:
                raise InvalidArgumentError(
                    f"{self.family}'s {field.name} must not be negative, but is {value}"
                )
            object.__setattr__(self, field.name, bool(value) if field.type is bool else value)

    def __str__(self) -> str:
        values = ", ".join(f"{field.name}={int(getattr(self, field.name))}" for field in fields(self))
        return f"{self.family} [{values}]"
