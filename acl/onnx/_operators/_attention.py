"""Attention, as the passes find it spelled out."""

import numpy as np

from acl import ops
from acl.onnx._operators._normalization import softmax
from acl.onnx._operators._products import matmul
from acl.onnx._operators._registry import FLOAT, Site, operator
from acl.onnx._value import Value, apply


@operator("acl.Attend", FLOAT)
def attend(
    query: Value,
    transposed_key: Value,
    value: Value,
    mask: Value | None = None,
    query_scale: Value | None = None,
    key_scale: Value | None = None,
    /,
    *,
    site: Site,
    scale: float = 1.0,
    axis: int | None = None,
) -> Value:
    """The passes know no shapes, so those that the fused operator does not take are spelled out again."""
    operands = [query, transposed_key]
    for place, factor in enumerate((query_scale, key_scale)):
        if factor is not None and factor.is_known and factor.size == 1 and factor.ndim <= query.ndim:
            scale *= float(factor.array.item())
        elif factor is not None:
            operands[place] *= factor
    query, transposed_key = operands
    last = (1 if site.opset < 13 else -1) if axis is None else axis
    if last in (-1, query.ndim - 1) and _is_regular(query, transposed_key, value, mask):
        dtype = site.product_type(query, transposed_key, value)
        fused = [each.operand(dtype) for each in (query, transposed_key.swap_last(), value)]
        tensors = [None if each is None else each.tensor for each in (*fused, mask)]
        assert query.builder is not None
        if ops.attention.is_supported_op(query.builder.sketch.context, *tensors, scale=scale):
            return apply("attention", *fused, mask, scale=scale)
    scores = matmul(query, transposed_key, site=site) * scale
    return matmul(softmax(scores if mask is None else scores + mask, site=site, axis=axis), value, site=site)


def _is_regular(query: Value, transposed_key: Value, value: Value, mask: Value | None) -> bool:
    scores = (*query.shape[:-1], *transposed_key.shape[-1:])
    return (
        query.ndim > 2
        and query.shape[:-2] == transposed_key.shape[:-2] == value.shape[:-2]
        and (mask is None or np.broadcast_shapes(mask.shape, scores) == scores)
    )
