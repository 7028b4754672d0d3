"""Scratch operands for a sample, and a check of the whole output that costs one pass over it.

The first output for each sample is held against float64 NumPy. Later ones must have the same digest.
"""

import math
from collections.abc import Callable

import numpy as np

from acl import configs
from acl.core import Array, TensorDescriptor, ceil_div, round_up
from acl.runtime import ClQueue, stream_of
from acl.samples import Expected, Sample, least_step, program_of, random_inputs, tolerance_of
from acl.tuning._operands import NOT_FINITE, TYPE_CODES, BaseOperands

_PARTS = 1 << 14  # of a digest


class SampleOperands(BaseOperands[Sample, tuple[Array, float]]):
    kernel_name = "digest"

    def configure(self, config: str) -> Callable[..., object]:
        context, bodies = self._context, [each._body for each in (*self.inputs, self.out)]
        inputs = [each.descriptor for each in self.inputs]
        program = program_of(context._engine, self._problem.definition, inputs, configs.parse(config))
        program.plan(())

        def call(queue: ClQueue | None = None) -> None:
            program.run(stream_of(queue, context), bodies)

        return call

    def fault(self) -> str | None:
        sample, (sums, squares) = self._problem, self._digest()
        if not np.isfinite(squares).all():
            return NOT_FINITE
        tolerance = max(tolerance_of(sample), self._least_tolerance)
        if sample not in self._expected:
            expected = Expected(sample, random_inputs(sample))
            if (error := expected.error(self.out.numpy())) > tolerance:
                return f"the relative error is up to {error:.1e}"
            self._expected[sample] = sums, expected.scale
        known, scale = self._expected[sample]
        rounding = 2 * least_step(sample.data_type) * math.sqrt(ceil_div(self.out.size, _PARTS))
        errors = (np.abs(sums - known) - rounding) / np.maximum(np.sqrt(squares), scale)
        return f"the relative error is up to {errors.max():.1e}" if errors.max() > 3 * tolerance else None

    def _digest(self) -> Array:
        context, size = self._context, self.out.size
        parts = min(_PARTS, size)
        each = ceil_div(size, parts)
        sums = context.create_tensor(TensorDescriptor((2, parts), "f32"))
        context.default_queue.launch(
            *(self._kernel, round_up(parts, self._group), self._group, self.out, sums),
            np.int32(TYPE_CODES[self.out.dtype]),
            *map(np.int64, (size, parts, each, *((each, 1) if context.device.is_cpu else (1, parts)))),
        )
        return sums.numpy()
