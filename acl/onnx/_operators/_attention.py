"""Attention: ONNX's operators, and the one that the passes find spelled out."""

import math
from typing import Literal

import numpy as np

from acl.core import InvalidArgumentError
from acl.graph import MAX_HEAD_SIZE, Rule
from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._operators._normalization import softmax
from acl.onnx._operators._products import matmul
from acl.onnx._operators._registry import FLOAT, Extents, Flag, Site, operator
from acl.onnx._operators._shapes import reshape
from acl.onnx._value import Value, apply, concat, each, pad, positions
from acl.ops import attention_by_rule


@operator("acl.Attend", FLOAT)
def attend(
    query: Value,
    transposed_key: Value,
    value: Value,
    query_scale: Value | None,
    key_scale: Value | None,
    factor: Value | None,
    divisor: Value | None,
    hidden: Value | None,
    kept: Value | None,
    bias: Value | None,
    mask: Value | None,
    split: Extents | None,
    joined: Extents | None,
    /,
    *,
    site: Site,
    fill: float,
    guarded: bool,
    allowzero: tuple[Flag, ...] = (),
    axis: int | None = None,
) -> Value:
    """The passes know no shapes, so this spells it out again, and then uses the fused operator if it can."""
    operands, scale = [query, transposed_key], 1.0
    for place, each_scale in enumerate((query_scale, key_scale)):
        if each_scale is not None and _can_move(each_scale, operands[place]):
            scale *= float(each_scale.array.item())
        elif each_scale is not None:
            operands[place] *= each_scale
    query, transposed_key = operands
    if factor is not None and _can_move(factor, query):
        scale, factor = scale * float(factor.array.item()), None
    if divisor is not None and _can_move(divisor, query):
        scale, divisor = scale / float(divisor.array.item()), None
    if hidden is not None:
        kept = each("logical_not", hidden)
    scores = matmul(query, transposed_key, site=site) * scale
    if factor is not None:
        scores *= factor
    if divisor is not None:
        scores /= divisor
    if kept is not None:
        scores = each("where", kept, scores, kept.known(fill, np.float32))
    if bias is not None:
        scores += bias
    shape = batched = scores.shape
    if split is not None:
        batched = (scores := reshape(scores, split, allowzero=allowzero[0])).shape
    if mask is not None:
        scores += mask
    is_plain = factor is None and divisor is None and scores.shape == batched
    if joined is not None:
        scores = reshape(scores, joined, allowzero=allowzero[1])
        is_plain &= scores.shape == shape and batched[-3:] == shape[-3:] and _is_by_head(bias)
    last = (1 if site.opset < 13 else -1) if axis is None else axis
    if is_plain and last in (-1, query.ndim - 1) and _is_regular(query, transposed_key, value, shape):
        dtype = site.product_type(query, transposed_key, value)
        fused = [x.operand(dtype) for x in (query, transposed_key.swap_last(), value)]
        fused = [x.reshape((*batched[:-2], *x.shape[-2:])) if joined is not None else x for x in fused]
        if bias is not None and mask is not None:
            mask = mask.stored_as("float32") + (bias if joined is None else bias.reshape(bias.shape[-3:]))
        *tensors, added = (None if x is None else x.tensor for x in (*fused, kept, mask))
        rule = Rule.ZERO_IF_NAN if guarded else Rule.PLAIN
        options = {"added": added, "scale": scale, "fill": fill, "rule": rule}
        assert query.builder is not None
        if attention_by_rule.is_supported_op(query.builder.sketch.context, *tensors, **options):
            result = Value(attention_by_rule(*tensors, **options), query.builder)
            return result if joined is None else result.reshape((*shape[:-1], value.shape[-1]))
    weights = softmax(scores, site=site, axis=axis)
    return matmul(
        each("where", each("isnan", weights), 0.0, weights) if guarded else weights, value, site=site
    )


def is_moderate(scale: float) -> bool:
    """Whether it may be applied at another step. A far larger or smaller one moves the point of overflow."""
    return 2**-16 <= abs(scale) <= 2**16


def _can_move(factor: Value, operand: Value) -> bool:
    is_number = factor.is_known and factor.size == 1 and factor.ndim <= operand.ndim
    return is_number and is_moderate(float(factor.array.item()))


