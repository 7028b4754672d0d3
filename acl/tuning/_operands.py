"""Scratch operands for any problem, and a check of the whole output that costs one pass over it.

For a vector v of signs, out @ v must be a @ (b @ v). The output is filled with NaN beforehand, so an
element that is never written shows as well.
"""

import math
from functools import cache

import numpy as np
import pyopencl as cl

from acl.codegen import read_template
from acl.core import Array, DataType, TensorDescriptor, byte_range, ceil_div, element_strides, round_up
from acl.runtime import Body, ClTensor, Context, driver
from acl.tuning._problem import Problem

_TYPE_CODES = {DataType.FLOAT32: 0, DataType.FLOAT16: 1, DataType.BFLOAT16: 2}
_TOLERANCES = {DataType.FLOAT32: 1e-5, DataType.FLOAT16: 1e-3, DataType.BFLOAT16: 8e-3}
_FAST_MATH_TOLERANCE = 2e-3
_DEEPEST_WITHIN_TOLERANCE = 4096  # past this k, the rounding of f32 sums grows with its square root
_BLOCK = 1_000_003  # inputs repeat this many random numbers; it is prime, so rows still differ
_PIECE = 256


def own_kernel(context: Context, name: str) -> cl.Kernel:
    return context.compile_context.create_kernel(name, "checksum", read_template(__package__, "checksum.cl"))


class Operands:
    """`select` makes `a`, `b` and `out` views, for one problem, of buffers that all problems share."""

    a: ClTensor
    b: ClTensor
    out: ClTensor

    def __init__(self, context: Context, fast_math: bool) -> None:
        self._context, self._fast_math = context, fast_math
        self._kernel = own_kernel(context, "checksum")
        self._group = min(64, context.compile_context.max_work_group_size(self._kernel))
        self._buffers: dict[tuple[str, DataType], ClTensor] = {}
        self._expected: dict[Problem, Array] = {}

    def select(self, problem: Problem) -> None:
        self._problem = problem
        self.a, self.b, self.out = map(self._view, ("a", "b", "out"), problem.descriptors())
        signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), problem.n)
        self._signs = self._context.tensor(signs)
        if problem not in self._expected:
            inner = self._context.tensor(self._times(self.b, self._signs), "float32")
            self._expected[problem] = self._times(self.a, inner)

    def poison(self) -> None:
        queue = self._context.default_queue
        with driver("fill the output"):
            size = round_up(self.out.nbytes, 4)
            cl.enqueue_fill_buffer(queue.cl_queue, self.out.cl_mem, np.full(4, 0xFF, np.uint8), 0, size)
        queue.finish()

    def fault(self) -> str | None:
        """What is wrong with the output, if anything."""
        problem = self._problem
        sums, expected = self._times(self.out, self._signs), self._expected[problem]
        if not np.isfinite(sums).all():
            return "part of the output is unwritten or not finite"
        errors = np.abs(sums - expected) / np.maximum(np.abs(expected), math.sqrt(problem.n * problem.k))
        tolerance = max(
            _TOLERANCES[problem.data_type],
            _TOLERANCES[DataType.FLOAT32] * math.sqrt(problem.k / _DEEPEST_WITHIN_TOLERANCE),
            _FAST_MATH_TOLERANCE * self._fast_math,
        )
        if errors.mean() > tolerance or errors.max() > 3 * tolerance:
            return f"the relative error is up to {errors.max():.1e}"
        return None

    def discard(self) -> None:
        """Start again from new buffers, since a kernel that went wrong may have written anywhere."""
        self._buffers.clear()

    def _view(self, name: str, descriptor: TensorDescriptor) -> ClTensor:
        dtype = descriptor.dtype
        size = round_up(byte_range(descriptor)[1], 4) // dtype.itemsize
        if (name, dtype) not in self._buffers or self._buffers[name, dtype].size < size:
            self._buffers.pop((name, dtype), None)
            buffer = self._context.create_tensor(TensorDescriptor(size, dtype))
            if name != "out":
                for start in range(0, size, _BLOCK):
                    buffer[start : start + _BLOCK] = _random_block(name, dtype)[: size - start]
            self._buffers[name, dtype] = buffer
        return ClTensor(self._context, Body(descriptor, self._buffers[name, dtype]._body.storage))

    def _times(self, matrix: ClTensor, vectors: ClTensor) -> Array:
        batch, rows, columns = (1, *matrix.shape)[-3:]
        strides = (0, *element_strides(matrix.descriptor))[-3:]
        sums = self._context.create_tensor(TensorDescriptor((batch, rows, ceil_div(columns, _PIECE)), "f32"))
        sizes = *strides, columns * (vectors.ndim > 1), rows, columns, _PIECE, sums.size
        self._context.default_queue.launch(
            *(self._kernel, round_up(sums.size, self._group), self._group, matrix, vectors, sums),
            *(np.int32(_TYPE_CODES[matrix.dtype]), *map(np.int64, sizes)),
        )
        with np.errstate(invalid="ignore"):
            return np.asarray(sums.numpy().sum(axis=-1, dtype=np.float64))


@cache
def _random_block(name: str, dtype: DataType) -> Array:
    return np.random.default_rng(ord(name)).standard_normal(_BLOCK, np.float32).astype(dtype.numpy)
