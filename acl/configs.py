"""GEMM configs: a frozen dataclass for each kernel family. Each prints as a leaf of a heuristics file."""

import mlgo
from acl.core._checks import instance as _instance
from acl.core._errors import InvalidArgumentError
from acl.kernels._registry import make_config as _make_config
from acl.kernels.cpu._family import CpuConfig
from acl.kernels.cpu_skinny._family import CpuSkinnyConfig
from acl.kernels.gemm._config import GemmConfig
from acl.kernels.hopper._family import HopperConfig, HopperF32Config
from acl.kernels.mma._family import MmaConfig
from acl.kernels.skinny._family import SkinnyConfig
from acl.kernels.tiled._family import TiledConfig
from acl.kernels.upstream._family import NativeConfig, ReshapedConfig, ReshapedOnlyRhsConfig

__all__ = [
    "CpuConfig",
    "CpuSkinnyConfig",
    "GemmConfig",
    "HopperConfig",
    "HopperF32Config",
    "MmaConfig",
    "NativeConfig",
    "ReshapedConfig",
    "ReshapedOnlyRhsConfig",
    "SkinnyConfig",
    "TiledConfig",
    "parse",
]


def parse(text: str) -> GemmConfig:
    """The config that prints as `text`, such as "native [m0=4, n0=8]". Missing fields take their defaults."""
    try:
        choice = mlgo.Choice.parse(_instance("text", text, str))
    except mlgo.MlgoError as error:
        raise InvalidArgumentError(
            f"cannot read the config {text!r}: {error.cause}. "
            "Write it like 'native [m0=4, n0=8]', or 'native []' for a family's defaults"
        ) from None
    return _make_config(choice.family, choice.fields)
