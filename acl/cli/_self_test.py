"""What `acl devices --check` runs: a small case of each kind of kernel, against float64 NumPy."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

import acl
from acl import ops
from acl.core import FLOATS, Array
from acl.kernels import GEMM, make_config, objection

_Case = Callable[[acl.ClContext], tuple[acl.ClTensor, Array]]  # our result, and NumPy's
_TOLERANCES = {"f32": 1e-5, "f16": 2e-3, "bf16": 1.6e-2}


@dataclass(frozen=True)
class Finding:
    name: str
    error: float | None  # the largest, over the largest element; None if there is no finite answer
    problem: str | None


def self_test(context: acl.ClContext) -> Iterator[Finding]:
    """Each finding as it is made, so that a driver's crash shows how far it got."""
    for name, case in _cases(context.device):
        try:
            ours, exact = case(context)
            error = float(abs(ours.numpy().astype(float) - exact).max() / abs(exact).max())
        except acl.AclError as fault:
            yield Finding(name, None, " ".join(str(fault).split()))
            continue
        problem = None if error <= _TOLERANCES[FLOATS[ours.dtype]] else "the answer is wrong"
        yield Finding(name, error if math.isfinite(error) else None, problem)


def _cases(device: acl.DeviceInfo) -> Iterator[tuple[str, _Case]]:
    for dtype, short in FLOATS.items():
        yield f"gemm, {short}", partial(_product, dtype=dtype, config=None)
    for family in GEMM.families:
        config = make_config(family, ())
        if dtype_ := next((each for each in FLOATS if not objection(config, each, device)), None):
            yield f"gemm, {FLOATS[dtype_]}, {family}", partial(_product, dtype=dtype_, config=str(config))
    yield from [("elementwise", _chain), ("layer norm", _norm), ("convolution", _convolution)]
    for dtype in (acl.DataType.FLOAT32, acl.DataType.FLOAT16):
        yield f"attention, {FLOATS[dtype]}", partial(_attention, dtype=dtype)


def _operands(
    context: acl.ClContext, *shapes: tuple[int, ...], dtype: acl.DataType = acl.DataType.FLOAT32
) -> tuple[list[acl.ClTensor], list[Array]]:
    random = np.random.default_rng(0)
    tensors = [context.tensor(random.standard_normal(shape), dtype) for shape in shapes]
    return tensors, [each.numpy().astype(float) for each in tensors]


def _product(context: acl.ClContext, dtype: acl.DataType, config: str | None) -> tuple[acl.ClTensor, Array]:
    (left, right), (a, b) = _operands(context, (67, 131), (131, 83), dtype=dtype)
    return acl.gemm(left, right, config=config), a @ b


def _chain(context: acl.ClContext) -> tuple[acl.ClTensor, Array]:
    tensors, (x, y) = _operands(context, (67, 83), (83,))
    return acl.fuse(lambda x, y: ops.tanh(x * y) + ops.exp(x))(*tensors), np.tanh(x * y) + np.exp(x)


def _norm(context: acl.ClContext) -> tuple[acl.ClTensor, Array]:
    tensors, (x,) = _operands(context, (7, 1003))
    exact = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    return ops.layer_norm(*tensors), exact


def _convolution(context: acl.ClContext) -> tuple[acl.ClTensor, Array]:
    (images, weight), (x, w) = _operands(context, (2, 9, 11, 8), (20, 3, 3, 8))
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))
    return ops.conv2d(images, weight), np.einsum("nyxchw,ohwc->nyxo", windows, w)


def _attention(context: acl.ClContext, dtype: acl.DataType) -> tuple[acl.ClTensor, Array]:
    (queries, keys, values), (q, k, v) = _operands(context, *[(2, 70, 64)] * 3, dtype=dtype)
    weights = np.exp(q @ k.mT / 8)
    return ops.attention(queries, keys, values), weights / weights.sum(-1, keepdims=True) @ v
