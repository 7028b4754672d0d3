"""Scratch operands for any problem, and a check of a whole product that costs one pass over it.

For a vector v of signs, out @ v must be a @ (b @ v). The output is filled with NaN beforehand, so an
element that is never written shows as well.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

import numpy as np
import pyopencl as cl

from acl import configs
from acl.codegen import read_template
from acl.core import (
    CODES,
    Array,
    DataType,
    QuantizedDescriptor,
    TensorDescriptor,
    byte_range,
    ceil_div,
    element_strides,
    round_up,
)
from acl.operators import Gemm
from acl.runtime import Body, ClTensor, Context, driver
from acl.samples import PERIOD, IntegerGemm, Sample, random_values, representable, tensor_of
from acl.tuning._problem import Problem

TYPE_CODES = {
    DataType.FLOAT32: 0,
    DataType.FLOAT16: 1,
    DataType.BFLOAT16: 2,
    DataType.INT8: 3,
    DataType.INT32: 4,
}
_TOLERANCES = {DataType.FLOAT32: 1e-5, DataType.FLOAT16: 1e-3, DataType.BFLOAT16: 8e-3}
_FAST_MATH_TOLERANCE = 2e-3
_DEEPEST_WITHIN_TOLERANCE = 4096  # past this k, the rounding of f32 sums grows with its square root
_PIECE = 256
_CODE_VARIANCE = 256**2 / 12
NOT_FINITE = "part of the output is unwritten or not finite"

P = TypeVar("P", Problem, Sample)
E = TypeVar("E")


def own_kernel(context: Context, name: str) -> cl.Kernel:
    return context.compile_context.create_kernel(name, "checksum", read_template(__package__, "checksum.cl"))


class BaseOperands(ABC, Generic[P, E]):
    """`select` makes `inputs` and `out` views, for one problem, of buffers that all problems share."""

    kernel_name: str
    _problem: P

    def __init__(self, context: Context, fast_math: bool) -> None:
        self._context, self._least_tolerance = context, _FAST_MATH_TOLERANCE * fast_math
        self._kernel = own_kernel(context, self.kernel_name)
        self._group = min(64, context.compile_context.max_work_group_size(self._kernel))
        self._buffers: dict[tuple[int | None, DataType], ClTensor] = {}
        self._weights: ClTensor | None = None  # the latest quantised ones
        self._expected: dict[P, E] = {}

    def select(self, problem: P) -> None:
        *inputs, out = problem.descriptors()
        self._problem = problem
        self.inputs, self.out = [self._view(*each) for each in enumerate(inputs)], self._view(None, out)

    @abstractmethod
    def configure(self, config: str) -> Callable[..., object]:
        """A call that runs the problem, and takes `queue=`. Nothing has run yet."""

    def prepare(self) -> None:
        """Do any work on constants for the latest call, which should not be timed."""

    @abstractmethod
    def fault(self) -> str | None:
        """What is wrong with the output, if anything."""

    def poison(self) -> None:
        queue = self._context.default_queue
        with driver("fill the output"):
            size = round_up(self.out.nbytes, 4)
            cl.enqueue_fill_buffer(queue.cl_queue, self.out.cl_mem, np.full(4, 0xFF, np.uint8), 0, size)
        queue.finish()

    def discard(self) -> None:
        """Start again from new buffers, since a kernel that went wrong may have written anywhere."""
        self._buffers.clear()
        self._weights = None

    def _view(self, place: int | None, descriptor: TensorDescriptor) -> ClTensor:
        dtype = descriptor.dtype
        if place is not None and isinstance(descriptor, QuantizedDescriptor):
            if self._weights is None or self._weights.descriptor != descriptor:
                values = representable(random_values(descriptor.shape, dtype, place))
                self._weights = tensor_of(self._context, descriptor, values)
            return self._weights
        size = round_up(byte_range(descriptor)[1], 4) // dtype.itemsize
        if (place, dtype) not in self._buffers or self._buffers[place, dtype].size < size:
            self._buffers.pop((place, dtype), None)
            buffer = self._context.create_tensor(TensorDescriptor(size, dtype))
            if place is not None:
                block = random_values((min(size, PERIOD),), dtype, place)
                for start in range(0, size, PERIOD):
                    buffer[start : start + PERIOD] = block[: size - start]
            self._buffers[place, dtype] = buffer
        return ClTensor(self._context, Body(descriptor, self._buffers[place, dtype]._body.storage))


class Operands(BaseOperands[Problem, Array]):
    """For products."""

    kernel_name = "checksum"
    _pack: Callable[[], object]

    def select(self, problem: Problem) -> None:
        super().select(problem)
        self.a, self.b = self.inputs
        signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), problem.n)
        self._signs = self._context.tensor(signs)
        if problem not in self._expected:
            inner = self._context.tensor(self._times(self.b, self._signs), "float32")
            self._expected[problem] = self._times(self.a, inner)

    def configure(self, config: str) -> Callable[..., object]:
        a, b, constant = self.a, self.b, self._problem.const_rhs
        if a.dtype in CODES:
            product = IntegerGemm(self._context, a.descriptor, b.descriptor, constant, configs.parse(config))
            call = self._pack = partial(product, a, b, out=self.out)  # its first run packs
            return call
        gemm = Gemm(self._context, a.descriptor, b.descriptor, constant_rhs=constant, config=config)
        self._pack = partial(gemm.prepare, b)
        return partial(gemm, a, b, out=self.out)

    def prepare(self) -> None:
        if self._problem.const_rhs:
            self._pack()

    def fault(self) -> str | None:
        problem = self._problem
        sums, expected = self._times(self.out, self._signs), self._expected[problem]
        if not np.isfinite(sums).all():
            return NOT_FINITE
        typical = math.sqrt(problem.n * problem.k) * (_CODE_VARIANCE if problem.data_type in CODES else 1)
        errors = np.abs(sums - expected) / np.maximum(np.abs(expected), typical)
        tolerance = max(
            _TOLERANCES.get(problem.data_type, 0),
            _TOLERANCES[DataType.FLOAT32] * math.sqrt(problem.k / _DEEPEST_WITHIN_TOLERANCE),
            self._least_tolerance,
        )
        if errors.mean() > tolerance or errors.max() > 3 * tolerance:
            return f"the relative error is up to {errors.max():.1e}"
        return None

    def _times(self, matrix: ClTensor, vectors: ClTensor) -> Array:
        batch, rows, columns = (1, *matrix.shape)[-3:]
        strides = (0, *element_strides(matrix.descriptor))[-3:]
        sums = self._context.create_tensor(TensorDescriptor((batch, rows, ceil_div(columns, _PIECE)), "f32"))
        sizes = *strides, columns * (vectors.ndim > 1), rows, columns, _PIECE, sums.size
        self._context.default_queue.launch(
            *(self._kernel, round_up(sums.size, self._group), self._group, matrix, vectors, sums),
            *(np.int32(TYPE_CODES[matrix.dtype]), *map(np.int64, sizes)),
        )
        with np.errstate(invalid="ignore"):
            return np.asarray(sums.numpy().sum(axis=-1, dtype=np.float64))
