"""The GEMM families, for selection, tests and benchmarks to walk."""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

from acl.core import DataType, DeviceInfo, Recipe, UnsupportedConfigError
from acl.kernels.gemm._builder import GemmBuilder, GemmRecipe, add_parts
from acl.kernels.gemm._config import GemmConfig
from acl.kernels.gemm._family import Family
from acl.kernels.gemm._problem import GemmProblem
from acl.kernels.gemm._writer import Split
from acl.kernels.gemm.cpu import CpuFamily
from acl.kernels.gemm.cpu_skinny import CpuSkinnyFamily
from acl.kernels.gemm.hopper import HopperF32Family, HopperFamily
from acl.kernels.gemm.mma import MmaFamily
from acl.kernels.gemm.skinny import SkinnyFamily
from acl.kernels.gemm.tiled import TiledFamily
from acl.kernels.gemm.upstream import NativeFamily, ReshapedFamily, ReshapedOnlyRhsFamily

_ALL: tuple[Family[Any], ...] = (
    NativeFamily(),
    ReshapedFamily(),
    ReshapedOnlyRhsFamily(),
    CpuFamily(),
    CpuSkinnyFamily(),
    TiledFamily(),
    SkinnyFamily(),
    MmaFamily(),
    HopperFamily(),
    HopperF32Family(),
)
FAMILIES: dict[str, Family[Any]] = {family.config_type.family: family for family in _ALL}


def make_config(family: str, values: Iterable[tuple[str, int]]) -> GemmConfig:
    """The config that a leaf names. Fields that the leaf leaves out take their defaults."""
    if family not in FAMILIES:
        raise UnsupportedConfigError(f"there is no kernel family {family!r}; there are {', '.join(FAMILIES)}")
    config_type: type[GemmConfig] = FAMILIES[family].config_type
    known = [field.name for field in fields(config_type)]
    given = dict(values)
    for name in given:
        if name not in known:
            raise UnsupportedConfigError(f"{family} has no field {name!r}; it has {', '.join(known)}")
    return config_type(**given)


def objection(config: GemmConfig, dtype: DataType, device: DeviceInfo) -> str | None:
    """Why the config cannot run on the device, if it cannot."""
    return next(FAMILIES[config.family].objections(config, dtype, device), None)


def search_space(family: str, dtype: DataType, device: DeviceInfo) -> Iterator[GemmConfig]:
    return (each for each in FAMILIES[family].search_space(device) if not objection(each, dtype, device))


def generate(problem: GemmProblem, config: GemmConfig, device: DeviceInfo) -> GemmRecipe:
    """The launches for a problem. Raises if the config cannot run on the device."""
    if reason := objection(config, problem.dtype, device):
        raise UnsupportedConfigError(reason)
    if problem.m * problem.n * problem.batches == 0:
        return GemmRecipe(Recipe())
    if problem.k == 0:
        return GemmRecipe(Recipe((add_parts(problem, Split(0, 0), device),)))
    family = FAMILIES[config.family]
    builder = GemmBuilder(problem, device)
    if problem.constant_rhs and not family.packs_right:
        builder.align("b")
    family.build(builder, config)
    return builder.recipe()
