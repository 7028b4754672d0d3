"""What kind of file is wanted."""

from collections.abc import Sequence
from dataclasses import dataclass

import mlgo
from acl.core import DeviceInfo, InvalidArgumentError, integer
from acl.kernels import FAMILIES, KINDS

UPSTREAM_FAMILIES = ("native", "reshaped", "reshaped-only-rhs")


@dataclass(frozen=True, kw_only=True)
class Goal:
    """By default, a file that is nowhere slower than the built-in choice, and defers to it for other shapes.

    `families` limits the search. `upstream` makes a file for Arm Compute Library, and `standalone` one
    that does not lean on the built-in trees, as those must not. `target` names the trees. `bf16_from_f16`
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
        known = UPSTREAM_FAMILIES if self.upstream else tuple(FAMILIES)
        for family in self.families:
            if family not in known:
                raise InvalidArgumentError(f"cannot search {family!r}; the families are {', '.join(known)}")
        if integer("max_configs", self.max_configs) < 1:
            raise InvalidArgumentError(f"max_configs is {self.max_configs}, but must be at least 1")
        if self.upstream and self.bf16_from_f16:
            raise InvalidArgumentError("upstream's files have no bf16")
        if self.target is not None:
            mlgo.Tree("gemm-type", self.target, "f32", (mlgo.Leaf(0, "native"),))  # checks the name

    def covers(self, kind: str) -> bool:
        """Whether any family of the kind may be searched."""
        return not self._named or any(name in KINDS[kind].families for name in self._named)

    def families_on(self, device: DeviceInfo, kind: str = "gemm") -> Sequence[str]:
        families = KINDS[kind].families
        if self._named:
            return [name for name in self._named if name in families]
        families = {name: family for name, family in families.items() if not family.is_specialist}
        if kind == "gemm":  # where those that run anywhere never beat a CPU's own, and have many configs
            return [name for name, family in families.items() if (family.suits == "cpu") == device.is_cpu]
        return [name for at, (name, family) in enumerate(families.items()) if not at or family.is_for(device)]

    @property
    def _named(self) -> Sequence[str]:
        return self.families or UPSTREAM_FAMILIES * self.upstream

    def target_of(self, device: DeviceInfo) -> str:
        if self.upstream and "mali-" not in device.name.lower():
            return self.target or "midgard"  # upstream's name for every device that it does not know
        return self.target or device.ip_target