def _is_regular(query: Value, transposed_key: Value, value: Value, scores: tuple[int, ...]) -> bool:
    """Whether no mask has made more scores, and the three have the same batch axes."""
    return (
        query.ndim > 2
        and query.shape[:-2] == transposed_key.shape[:-2] == value.shape[:-2]
        and scores == (*query.shape[:-1], transposed_key.shape[-1])
    )


def _is_by_head(bias: Value | None) -> bool:
    return bias is None or math.prod(bias.shape[:-3]) == 1


def by_head(x: Value, heads: int) -> Value:
    """As (batch, heads, tokens, size)."""
    if x.ndim == 4:
        return x
    if x.ndim != 3 or heads < 1:
        raise InvalidArgumentError("expected 4 dimensions, or 3 and the number of heads")
    return x.reshape((*x.shape[:2], heads, x.shape[2] // heads)).transpose((0, 2, 1, 3))


def by_token(given: Value, y: Value) -> Value:
    batch, heads, tokens, size = y.shape
    return y if given.ndim == 4 else y.transpose((0, 2, 1, 3)).reshape((batch, tokens, heads * size))


def _capped(node: ModelNode, graph: ModelGraph) -> str | None:
    return "softcap" if node.attributes.get("softcap") else None


@operator(
    "Attention",
    FLOAT,
    outputs=3,
    check=_capped,
    has_function=True,
    note=f"Heads up to {MAX_HEAD_SIZE}. `softcap`, `nonpad_kv_seqlen` or a fourth output stores the scores",
)
def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    /,
    *,
    site: Site,
    is_causal: Flag = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: Literal[1, 10, 16] = 1,
) -> list[Value]:
    q, k, v = by_head(query, q_num_heads), by_head(key, kv_num_heads), by_head(value, kv_num_heads)
    offset = 0 if past_key is None else past_key.shape[2]
    k, v = (x if past is None else concat([past, x], 2) for past, x in ((past_key, k), (past_value, v)))
    queries, keys = q.shape[2], k.shape[2]
    if mask is not None and mask.shape[-1] < keys:
        widths = [*[(0, 0)] * (mask.ndim - 1), (0, keys - mask.shape[-1])]
        mask = pad(mask, widths, -math.inf if mask.is_float else False)

    # The kernel lines the queries up with the first keys, or given their number, with the last.
    causal = bool(is_causal) and (not offset or offset + queries == keys)
    bounds = {"greater_equal": -left_window_size} if left_window_size >= 0 else {}
    if (is_causal and not causal) or (not is_causal and right_window_size >= 0):
        bounds["less_equal"] = 0 if is_causal else right_window_size
    for comparison, bound in bounds.items():
        seen = each(comparison, positions(q, (keys,), 0), positions(q, (queries, 1), 0) + (offset + bound))
        mask = seen if mask is None else each("where", seen, mask, -math.inf if mask.is_float else False)

    operands = [x.operand(site.product_type(q, k, v)) for x in (q, k, v)]
    tensors = [None if x is None else x.tensor for x in (*operands, mask)]
    length = keys if causal and offset else None
    y = attention_by_rule(*tensors, length, causal=causal, scale=scale, rule=Rule.ZERO_IF_MASKED)
    return [by_token(query, Value(y, q.builder)), k, v]


@operator("RotaryEmbedding", FLOAT)
def rotate(
    given: Value,
    cosines: Value,
    sines: Value,
    places: Value | None = None,
    /,
    *,
    interleaved: Flag = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Value:
    x = by_head(given, num_heads)
    half = (rotary_embedding_dim or x.shape[3]) // 2
    tables = (table if places is None else apply("gather", table, places, 0) for table in (cosines, sines))
    cosine, sine = (table.reshape((table.shape[0], 1, table.shape[1], half, 1)) for table in tables)
    turned = x.cut(3, slice(2 * half)).reshape((*x.shape[:3], *((half, 2) if interleaved else (2, half))))
    pairs = turned if interleaved else turned.swap_last()
    pairs = pairs * cosine + pairs.cut(4, slice(None, None, -1)) * (sine * x.known([-1, 1], np.float32))
    turned = (pairs if interleaved else pairs.swap_last()).reshape((*x.shape[:3], 2 * half))
    return by_token(given, concat([turned.stored_as(x.dtype), x.cut(3, slice(2 * half, None))], 3))
