"""The shape rules of a matrix product."""

from dataclasses import dataclass

import numpy as np

from acl.core import (
    FLOATS,
    ArgumentTypeError,
    DataType,
    InvalidArgumentError,
    TensorDescriptor,
    broadcast,
    element_strides,
)

# Kernels count rows, columns and batches in `int`, with room to round up to a tile.
MAX_EXTENT = 2**31 - 2**20


@dataclass(frozen=True)
class ProductShape:
    """The sizes of `a @ b`. A vector stands for a row on the left and a column on the right, as in NumPy."""

    batch: tuple[int, ...]
    m: int
    n: int
    k: int
    left_is_vector: bool
    right_is_vector: bool

    @classmethod
    def of(cls, a: TensorDescriptor, b: TensorDescriptor) -> "ProductShape":
        what = f"cannot multiply {a.shape} by {b.shape}"
        if a.dtype is not b.dtype:
            raise ArgumentTypeError(f"cannot multiply {a.dtype} by {b.dtype}; convert one with astype()")
        if a.dtype not in FLOATS:
            raise ArgumentTypeError(f"cannot multiply {a.dtype} matrices; use {', '.join(FLOATS)}")
        if not a.ndim or not b.ndim:
            raise InvalidArgumentError(f"{what}: each needs at least one dimension")
        m, k = (1, *a.shape)[-2:]
        depth, n = b.shape[-2:] if b.ndim > 1 else (*b.shape, 1)
        if k != depth:
            raise InvalidArgumentError(f"{what}: inner sizes {k} and {depth} differ")
        try:
            batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        except ValueError:
            raise InvalidArgumentError(
                f"{what}: batches {a.shape[:-2]} and {b.shape[:-2]} do not broadcast"
            ) from None
        return cls(batch, m, n, k, a.ndim == 1, b.ndim == 1)

    @property
    def result(self) -> tuple[int, ...]:
        return (*self.batch, *[self.m] * (not self.left_is_vector), *[self.n] * (not self.right_is_vector))

    def left_strides(self, a: TensorDescriptor) -> tuple[int, ...]:
        return element_strides(broadcast(a, (*self.batch, self.m, self.k)))

    def right_strides(self, b: TensorDescriptor) -> tuple[int, ...]:
        if self.right_is_vector:
            b = TensorDescriptor((self.k, 1), b.dtype, (*b.strides, 0))
        return element_strides(broadcast(b, (*self.batch, self.k, self.n)))

    def result_strides(self, descriptor: TensorDescriptor) -> tuple[int, ...]:
        """The strides over (batch, m, n) of a tensor that broadcasts to the result."""
        strides = list(element_strides(broadcast(descriptor, self.result)))
        if self.left_is_vector:
            strides.insert(len(self.batch), 0)
        return (*strides, 0) if self.right_is_vector else tuple(strides)


def check_addend(name: str, descriptor: TensorDescriptor, shape: ProductShape, dtypes: set[DataType]) -> None:
    if descriptor.dtype not in dtypes:
        raise ArgumentTypeError(f"{name} is {descriptor.dtype}, but must be {' or '.join(sorted(dtypes))}")
    try:
        broadcast(descriptor, shape.result)
    except InvalidArgumentError:
        raise InvalidArgumentError(
            f"{name}'s shape {descriptor.shape} does not broadcast to the result's, {shape.result}"
        ) from None
