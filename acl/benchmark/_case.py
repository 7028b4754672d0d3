"""The random operands of one shape, and a check of their product that is cheap at any size."""

import math
import sys
from functools import cached_property

import numpy as np

from acl.benchmark._shapes import Shape
from acl.core import CODES, Array, DataType, TensorDescriptor, product_type
from acl.runtime import ClContext, ClTensor
from acl.samples import junk, random_values, spots

_TOLERANCES = {DataType.FLOAT32: 1e-5, DataType.FLOAT16: 1e-3, DataType.BFLOAT16: 8e-3}
_DEEPEST_WITHIN_TOLERANCE = 16384  # past this k, the rounding of f32 sums grows with its square root


class Case:
    """`stored_a` and `stored_b` are dense host arrays, as they lie in memory; `a` and `b` are on the device.

    Results are compared on `rows`, which index the output as a matrix of batch * m rows.
    """

    def __init__(self, context: ClContext, shape: Shape, dtype: DataType) -> None:
        self.context, self.shape, self.dtype = context, shape, dtype
        m, n, k = shape.m, shape.n, shape.k
        batch = (shape.batch,) if shape.batch > 1 else ()
        self.out_shape = (*batch, m, n)
        # Device memory comes first: a shape that is too large fails there at once.
        a = context.create_tensor(TensorDescriptor(batch + ((k, m) if shape.trans_a else (m, k)), dtype))
        b = context.create_tensor(TensorDescriptor(batch + ((n, k) if shape.trans_b else (k, n)), dtype))
        a[...] = self.stored_a = random_values(a.shape, dtype, seed=1)
        b[...] = self.stored_b = random_values(b.shape, dtype, seed=2)
        self.a, self.b = a.mT if shape.trans_a else a, b.mT if shape.trans_b else b

        self._batches, self._rows, self._columns = (
            spots(*each).tolist() for each in ((shape.batch, 3), (m, 24), (n, 128))
        )
        self.rows = [each * m + row for each in self._batches for row in self._rows]

    @property
    def host_operands(self) -> tuple[Array, Array]:
        a, b = self.stored_a, self.stored_b
        return a.mT if self.shape.trans_a else a, b.mT if self.shape.trans_b else b

    @property
    def tolerance(self) -> float:
        if self.dtype in CODES:
            return sys.float_info.min  # only an error of 0 is less
        growth = max(1.0, math.sqrt(self.shape.k / _DEEPEST_WITHIN_TOLERANCE))
        return max(_TOLERANCES[self.dtype], _TOLERANCES[DataType.FLOAT32] * growth)

    def new_output(self) -> ClTensor:
        """Junk in the rows that are checked, since pooled memory may hold an earlier right answer."""
        out = self.context.create_tensor(TensorDescriptor(self.out_shape, product_type(self.dtype)))
        matrix = out.reshape(-1, self.shape.n)
        for row in self.rows:
            matrix[row] = junk(out.dtype)
        return out

    def read(self, out: ClTensor) -> Array:
        matrix = out.reshape(-1, self.shape.n)
        return np.stack([matrix[row].numpy() for row in self.rows])

    def error(self, rows: Array) -> float:
        """The relative error, in the Frobenius norm, of sampled columns. Infinite if any is not finite."""
        wide = rows.astype(np.float64)
        if not np.isfinite(wide).all():
            return math.inf
        expected = self._expected
        # A handful of sums may all be near 0 by chance, so their typical size is a floor.
        scale = max(np.square(expected).sum(), expected.size * self.shape.k)
        return math.sqrt(np.square(wide[:, self._columns] - expected).sum() / scale)

    @cached_property
    def _expected(self) -> Array:
        a, b = (each if each.ndim == 3 else each[None] for each in self.host_operands)
        # einsum, unlike matmul, leaves no BLAS threads spinning into the next measurement.
        return np.concatenate(
            [
                np.einsum("ik,kj->ij", _wide(a[each][self._rows]), _wide(b[each][:, self._columns]))
                for each in self._batches
            ]
        )


def _wide(array: Array) -> Array:
    return array.astype(np.float64, order="C")
