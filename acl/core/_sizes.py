"""Arithmetic on sizes."""

from collections.abc import Sequence

from acl.core._descriptor import dense_strides


def ceil_div(size: int, step: int) -> int:
    return -(-size // step)


def round_up(size: int, step: int) -> int:
    return ceil_div(size, step) * step


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def even_step(size: int, most: int, multiple: int = 1) -> int:
    """The step, a multiple of `multiple`, that cuts `size` as evenly as steps of `most` cut it often."""
    return round_up(ceil_div(size, ceil_div(size, most)), multiple)


def packed_batch(batch: Sequence[int], strides: Sequence[int], size: int) -> tuple[tuple[int, ...], ...]:
    """The extents and strides of a packed copy of a batch of matrices, each of `size` elements.

    A matrix that is broadcast over a batch axis is stored once.
    """
    extents = tuple(extent if stride else 1 for extent, stride in zip(batch, strides, strict=False))
    dense = dense_strides(extents, size)
    return extents, tuple(step if extent > 1 else 0 for extent, step in zip(extents, dense, strict=True))
