"""Shape, type and strides: all that an operator needs to know of a tensor before it runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from acl.core._checks import extents
from acl.core._dtypes import DataType, DataTypeLike, data_type
from acl.core._errors import InvalidArgumentError
from acl.core._sizes import common_factor, is_fixed, same

MAX_DIMENSIONS = 6


@dataclass(frozen=True, init=False, repr=False, slots=True)
class TensorDescriptor:
    """A tensor's layout, in NumPy order. Strides are in bytes; without them the layout is dense.

    Descriptors are equal when they put every element in the same place, so the stride of an axis
    of length 1 does not count. With a `Dim` among its sizes, one describes many tensors.
    """

    shape: tuple[int, ...] = field(compare=False)
    dtype: DataType = field(compare=False)
    strides: tuple[int, ...] = field(compare=False)
    _steps: tuple[int, ...] = field(compare=False)
    _range: tuple[int, int] | None = field(compare=False)  # for `byte_range` to keep
    _key: str  # every run hashes and compares this, which is quickest for a string

    def __init__(self, shape: int | Sequence[int], dtype: DataTypeLike, strides: Sequence[int] | None = None):
        shape, dtype = extents("shape", shape), data_type(dtype)
        if len(shape) > MAX_DIMENSIONS:
            raise InvalidArgumentError(f"a tensor has at most {MAX_DIMENSIONS} dimensions, not {len(shape)}")
        if any(extent < 0 for extent in shape):
            raise InvalidArgumentError(f"the shape {shape} has a negative extent")
        itemsize = dtype.itemsize
        if strides is None:
            strides = dense_strides(shape, itemsize)
        else:
            strides = extents("strides", strides)
            if len(strides) != len(shape):
                raise InvalidArgumentError(f"the strides {strides} do not match the shape {shape} in length")
        empty = 0 in shape
        steps = tuple([0 if empty or n == 1 else step for n, step in zip(shape, strides, strict=True)])
        if common_factor(*steps) % itemsize:
            raise InvalidArgumentError(
                f"the strides {strides} are in bytes, so must be multiples of {itemsize} for {dtype}"
            )
        assign = object.__setattr__
        assign(self, "shape", shape)
        assign(self, "dtype", dtype)
        assign(self, "strides", strides)
        assign(self, "_steps", steps)
        assign(self, "_range", None)
        if is_fixed(*shape, *steps):
            assign(self, "_key", f"{shape}{dtype.value}{steps}")
        else:  # equal Dims are one object, which this keeps alive
            assign(self, "_key", f"?{dtype.value}{[n if is_fixed(n) else [id(n)] for n in (*shape, *steps)]}")

    def __repr__(self) -> str:
        strides = "" if self.is_dense else f", strides={self.strides}"
        return f"TensorDescriptor({self.shape}, {self.dtype.value!r}{strides})"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_fixed(self) -> bool:
        """Whether it has no Dim."""
        return self._key[0] != "?"

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes of the elements, without any gaps between them."""
        return self.size * self.dtype.itemsize

    @property
    def is_dense(self) -> bool:
        """Whether the elements lie in row-major order with no gaps."""
        dense = dense_strides(self.shape, self.dtype.itemsize)
        return 0 in self.shape or all(
            n == 1 or same(step, want) for n, step, want in zip(self.shape, self.strides, dense, strict=True)
        )


def dense_strides(shape: Sequence[int], itemsize: int = 1) -> tuple[int, ...]:
    strides = []
    for extent in reversed(shape):
        strides.append(itemsize)
        itemsize *= extent or 1
    return tuple(reversed(strides))


def element_strides(descriptor: TensorDescriptor) -> tuple[int, ...]:
    """Strides in elements, with 0 for an axis that is never stepped along."""
    return tuple(step // descriptor.dtype.itemsize for step in descriptor._steps)


def byte_range(descriptor: TensorDescriptor) -> tuple[int, int]:
    """The first byte that the tensor touches and the one past its last, counted from element 0."""
    if (found := descriptor._range) is None:
        reaches = [(n - 1) * step for n, step in zip(descriptor.shape, descriptor.strides, strict=True)]
        found = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0) + descriptor.dtype.itemsize
        object.__setattr__(descriptor, "_range", found := (0, 0) if 0 in descriptor.shape else found)
    return found


def may_overlap_itself(descriptor: TensorDescriptor) -> bool:
    """False if each axis steps over all the finer ones, which proves that no elements share memory."""
    if descriptor.is_dense:
        return False
    covered = descriptor.dtype.itemsize
    for step, extent in sorted(zip(map(abs, descriptor.strides), descriptor.shape, strict=True)):
        if extent > 1 and step < covered:
            return True
        covered += (extent - 1) * step
    return False


def packed_batch(batch: Sequence[int], strides: Sequence[int], size: int) -> tuple[tuple[int, ...], ...]:
    """The extents and strides of a packed copy of a batch of matrices, each of `size` elements.

    A matrix that is broadcast over a batch axis is stored once.
    """
    stored = tuple(extent if stride else 1 for extent, stride in zip(batch, strides, strict=False))
    dense = dense_strides(stored, size)
    return stored, tuple(step if extent > 1 else 0 for extent, step in zip(stored, dense, strict=True))


def require_fixed(descriptor: TensorDescriptor) -> None:
    if not descriptor.is_fixed:
        raise InvalidArgumentError(f"a tensor's sizes must be numbers, but {descriptor} has a Dim")
