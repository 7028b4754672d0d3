"""A matrix product as the kernel families see it, and the epilogue that follows it."""

import math
from dataclasses import dataclass
from typing import Protocol

from acl.codegen import Operand, Sampler, TemplateWriter, Vector, write_activation
from acl.core import DataType
from acl.graph import ActivationFunction
from acl.kernels.gemm._window import WindowLoader


class Epilogue(Protocol):
    """What happens to the product between the accumulators and memory."""

    def write(self, writer: TemplateWriter, value: Vector, at: Sampler) -> Vector:
        """Write the code that turns the float sums at `at` into the tile to store."""


@dataclass(frozen=True)
class LinearEpilogue:
    """activation(alpha * value + beta * c + bias). `c` and `bias` are walked like the output."""

    alpha: float = 1.0
    beta: float = 0.0
    c: Operand | None = None
    bias: Operand | None = None
    activation: ActivationFunction | None = None

    def write(self, writer: TemplateWriter, value: Vector, at: Sampler) -> Vector:
        scalar = writer.variables.scalar
        terms = [value.name if self.alpha == 1 else f"{scalar('alpha', 'float', self.alpha)} * {value.name}"]
        if self.c is not None:
            terms.append(f"{scalar('beta', 'float', self.beta)} * {writer.load_once(self.c, at).name}")
        if self.bias is not None:
            terms.append(writer.load_once(self.bias, at).name)
        if terms != [value.name]:
            value = writer.declare("combined", DataType.FLOAT32, value.width, " + ".join(terms))
        return value if self.activation is None else write_activation(self.activation, writer, value)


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
    epilogue: Epilogue = LinearEpilogue()
    constant_rhs: bool = False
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
        return math.gcd(self.a.line_alignment(-1), self.window.channels * self.a.dtype.itemsize)

    @property
    def splits_pairs(self) -> bool:
        """Whether the output has dense rows, but so unaligned that two neighbours need two stores."""
        return self.out.strides[-1] == 1 and self.out.line_alignment(-1) == self.out.dtype.itemsize

    @property
    def dtype(self) -> DataType:
        return self.a.dtype

    @property
    def batches(self) -> int:
        return math.prod(self.batch)


def is_transposed(matrix: Operand) -> bool:
    """Whether neighbours in memory are in one column rather than in one row."""
    return matrix.strides[-2] == 1 and matrix.strides[-1] != 1


def pitch_alignment(matrix: Operand) -> int:
    """The bytes that divide the address of every row, or every column if the matrix is transposed."""
    return matrix.line_alignment(-2 if is_transposed(matrix) else -1)
