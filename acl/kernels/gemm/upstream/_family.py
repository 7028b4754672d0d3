"""The `native`, `reshaped` and `reshaped-only-rhs` families.

The fields have upstream's names and order. A work item computes m0 rows by n0 columns, k0 of k at a
time. v0 blocks of the left matrix, and h0 of the right one, lie side by side once reshaped.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeVar

from acl.codegen import VECTOR_WIDTHS, register_type
from acl.core import DataType, DeviceInfo, ceil_div, present
from acl.kernels._family import one_of
from acl.kernels.gemm._arithmetic import multiply_add
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm._problem import is_transposed
from acl.kernels.gemm._writer import GemmWriter
from acl.kernels.gemm.upstream._reshape import BlockLayout, reshape

_FLAGS = (False, True)
_IMAGE_NOTE = "export_cl_image is set, but the reshaped matrix is read from a buffer, in the same layout"


@dataclass(frozen=True)
class NativeConfig(GemmConfig):
    """Both matrices are read in place."""

    family = "native"
    m0: int = 4
    n0: int = 4
    k0: int = 4


@dataclass(frozen=True)
class ReshapedOnlyRhsConfig(GemmConfig):
    """The right matrix is laid out in blocks first. h0 = 0 means as many as fit."""

    family = "reshaped-only-rhs"
    m0: int = 4
    n0: int = 4
    k0: int = 4
    h0: int = 1
    interleave_rhs: bool = False
    transpose_rhs: bool = False
    export_cl_image: bool = False


@dataclass(frozen=True)
class ReshapedConfig(GemmConfig):
    """Both matrices are laid out in blocks first. The left's are transposed if the right's are not."""

    family = "reshaped"
    m0: int = 4
    n0: int = 4
    k0: int = 4
    v0: int = 1
    h0: int = 1
    interleave_lhs: bool = False
    interleave_rhs: bool = False
    transpose_rhs: bool = False
    export_cl_image: bool = False


C = TypeVar("C", NativeConfig, ReshapedOnlyRhsConfig)


class NativeFamily(GemmFamily[NativeConfig]):
    config_type = NativeConfig
    takes_codes, word = True, DataType.INT32

    def objections(self, config: NativeConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from one_of(config, m0=range(1, 9), n0=VECTOR_WIDTHS, k0=VECTOR_WIDTHS)

    def search_space(self, device: DeviceInfo) -> Iterator[NativeConfig]:
        for values in product((1, 2, 4, 5, 8), (2, 4, 8, 16), (1, 4, 8)):
            yield NativeConfig(*values)

    def tile(self, config: NativeConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.m0, config.n0

    def build(self, builder: GemmBuilder, config: NativeConfig) -> None:
        _multiply(builder, _in_words(config, builder), None, None)


class ReshapedOnlyRhsFamily(GemmFamily[ReshapedOnlyRhsConfig]):
    config_type = ReshapedOnlyRhsConfig
    takes_codes, word = True, DataType.INT32
    packs_right = True

    def objections(self, config: ReshapedOnlyRhsConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from one_of(config, m0=range(1, 9), n0=VECTOR_WIDTHS[1:], k0=VECTOR_WIDTHS[1:])

    def search_space(self, device: DeviceInfo) -> Iterator[ReshapedOnlyRhsConfig]:
        for values in product((1, 2, 4, 8), (4, 8, 16), (4, 8), (1, 16), _FLAGS, _FLAGS):
            yield ReshapedOnlyRhsConfig(*values)

    def tile(self, config: ReshapedOnlyRhsConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.m0, config.n0

    def build(self, builder: GemmBuilder, config: ReshapedOnlyRhsConfig) -> None:
        config = _in_words(config, builder)
        _multiply(builder, config, None, _right_layout(config, present(builder.problem.n)))

    def notes(self, config: ReshapedOnlyRhsConfig) -> tuple[str, ...]:
        return (_IMAGE_NOTE,) * config.export_cl_image


class ReshapedFamily(GemmFamily[ReshapedConfig]):
    config_type = ReshapedConfig
    packs_right = True

    def objections(self, config: ReshapedConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        if config.transpose_rhs:
            yield from one_of(config, m0=range(2, 9), n0=VECTOR_WIDTHS, k0=VECTOR_WIDTHS[1:])
        else:
            yield from one_of(config, m0=(2, 3, 4, 8), n0=VECTOR_WIDTHS, k0=VECTOR_WIDTHS)

    def search_space(self, device: DeviceInfo) -> Iterator[ReshapedConfig]:
        for m0, n0, k0, group, interleave, transpose in product(
            (4, 8), (4, 8, 16), (4, 8), (2, 16), _FLAGS, _FLAGS
        ):
            yield ReshapedConfig(m0, n0, k0, group, group, interleave, interleave, transpose)

    def tile(self, config: ReshapedConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.m0, config.n0

    def build(self, builder: GemmBuilder, config: ReshapedConfig) -> None:
        v0 = max(1, min(config.v0, present(builder.problem.m) // config.m0))
        left = BlockLayout("a", config.m0, config.k0, v0, config.interleave_lhs, config.transpose_rhs)
        _multiply(builder, config, left, _right_layout(config, present(builder.problem.n)))

    def notes(self, config: ReshapedConfig) -> tuple[str, ...]:
        return (_IMAGE_NOTE,) * config.export_cl_image


def _in_words(config: C, builder: GemmBuilder) -> C:
    """k0 counts codes, of which a word has four."""
    return replace(config, k0=ceil_div(config.k0, 4)) if builder.problem.codes else config


def _right_layout(config: ReshapedConfig | ReshapedOnlyRhsConfig, n: int) -> BlockLayout:
    h0 = max(1, min(config.h0 or n, n // config.n0))
    return BlockLayout("b", config.n0, config.k0, h0, config.interleave_rhs, config.transpose_rhs)


def _multiply(
    builder: GemmBuilder,
    config: NativeConfig | ReshapedConfig | ReshapedOnlyRhsConfig,
    left: BlockLayout | None,
    right: BlockLayout | None,
) -> None:
    problem, m0, n0, k0 = builder.problem, config.m0, config.n0, config.k0
    split = builder.split(1, k0)
    writer = GemmWriter(problem, split)
    multiply_add(writer, problem, n0, builder.device)

    left_transposed = left is not None and not left.along_k
    if left is None:
        writer.line("const int row = block_m * M0 + run, depth = step * K0;")
        load_left = writer.load_left(k0, "k")
    else:
        writer.load("left", reshape(builder, left), left.sampler(writer, writer.batch, "block_m"))
        load_left = writer.fragment()

    right_transposed = is_transposed(problem.b) if right is None else right.along_k
    if right is not None:
        writer.load("right", reshape(builder, right), right.sampler(writer, writer.batch, "block_n"))
        load_right = writer.fragment()
    elif right_transposed:
        writer.line("const int depth = step * K0, column = block_n * N0 + run;")
        load_right = writer.load_right(k0, "k")
    else:
        writer.line("const int depth = step * K0 + run, column = block_n * N0;")
        load_right = writer.load_right(n0, "n")

    patch_n = min(16, builder.device.max_work_group_size)
    patch_m = min(4, builder.device.max_work_group_size // patch_n)
    tags: dict[str, str | int] = {
        **vars(config),
        "left_transposed": left_transposed,
        "right_transposed": right_transposed,
        "patch_m": patch_m,
        "patch_n": patch_n,
        "left_run": register_type(problem.dtype, m0 if left_transposed else k0),
        "right_run": register_type(problem.dtype, k0 if right_transposed else n0),
        "n0_floats": register_type(problem.dtype, n0),
        "load_left": load_left,
        "load_right": load_right,
        "epilogue": writer.epilogue(n0),
    }
    patches = problem.batches * ceil_div(problem.m, patch_m * m0) * ceil_div(problem.n, patch_n * n0)
    builder.launches.append(
        writer.launch(__package__, "gemm_blocks", patches * split.parts, patch_m * patch_n, tags)
    )
