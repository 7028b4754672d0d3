"""Comparing results with float64 NumPy, and operands that notice stray writes."""

import numpy as np

import acl
from acl.kernels.gemm._kind import GEMM

TOLERANCES = {"float32": 1e-5, "float16": 1e-3, "bfloat16": 8e-3}
FLOATS = tuple(TOLERANCES)
GENERAL_FAMILIES = [name for name, family in GEMM.families.items() if not family.is_specialist]
GENERAL_FAMILIES.remove("cpu-integer")  # it takes no floats


def random(shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(acl.DataType(dtype).numpy)


def small_integers(shape, dtype="float32", seed=0):
    """-1, 0 and 1: their sums are exact in every floating type, up to a depth of a few thousand."""
    values = np.random.default_rng(seed).integers(-1, 2, shape)
    return np.asarray(values, np.float32).astype(acl.DataType(dtype).numpy)


def wide(array):
    return np.asarray(array).astype(np.float64)


def assert_close(result, expected, tolerance=None):
    """The relative error, in the Frobenius norm, is under the bound for the result's type."""
    result = np.asarray(result)
    assert result.shape == np.shape(expected)
    error = np.linalg.norm((wide(result) - expected).ravel()) / (np.linalg.norm(np.ravel(expected)) or 1)
    assert error < (tolerance or TOLERANCES[result.dtype.name])


class Guarded:
    """A tensor inside a buffer of NaN (or 77), `offset` elements in and with `padding` after each line."""

    def __init__(self, ctx, values, *, transposed=False, padding=0, offset=16):
        stored = np.swapaxes(values, -1, -2) if transposed else values
        shape = (*stored.shape[:-1], stored.shape[-1] + padding)
        inside = slice(offset, offset + int(np.prod(shape)))

        def view(buffer):
            lines = buffer[inside].reshape(shape)[..., : stored.shape[-1]]
            return lines.mT if transposed else lines

        self._view, self._fill = view, 77 if values.dtype.kind in "iu" else np.nan
        host = np.full(inside.stop + 64, self._fill, values.dtype)
        view(host)[...] = values
        self._buffer = ctx.tensor(host)
        self.tensor = view(self._buffer)

    def read(self):
        """The values, once it is certain that nothing around them was written."""
        host = self._buffer.numpy()
        values = self._view(host).copy()
        self._view(host)[...] = self._fill
        np.testing.assert_array_equal(wide(host), self._fill)
        return values
