"""Scaled dot-product attention."""

import math
from functools import partial, reduce

from acl.core import (
    FLOATS,
    ArgumentTypeError,
    InvalidArgumentError,
    UnsupportedConfigError,
    broadcast_shapes,
    flag,
    real,
)
from acl.fusion import Operation
from acl.graph import (
    BOOL,
    F32,
    MAX_EXTENT,
    MAX_HEAD_SIZE,
    Attention,
    Rule,
    Tensor,
    apply,
    converted,
    floating,
    full,
    reshaped,
    spread,
    tensor,
)
from acl.ops import _reductions
from acl.ops._comparisons import compare

# Where a hidden NaN counts, hidden keys can be skipped only after a look for one. With few, that costs more.
_LEAST_CHECKED_KEYS = 512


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
    return _attention(q, k, v, mask, causal=causal, scale=scale, rule=Rule.ZERO_IF_EMPTY)


def _attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    *,
    scale: float | None,
    rule: Rule,
    causal: bool = False,
    fill: float = -math.inf,
) -> Tensor:
    if len({floating(name, x).dtype for name, x in (("q", q), ("k", k), ("v", v))}) > 1:
        raise ArgumentTypeError("q, k and v must have one type; convert with astype()")
    if min(len(x.shape) for x in (q, k, v)) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise InvalidArgumentError(
            "expected (..., queries, size), (..., keys, size) and (..., keys, value size)"
        )
    batch = broadcast_shapes(*(x.shape[:-2] for x in (q, k, v)))
    (queries, size), (keys, value_size) = q.shape[-2:], v.shape[-2:]
    if (
        not 0 < size <= MAX_HEAD_SIZE
        or value_size > MAX_HEAD_SIZE
        or max(keys, queries, math.prod(batch)) > MAX_EXTENT
    ):
        raise UnsupportedConfigError(
            f"sizes are 1 to {MAX_HEAD_SIZE}, and tokens and batches at most {MAX_EXTENT:,}"
        )
    inputs = [spread(x, (*batch, *x.shape[-2:])) for x in (q, k, v)]
    if mask is not None:
        if tensor("mask", mask).dtype not in (*FLOATS, BOOL):
            raise ArgumentTypeError(f"mask must be bool or floating, not {mask.dtype}")
        inputs.append(spread(mask, (*batch, queries, keys)))
    shape, factor = (*batch, queries, value_size), size**-0.5 if scale is None else real("scale", scale)
    if not keys:
        return full(shape, 0, q.dtype)
    causal = flag("causal", causal)
    is_checked = causal and rule is Rule.ZERO_IF_MASKED and keys >= _LEAST_CHECKED_KEYS
    if is_checked:
        inputs.append(_all_finite(q, k, v))
    return Attention(
        shape,
        q.dtype,
        tuple(inputs),
        scale=factor,
        causal=causal,
        rule=rule,
        fill=fill,
        is_checked=is_checked,
    )


def _all_finite(*tensors: Tensor) -> Tensor:
    parts = [_reductions.sum.define(apply("multiply", converted(x, F32), 0.0)) for x in tensors]
    return reshaped(compare("equal", reduce(partial(apply, "add"), parts), 0.0), (1,))


_attention.__name__ = attention.__name__  # as errors and profiles call it
attention_by_rule = Operation(_attention)  # for definitions other than ours, such as ONNX's
