"""The shape rules of a matrix product."""

import math
from dataclasses import dataclass

from acl.core import (
    FLOATS,
    AclError,
    ArgumentTypeError,
    InvalidArgumentError,
    TensorDescriptor,
    UnsupportedConfigError,
    broadcast,
    broadcast_shapes,
    element_strides,
)
from acl.graph._build import F32, permuted, reshaped
from acl.graph._nodes import Elementwise, Input, Node, Product, Viewed, unviewed
from acl.graph._weights import weights_behind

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
        if a.dtype is not b.dtype:
            raise ArgumentTypeError(f"cannot multiply {a.dtype} by {b.dtype}; convert one with astype()")
        if a.dtype not in FLOATS:
            raise ArgumentTypeError(f"cannot multiply {a.dtype} matrices; use {', '.join(FLOATS)}")
        return cls.between(a, b)

    @classmethod
    def between(cls, a: TensorDescriptor, b: TensorDescriptor) -> "ProductShape":
        """Whatever their types."""
        what = f"cannot multiply {a.shape} by {b.shape}"
        if not a.ndim or not b.ndim:
            raise InvalidArgumentError(f"{what}: each needs at least one dimension")
        m, k = (1, *a.shape)[-2:]
        depth, n = b.shape[-2:] if b.ndim > 1 else (*b.shape, 1)
        if k != depth:
            raise InvalidArgumentError(f"{what}: inner sizes {k} and {depth} differ")
        try:
            batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        except InvalidArgumentError:
            raise InvalidArgumentError(
                f"{what}: batches {a.shape[:-2]} and {b.shape[:-2]} do not broadcast"
            ) from None
        return cls(batch, m, n, k, a.ndim == 1, b.ndim == 1)

    @property
    def result(self) -> tuple[int, ...]:
        return (*self.batch, *[self.m] * (not self.left_is_vector), *[self.n] * (not self.right_is_vector))

    def require_extents(self, error: type[AclError]) -> None:
        require_extents(math.prod(self.batch) * self.m, self.n, self.k, error=error)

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


def product(a: Node, b: Node) -> Node:
    """a @ b, with NumPy's rules for batches and vectors. Quantised weights take the other side's type."""
    left, right = weights_behind(a), weights_behind(b)
    types = (a.dtype, a.dtype) if right else (b.dtype, b.dtype) if left else (a.dtype, b.dtype)
    shape = ProductShape.of(*map(TensorDescriptor, (a.shape, b.shape), types))
    shape.require_extents(UnsupportedConfigError)
    a = reshaped(a, (1, shape.k)) if shape.left_is_vector else a
    b = reshaped(b, (shape.k, 1)) if shape.right_is_vector else b
    if left and not right:
        return reshaped(_swapped(product(_swapped(b), _swapped(a))), shape.result)
    b = _before_widening(b)
    inputs = a, weights_behind(b) or b
    return reshaped(Product((*shape.batch, shape.m, shape.n), a.dtype, inputs), shape.result)


def _before_widening(node: Node) -> Node:
    """Kernels widen a 16-bit input as they read it, to save a copy in each run. Constants are copied."""
    cast, views = unviewed(node)
    if node.dtype is not F32 or type(cast) is not Elementwise or cast.formula != "cast":
        return node
    narrow = cast.inputs[0]
    is_input = isinstance(unviewed(narrow)[0], Input) and not narrow.is_constant
    if not narrow.is_half or not (is_input or weights_behind(narrow)):
        return node
    for view in views:
        narrow = Viewed(view.shape, narrow.dtype, (narrow,), view=view)
    return narrow


def _swapped(node: Node) -> Node:
    *batch, rows, columns = range(len(node.shape))
    return permuted(node, (*batch, columns, rows))


def require_extents(*extents: int, error: type[AclError] = UnsupportedConfigError) -> None:
    if any(each > MAX_EXTENT for each in extents):
        raise error(
            f"the rows of all batches, the columns and the inner size are each limited to {MAX_EXTENT:,}"
        )
