"""Products with quantised weights, and weights that a format holds exactly."""

import math
from typing import Any

import numpy as np

from acl.core import STEP_COLUMNS, Array, InvalidArgumentError, QuantizedDescriptor, TensorDescriptor
from acl.kernels import Codes
from acl.runtime import ClTensor, Context, QuantizedTensor, upload_weights
from acl.samples._form import Form, Grid, taken

WEIGHT_TYPES = {"q4_0": 4, "q8_0": 8}  # that can be timed, with their bits
_STEP, _MOST_STEPS = 0.25, 7


def product(rows: int, columns: int, depth: int, bits: int = 4) -> Form:
    """x @ w.T. Its peers multiply by the decoded weights."""
    formats = {width: name for name, width in WEIGHT_TYPES.items()}
    if bits not in formats or depth % STEP_COLUMNS:
        raise InvalidArgumentError(
            f"bits is {bits} and depth {depth}; expected 4 or 8, and a multiple of {STEP_COLUMNS}"
        )

    def reference(at: Grid, x: Array, w: Array) -> Array:
        return np.asarray(np.einsum("ik,jk->ij", taken(x, at[0]), taken(w, at[1])))

    def torch(torch: Any, x: Any, w: Any) -> Any:
        return [lambda: x @ w.T]

    return Form(
        shapes=[(rows, depth), (columns, depth)],
        result=(rows, columns),
        function=lambda ops, x, w: ops.matmul(x, ops.transpose(w)),
        reference=reference,
        torch=torch,
        onnx="y = Gemm<transB=1>(x0, x1)",
        weights=1,
        format=formats[bits],
        operations=2 * rows * columns * depth,
        depth=depth,
        scale=math.sqrt(depth),
    )


def representable(values: Array) -> Array:
    """The nearest that `tensor_of` can make weights of."""
    return np.clip(np.rint(values / _STEP) * _STEP, -_MOST_STEPS * _STEP, _MOST_STEPS * _STEP).astype(
        values.dtype
    )


def tensor_of(context: Context, descriptor: TensorDescriptor, values: Array) -> ClTensor:
    """Quantised if the descriptor is. The scales' signs alternate, so that a wrong scale shows."""
    if not isinstance(descriptor, QuantizedDescriptor):
        return context.tensor(values)
    rows, blocks = values.shape[0], values.shape[1] // STEP_COLUMNS
    signs = (1 - 2 * ((np.arange(rows)[:, None] + np.arange(blocks)) % 2)).astype(np.int8)
    steps = (values.astype(np.float32) / _STEP).astype(np.int8).reshape(rows, blocks, -1)
    matrices = (steps * signs[..., None]).reshape(rows, -1).view(np.uint8), (signs * _STEP).astype(np.float16)
    codes = Codes(8, int(descriptor._format.zero))
    return QuantizedTensor(context, upload_weights(context._open_engine(), descriptor, codes, matrices))
