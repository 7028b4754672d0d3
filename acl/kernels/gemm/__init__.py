"""What the GEMM families share."""

from acl.kernels.gemm._builder import PACKED, GemmRecipe
from acl.kernels.gemm._config import GemmConfig
from acl.kernels.gemm._group import product_problem
from acl.kernels.gemm._lowering import lower
from acl.kernels.gemm._problem import GemmProblem, is_transposed, pitch_alignment
from acl.kernels.gemm._registry import FAMILIES, generate, make_config, objection, search_space
from acl.kernels.gemm.cpu import CpuConfig
from acl.kernels.gemm.cpu_skinny import CpuSkinnyConfig
from acl.kernels.gemm.hopper import HopperConfig, HopperF32Config
from acl.kernels.gemm.mma import MmaConfig
from acl.kernels.gemm.skinny import SkinnyConfig
from acl.kernels.gemm.tiled import TiledConfig
from acl.kernels.gemm.upstream import NativeConfig, ReshapedConfig, ReshapedOnlyRhsConfig
