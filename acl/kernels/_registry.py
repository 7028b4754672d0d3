"""Every kind and family, for the choice of configs, the tuner, tests and benchmarks to walk."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from typing import Any

from acl.core import CODES, DataType, DeviceInfo, UnsupportedConfigError
from acl.kernels._config import KernelConfig
from acl.kernels._family import Family, Kind, Problem, Recipes
from acl.kernels.attention import ATTENTION
from acl.kernels.elementwise import COPY, ELEMENTWISE
from acl.kernels.gemm import GEMM, QUANTIZED
from acl.kernels.reduce import REDUCE
from acl.kernels.window import DEPTHWISE, POOL

KINDS: dict[str, Kind[Any]] = {
    kind.name: kind for kind in (GEMM, ATTENTION, DEPTHWISE, POOL, REDUCE, COPY, ELEMENTWISE, QUANTIZED)
}
FAMILIES: Mapping[str, Family[Any, Any]] = ChainMap(*(kind.families for kind in reversed(KINDS.values())))  # type: ignore[arg-type]


def make_config(family: str, values: Iterable[tuple[str, int]]) -> KernelConfig:
    """The config that a leaf names. Fields that the leaf leaves out take their defaults."""
    if family not in FAMILIES:
        raise UnsupportedConfigError(f"there is no kernel family {family!r}; there are {', '.join(FAMILIES)}")
    config_type: type[KernelConfig] = FAMILIES[family].config_type
    known = [field.name for field in fields(config_type)]
    given = dict(values)
    for name in given:
        if name not in known:
            raise UnsupportedConfigError(f"{family} has no field {name!r}; it has {', '.join(known)}")
    return config_type(**given)


def objection(config: KernelConfig, dtype: DataType, device: DeviceInfo) -> str | None:
    """Why the config cannot run on the device, if it cannot."""
    if dtype in CODES and not FAMILIES[config.family].takes_codes:
        return "it does not multiply 8-bit integers"
    return next(FAMILIES[config.family].objections(config, dtype, device), None)


def refusal(problem: Problem, config: KernelConfig, device: DeviceInfo) -> str | None:
    """Why the config cannot run on the device or does not take the problem, if so."""
    family = FAMILIES[config.family]
    return objection(config, problem.dtype, device) or next(family.declines(problem, config, device), None)


def search_space(family: str, dtype: DataType, device: DeviceInfo) -> Iterator[KernelConfig]:
    return (each for each in FAMILIES[family].search_space(device) if not objection(each, dtype, device))


def by_cost(kind: Kind[Any], problem: Problem, device: DeviceInfo) -> list[tuple[float, KernelConfig]]:
    """The default of each family that suits the problem, with its estimate, cheapest first."""
    found = []
    for place, family in enumerate(kind.families.values()):
        if not place or (family.is_for(device) and family.is_default_on(device)):
            config = family.default(problem, device)
            if not place or not refusal(problem, config, device):
                found.append((family.cost(problem, config, device), config))
    return sorted(found, key=lambda each: each[0])


def rivals(
    kind: Kind[Any], problem: Problem, usual: KernelConfig, device: DeviceInfo
) -> Iterator[KernelConfig]:
    """What should be faster than `usual`, the choice of the built-in trees. Specialists come first."""
    families = [each for each in kind.families.values() if each.is_for(device) and each.is_default_on(device)]
    for family in families:
        if not family.is_specialist or refusal(problem, config := family.default(problem, device), device):
            continue
        if family.cost(problem, config, device) < FAMILIES[usual.family].cost(problem, usual, device):
            yield config
    for family in families:
        if (config := family.rival(problem, usual, device)) and not refusal(problem, config, device):
            yield config


def generate(problem: Problem, config: KernelConfig, device: DeviceInfo) -> Recipes:
    """The launches for a problem. Raises if the config does not take it."""
    if reason := refusal(problem, config, device):
        raise UnsupportedConfigError(reason)
    return FAMILIES[config.family].generate(problem, config, device)
