"""A matrix product as the kernel families see it, and the epilogue that follows it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

from acl.codegen import Operand, Sampler, TemplateWriter, Vector
from acl.core import FLOATS, DataType, common_factor, present, typical
from acl.kernels.gemm._weights import WeightLoader
from acl.kernels.gemm._window import WindowLoader
from acl.kernels.reduce import Prologue

# What happens between the accumulators and memory: writes the code that turns float sums into what is stored.
Epilogue: TypeAlias = Callable[[TemplateWriter, Vector, Sampler], Vector]


@dataclass(frozen=True, kw_only=True)
class GemmProblem:
    """out[batch, m, n] = epilogue(a[batch, m, k] @ b[batch, k, n]). Operands have a stride for each axis."""

    m: int
    n: int
    k: int
    batch: tuple[int, ...] = ()
    a: Operand
    b: Operand
    out: Operand
    epilogue: Epilogue = lambda writer, value, at: value
    epilogue_operations: int = 0  # for each element
    epilogue_reads: bool = False  # a tensor as large as the result
    prologue: Prologue | None = None  # what makes `a`, which does not exist before
    constant_rhs: bool = False
    right_is_ready: bool = False  # no earlier kernel of the same run writes `b`
    codes: tuple[DataType, DataType] | None = None  # what `a` and `b` hold, once they are seen as words
    weights: WeightLoader | None = None  # makes `b` quantised: its strides are then those of decoded weights
    window: WindowLoader | None = (
        None  # makes it a convolution: `a` then has the axes (batch, image, y, x, channel)
    )

    @property
    def left_transposed(self) -> bool:
        return self.window is None and is_transposed(self.a)

    @property
    def left_alignment(self) -> int:
        """The bytes that divide the address of every run of neighbours in the left matrix."""
        if self.window is None:
            return pitch_alignment(self.a)
        return common_factor(self.a.line_alignment(-1), self.window.channels * self.a.dtype.itemsize)

    @property
    def splits_pairs(self) -> bool:
        """Whether the output has dense rows, but so unaligned that two neighbours need two stores."""
        return self.out.strides[-1] == 1 and self.out.line_alignment(-1) == self.out.dtype.itemsize

    @property
    def dtype(self) -> DataType:
        return self.a.dtype

    @property
    def sum_type(self) -> DataType:
        return DataType.FLOAT32 if self.dtype in FLOATS else DataType.INT32

    @property
    def typical(self) -> "GemmProblem":
        """With the sizes at hand, for choices of speed. It narrows the assumptions to sizes near them."""
        m, n, k, *batch = map(typical, (self.m, self.n, self.k, *self.batch))
        return replace(self, m=m, n=n, k=k, batch=tuple(batch))

    @property
    def traffic(self) -> int:
        """The bytes of the three matrices, at the sizes at hand."""
        m, n, k, batches = map(present, (self.m, self.n, self.k, self.batches))
        right = self.weights.format.bits / 8 if self.weights else self.dtype.itemsize
        return batches * ((m * k + m * n) * self.dtype.itemsize + int(k * n * right))

    @property
    def batches(self) -> int:
        return math.prod(self.batch)


def is_transposed(matrix: Operand) -> bool:
    """Whether neighbours in memory are in one column rather than in one row."""
    return matrix.strides[-2] == 1 and matrix.strides[-1] != 1


def pitch_alignment(matrix: Operand) -> int:
    """The bytes that divide the address of every row, or every column if the matrix is transposed."""
    return matrix.line_alignment(-2 if is_transposed(matrix) else -1)
