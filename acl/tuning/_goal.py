"""What kind of file is wanted."""

from collections.abc import Sequence
from dataclasses import dataclass

import mlgo
from acl.core import DeviceInfo, InvalidArgumentError, integer
from acl.kernels import GEMM

UPSTREAM_FAMILIES = ("native", "reshaped", "reshaped-only-rhs")


@dataclass(frozen=True, kw_only=True)
class Goal:
    """By default, a file that is nowhere slower than the built-in choice, and defers to it for other shapes.

    `families` limits the search. `upstream` makes a file for Arm Compute Library, and `standalone` one
    that answers for every shape, as the built-in files must. `target` names the trees. `bf16_from_f16`
    fits a bf16 tree to the f16 times. The choices of `compare` are timed and reported too.
    """

    families: Sequence[str] = ()
    upstream: bool = False
    standalone: bool = False
    max_configs: int = 16
    target: str | None = None
    bf16_from_f16: bool = False
    compare: mlgo.Heuristics | None = None

    def __post_init__(self) -> None:
        if isinstance(self.families, str):
            object.__setattr__(self, "families", (self.families,))
        known = UPSTREAM_FAMILIES if self.upstream else tuple(GEMM.families)
        for family in self.families:
            if family not in known:
                raise InvalidArgumentError(f"cannot search {family!r}; the families are {', '.join(known)}")
        if integer("max_configs", self.max_configs) < 1:
            raise InvalidArgumentError(f"max_configs is {self.max_configs}, but must be at least 1")
        if self.upstream and self.bf16_from_f16:
            raise InvalidArgumentError("upstream's files have no bf16")
        if self.target is not None:
            mlgo.Tree("gemm-type", self.target, "f32", (mlgo.Leaf(0, "native"),))  # checks the name

    def families_on(self, device: DeviceInfo) -> Sequence[str]:
        if self.families or self.upstream:
            return self.families or UPSTREAM_FAMILIES
        return [name for name, family in GEMM.families.items() if (family.suits == "cpu") == device.is_cpu]

    def target_of(self, device: DeviceInfo) -> str:
        if self.upstream and "mali-" not in device.name.lower():
            return self.target or "midgard"  # upstream's name for every device that it does not know
        return self.target or device.ip_target
