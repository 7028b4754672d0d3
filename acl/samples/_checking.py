"""Random inputs for a sample, and how far a result is from float64."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from acl.core import CODES, FLOATS, Array, DataType
from acl.samples._form import Grid
from acl.samples._sample import Sample
from acl.samples._weights import representable

_TOLERANCES = {"f32": 1e-5, "f16": 2e-3, "bf16": 1.6e-2}
_DEEPEST_WITHIN_TOLERANCE = 1024  # past this, the rounding of f32 sums grows with the root of their length
_LOOSEST_F32 = 1e-4
PERIOD = 1_000_003  # large inputs repeat this many numbers; it is prime, so rows still differ
_WHOLE_FLOPS = 1 << 22
_SPOTS = 5  # along each axis of a larger result


def random_values(shape: tuple[int, ...], dtype: DataType, seed: int) -> Array:
    """Normally distributed, or codes evenly. With one seed, a longer array starts with a shorter one."""
    return np.resize(_block(dtype, seed)[: math.prod(shape)], shape)


def random_inputs(sample: Sample) -> list[Array]:
    inputs = [random_values(shape, sample.data_type, at) for at, shape in enumerate(sample.definition.shapes)]
    return [*inputs[:-1], representable(inputs[-1])] if sample.definition.format else inputs


def tolerance_of(sample: Sample) -> float:
    if sample.data_type in CODES:
        return 0
    of_sums = _TOLERANCES["f32"] * math.sqrt(sample.definition.depth / _DEEPEST_WITHIN_TOLERANCE)
    return max(_TOLERANCES[sample.dtype], min(of_sums, _LOOSEST_F32))


def least_step(dtype: DataType) -> float:
    """The gap between subnormal numbers, among which a long softmax in f16 ends up."""
    return 0 if dtype in CODES else float(np.ones((), f"u{dtype.itemsize}").view(dtype.numpy))


def junk(dtype: DataType) -> float:
    """What a result is filled with beforehand, so that an element which is never written shows."""
    return math.nan if dtype in FLOATS else -(1 << 31)


class Expected:
    """The float64 result: all of a small one, and of a larger one a grid that includes its corners."""

    def __init__(self, sample: Sample, inputs: Sequence[Array]) -> None:
        form = sample.definition
        self._grid: Grid = [
            np.arange(size) if sample.flops <= _WHOLE_FLOPS else spots(size, _SPOTS) for size in form.result
        ]
        self._values, self._step = form.reference(self._grid, *inputs), least_step(sample.data_type)
        self.scale = max(float(np.abs(self._values).max()), form.scale, self._step)

    def error(self, result: Array) -> float:
        """The largest, over the largest element. Infinite if one is not finite."""
        errors = np.abs(result[np.ix_(*self._grid)].astype(np.float64) - self._values)
        return (
            max(0.0, float(errors.max()) - self._step) / self.scale if np.isfinite(errors).all() else math.inf
        )


def spots(size: int, most: int) -> Array:
    """Indices that include both ends."""
    if size <= most:
        return np.arange(size)
    inner = np.random.default_rng(size).choice(size - 2, most - 2, replace=False) + 1
    return np.array([0, *sorted(inner), size - 1])


@cache
def _block(dtype: DataType, seed: int) -> Array:
    random = np.random.default_rng(seed)
    values = (
        random.integers(-128, 128, PERIOD) if dtype in CODES else random.standard_normal(PERIOD, np.float32)
    )
    return values.astype(dtype.numpy)
