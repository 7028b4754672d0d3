"""Kernel generators: pure functions from a problem, a config and device facts to a recipe."""

from acl.kernels.attention import attention_launch
from acl.kernels.elementwise import copy, cpu_vector_width, map_launch
from acl.kernels.fused import Tensors
from acl.kernels.gemm import (
    FAMILIES,
    PACKED,
    CpuConfig,
    CpuSkinnyConfig,
    GemmConfig,
    GemmProblem,
    GemmRecipe,
    HopperConfig,
    HopperF32Config,
    MmaConfig,
    NativeConfig,
    ReshapedConfig,
    ReshapedOnlyRhsConfig,
    SkinnyConfig,
    TiledConfig,
    generate,
    is_transposed,
    lower,
    make_config,
    objection,
    pitch_alignment,
    product_problem,
    search_space,
)
from acl.kernels.reduce import row_launch
