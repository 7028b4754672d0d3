"""Kernel generators: pure functions from a problem, a config and device facts to a recipe."""

from acl.kernels._config import KernelConfig
from acl.kernels._family import Kind, Recipes
from acl.kernels._problems import problem_of
from acl.kernels._rates import Rates
from acl.kernels._registry import (
    FAMILIES,
    KINDS,
    by_cost,
    generate,
    make_config,
    objection,
    refusal,
    rivals,
    search_space,
)
from acl.kernels.attention import (
    CpuAttentionConfig,
    CpuFewAttentionConfig,
    HopperAttentionConfig,
    MmaAttentionConfig,
    MmaSplitAttentionConfig,
    PlainAttentionConfig,
    SplitAttentionConfig,
)
from acl.kernels.chain import can_be_stage, chain_of, chain_state, starts_early
from acl.kernels.decoding import Codes, pack_weights
from acl.kernels.elementwise import MapConfig, TurnConfig, copy
from acl.kernels.fused import Tensors, operations
from acl.kernels.gemm import (
    GEMM,
    PACKED,
    CpuConfig,
    CpuIntegerConfig,
    CpuSkinnyConfig,
    GemmConfig,
    GemmFamily,
    GemmProblem,
    GemvConfig,
    GroupedConfig,
    HopperConfig,
    HopperF32Config,
    MmaConfig,
    NativeConfig,
    PanelConfig,
    QuantizedCpuConfig,
    QuantizedCpuFewConfig,
    QuantizedHopperConfig,
    QuantizedMmaConfig,
    QuantizedNativeConfig,
    QuantizedStreamConfig,
    QuantizedTiledConfig,
    ReshapedConfig,
    ReshapedOnlyRhsConfig,
    SkinnyConfig,
    SubGroupConfig,
    TiledConfig,
    WinogradConfig,
    lower,
    pitch_alignment,
)
from acl.kernels.reduce import RowsConfig, prologue_of
from acl.kernels.routines import routine_recipes
from acl.kernels.window import WindowConfig
