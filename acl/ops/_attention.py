"""Scaled dot-product attention."""

import math

from acl.core._checks import flag, real
from acl.core._dtypes import FLOATS
from acl.core._errors import ArgumentTypeError, InvalidArgumentError, UnsupportedConfigError
from acl.fusion._nodes import Attention
from acl.fusion._operation import Operation
from acl.kernels.attention._launch import MAX_SIZE
from acl.kernels.gemm._problem import MAX_EXTENT
from acl.ops._build import BOOL, Tensor, floating, full, joint_shape, spread, tensor


@Operation
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """softmax(q @ k.mT * scale + mask) @ v, without storing the scores. Tensors are (..., tokens, size).

    A float mask is added to the scores, and a bool mask keeps those where it is true. With `causal`, query
    i sees keys 0 to i. A query that sees no key gives zeros. `scale` is 1 / sqrt(size) unless given.
    """
    if len({floating(name, x).dtype for name, x in (("q", q), ("k", k), ("v", v))}) > 1:
        raise ArgumentTypeError("q, k and v must have one type; convert with astype()")
    if min(len(x.shape) for x in (q, k, v)) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise InvalidArgumentError(
            "expected (..., queries, size), (..., keys, size) and (..., keys, value size)"
        )
    batch = joint_shape(*(x.shape[:-2] for x in (q, k, v)))
    (queries, size), (keys, value_size) = q.shape[-2:], v.shape[-2:]
    if not 0 < size <= MAX_SIZE or value_size > MAX_SIZE or max(keys, queries, math.prod(batch)) > MAX_EXTENT:
        raise UnsupportedConfigError(
            f"sizes are 1 to {MAX_SIZE}, and tokens and batches at most {MAX_EXTENT:,}"
        )
    inputs = [spread(x, (*batch, *x.shape[-2:])) for x in (q, k, v)]
    if mask is not None:
        if tensor("mask", mask).dtype not in (*FLOATS, BOOL):
            raise ArgumentTypeError(f"mask must be bool or floating, not {mask.dtype}")
        inputs.append(spread(mask, (*batch, queries, keys)))
    shape, factor = (*batch, queries, value_size), size**-0.5 if scale is None else real("scale", scale)
    if not keys:
        return full(shape, 0, q.dtype)
    return Attention(shape, q.dtype, tuple(inputs), scale=factor, causal=flag("causal", causal))
