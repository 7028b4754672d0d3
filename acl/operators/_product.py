"""The shape rules of a matrix product, and its lowering to the problem that kernel families solve."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from acl.cl._runner import Layout
from acl.core._descriptor import TensorDescriptor, element_strides
from acl.core._dtypes import FLOATS, DataType
from acl.core._errors import ArgumentTypeError, InvalidArgumentError
from acl.core._views import broadcast, merge_axes
from acl.kernels._activation import ActivationFunction
from acl.kernels._sizes import round_up
from acl.kernels.gemm._problem import MAX_EXTENT, GemmProblem, LinearEpilogue
from acl.writer._values import Operand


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


def lower(
    shape: ProductShape,
    layouts: Mapping[str, Layout],
    alpha: float = 1.0,
    beta: float = 0.0,
    activation: ActivationFunction | None = None,
    constant_rhs: bool = False,
) -> GemmProblem:
    """The problem for the layouts `a`, `b`, `out`, and `c` and `bias` if they are there.

    Batch axes are joined where they can be, and join m where one right matrix serves them all.
    """
    strides = {
        name: shape.result_strides(each.descriptor) for name, each in layouts.items() if name not in "ab"
    }
    strides["a"] = shape.left_strides(layouts["a"].descriptor)
    *right_batch, right_row, right_column = shape.right_strides(layouts["b"].descriptor)
    walks = [each[:-1] for each in strides.values()]
    extents, (right, *others) = merge_axes((*shape.batch, shape.m), [(*right_batch, 0), *walks])
    if not extents or right[-1]:  # no axis is left that can serve as m
        extents, right, others = (*extents, 1), (*right, 0), [(*each, 0) for each in others]
    batch, m, n, k = extents[:-1], extents[-1], shape.n, shape.k
    if max(m, n, k, int(np.prod(batch, dtype=object))) > MAX_EXTENT:
        raise InvalidArgumentError(
            f"rows, columns, inner size and batches are each limited to {MAX_EXTENT:,}"
        )

    merged = {name: (*walk, strides[name][-1]) for name, walk in zip(strides, others, strict=True)}
    merged["a"] = as_matrix(merged["a"], m, k)
    merged["b"] = as_matrix((*right[:-1], right_row, right_column), k, n)
    merged["out"] = as_matrix(merged["out"], m, n)
    operands = {
        name: Operand(name, layouts[name].descriptor.dtype, each, layouts[name].alignment)
        for name, each in merged.items()
    }
    epilogue = LinearEpilogue(alpha, beta, operands.get("c"), operands.get("bias"), activation)
    a, b, out = operands["a"], operands["b"], operands["out"]
    return GemmProblem(
        m=m, n=n, k=k, batch=batch, a=a, b=b, out=out, epilogue=epilogue, constant_rhs=constant_rhs
    )


def as_matrix(strides: tuple[int, ...], rows: int, columns: int) -> tuple[int, ...]:
    """Give an axis of length 1 the stride that makes the matrix dense and aligned along the other one."""
    *batch, row, column = strides
    if rows == 1 and (columns == 1 or column == 1):
        row, column = round_up(columns, 8), 1
    elif rows == 1:
        row = 1
    elif columns == 1:
        column = round_up(rows, 8) if row == 1 else 1
    return (*batch, row, column)


def check_addend(name: str, descriptor: TensorDescriptor, shape: ProductShape, dtypes: set[DataType]) -> None:
    if descriptor.dtype not in dtypes:
        raise ArgumentTypeError(f"{name} is {descriptor.dtype}, but must be {' or '.join(sorted(dtypes))}")
    try:
        broadcast(descriptor, shape.result)
    except InvalidArgumentError:
        raise InvalidArgumentError(
            f"{name}'s shape {descriptor.shape} does not broadcast to the result's, {shape.result}"
        ) from None
