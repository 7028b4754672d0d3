"""Configs: a frozen dataclass for each kernel family. Each prints as a leaf of a heuristics file."""

import mlgo
from acl.core import InvalidArgumentError
from acl.core import instance as _instance
from acl.kernels import (
    CpuAttentionConfig,
    CpuConfig,
    CpuFewAttentionConfig,
    CpuIntegerConfig,
    CpuSkinnyConfig,
    GemmConfig,
    GemvConfig,
    GroupedConfig,
    HopperAttentionConfig,
    HopperConfig,
    HopperF32Config,
    KernelConfig,
    MapConfig,
    MmaAttentionConfig,
    MmaConfig,
    MmaSplitAttentionConfig,
    NativeConfig,
    PanelConfig,
    PlainAttentionConfig,
    QuantizedCpuConfig,
    QuantizedCpuFewConfig,
    QuantizedHopperConfig,
    QuantizedMmaConfig,
    QuantizedNativeConfig,
    QuantizedStreamConfig,
    QuantizedTiledConfig,
    ReshapedConfig,
    ReshapedOnlyRhsConfig,
    RowsConfig,
    SkinnyConfig,
    SplitAttentionConfig,
    SubGroupConfig,
    TiledConfig,
    TurnConfig,
    WindowConfig,
    WinogradConfig,
)
from acl.kernels import make_config as _make_config

__all__ = [
    "CpuAttentionConfig",
    "CpuConfig",
    "CpuFewAttentionConfig",
    "CpuIntegerConfig",
    "CpuSkinnyConfig",
    "GemmConfig",
    "GemvConfig",
    "GroupedConfig",
    "HopperAttentionConfig",
    "HopperConfig",
    "HopperF32Config",
    "KernelConfig",
    "MapConfig",
    "MmaAttentionConfig",
    "MmaConfig",
    "MmaSplitAttentionConfig",
    "NativeConfig",
    "PanelConfig",
    "PlainAttentionConfig",
    "QuantizedCpuConfig",
    "QuantizedCpuFewConfig",
    "QuantizedHopperConfig",
    "QuantizedMmaConfig",
    "QuantizedNativeConfig",
    "QuantizedStreamConfig",
    "QuantizedTiledConfig",
    "ReshapedConfig",
    "ReshapedOnlyRhsConfig",
    "RowsConfig",
    "SkinnyConfig",
    "SplitAttentionConfig",
    "SubGroupConfig",
    "TiledConfig",
    "TurnConfig",
    "WindowConfig",
    "WinogradConfig",
    "parse",
]


def parse(text: str) -> KernelConfig:
    """The config that prints as `text`, such as "native [m0=4, n0=8]". Missing fields take their defaults."""
    try:
        choice = mlgo.Choice.parse(_instance("text", text, str))
    except mlgo.MlgoError as error:
        raise InvalidArgumentError(
            f"cannot read the config {text!r}: {error.cause}. "
            "Write it like 'native [m0=4, n0=8]', or 'native []' for a family's defaults"
        ) from None
    return _make_config(choice.family, choice.fields)
