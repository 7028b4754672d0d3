"""The `native`, `reshaped` and `reshaped-only-rhs` families.

The fields have upstream's names and order. A work item computes m0 rows by n0 columns, k0 of k at a
time. v0 blocks of the left matrix, and h0 of the right one, lie side by side once reshaped.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeVar

from acl.codegen import VECTOR_WIDTHS
from acl.core import DataType, DeviceInfo, Launch, ceil_div, present
from acl.kernels._family import one_of
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm.upstream._blocks import Blocks, multiply_blocks
from acl.kernels.gemm.upstream._image import image_notes, image_options
from acl.kernels.gemm.upstream._reshape import BlockLayout

_FLAGS = (False, True)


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
    widens_right = True
    takes_codes, word = True, DataType.INT32

    def objections(self, config: NativeConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from one_of(config, m0=range(1, 9), n0=VECTOR_WIDTHS, k0=VECTOR_WIDTHS)

    def search_space(self, device: DeviceInfo) -> Iterator[NativeConfig]:
        for values in product((1, 2, 4, 5, 8), (2, 4, 8, 16), (1, 4, 8)):
            yield NativeConfig(*values)

    def tile(self, config: NativeConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.m0, config.n0

    def build(self, builder: GemmBuilder, config: NativeConfig) -> None:
        multiply_blocks(builder, Blocks(config.m0, config.n0, _in_words(config, builder).k0))


class ReshapedOnlyRhsFamily(GemmFamily[ReshapedOnlyRhsConfig]):
    config_type = ReshapedOnlyRhsConfig
    takes_codes, word = True, DataType.INT32
    packs_right = widens_right = True

    def objections(self, config: ReshapedOnlyRhsConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from one_of(config, m0=range(1, 9), n0=VECTOR_WIDTHS[1:], k0=VECTOR_WIDTHS[1:])

    def search_space(self, device: DeviceInfo) -> Iterator[ReshapedOnlyRhsConfig]:
        for values in product(
            (1, 2, 4, 8), (4, 8, 16), (4, 8), (1, 16), _FLAGS, _FLAGS, image_options(device)
        ):
            yield ReshapedOnlyRhsConfig(*values)

    def tile(self, config: ReshapedOnlyRhsConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.m0, config.n0

    def build(self, builder: GemmBuilder, config: ReshapedOnlyRhsConfig) -> None:
        _multiply(builder, _in_words(config, builder), None)

    def notes(self, config: ReshapedOnlyRhsConfig, launches: Sequence[Launch]) -> tuple[str, ...]:
        return image_notes(config.export_cl_image, launches)


class ReshapedFamily(GemmFamily[ReshapedConfig]):
    config_type = ReshapedConfig
    packs_right = widens_right = True

    def objections(self, config: ReshapedConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        if config.transpose_rhs:
            yield from one_of(config, m0=range(2, 9), n0=VECTOR_WIDTHS, k0=VECTOR_WIDTHS[1:])
        else:
            yield from one_of(config, m0=(2, 3, 4, 8), n0=VECTOR_WIDTHS, k0=VECTOR_WIDTHS)

    def search_space(self, device: DeviceInfo) -> Iterator[ReshapedConfig]:
        for m0, n0, k0, group, interleave, transpose, image in product(
            (4, 8), (4, 8, 16), (4, 8), (2, 16), _FLAGS, _FLAGS, image_options(device)
        ):
            yield ReshapedConfig(m0, n0, k0, group, group, interleave, interleave, transpose, image)

    def tile(self, config: ReshapedConfig, device: DeviceInfo) -> tuple[int, int]:
        return config.m0, config.n0

    def build(self, builder: GemmBuilder, config: ReshapedConfig) -> None:
        v0 = max(1, min(config.v0, present(builder.problem.m) // config.m0))
        left = BlockLayout("a", config.m0, config.k0, v0, config.interleave_lhs, config.transpose_rhs)
        _multiply(builder, config, left)

    def notes(self, config: ReshapedConfig, launches: Sequence[Launch]) -> tuple[str, ...]:
        return image_notes(config.export_cl_image, launches)


def _in_words(config: C, builder: GemmBuilder) -> C:
    """k0 counts codes, of which a word has four."""
    return replace(config, k0=ceil_div(config.k0, 4)) if builder.problem.codes else config


def _multiply(
    builder: GemmBuilder, config: ReshapedConfig | ReshapedOnlyRhsConfig, left: BlockLayout | None
) -> None:
    n = present(builder.problem.n)
    h0 = max(1, min(config.h0 or n, n // config.n0))
    right = BlockLayout("b", config.n0, config.k0, h0, config.interleave_rhs, config.transpose_rhs)
    multiply_blocks(builder, Blocks(config.m0, config.n0, config.k0, left, right, config.export_cl_image))
