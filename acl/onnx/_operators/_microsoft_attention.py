"""The attention operators that onnxruntime's optimisers write, in terms of ONNX's own."""

import math
from typing import Literal

import numpy as np

from acl.core import InvalidArgumentError, greater
from acl.onnx._operators._attention import attention, by_head, by_token, rotate
from acl.onnx._operators._integers import matmul_integer_to_float
from acl.onnx._operators._normalization import softmax
from acl.onnx._operators._products import matmul
from acl.onnx._operators._registry import FLOAT, Extents, Flag, Ints, Site, operator
from acl.onnx._value import Value, apply, concat, each, pad, positions


def _added(mask: Value | None, bias: Value | None, batch: int, keys: int, fill: float) -> Value | None:
    """What a mask, in any of its forms, and a bias add to the scores."""
    if mask is None:
        return bias
    if mask.ndim == 1:
        if mask.size not in (batch, 2 * batch):
            raise InvalidArgumentError(f"a mask of one axis has {batch} ends, and perhaps as many starts")
        bounds, places = mask.reshape((mask.size, 1)), positions(mask, (keys,), 0)
        kept = each("less", places, bounds.cut(0, slice(batch)))
        if mask.size != batch:
            kept = each("logical_and", kept, each("greater_equal", places, bounds.cut(0, slice(batch, None))))
    elif mask.ndim <= 3:
        kept = each("greater", mask, 0)
    else:
        raise InvalidArgumentError("a mask has 1 to 3 axes")
    if kept.shape[-1] not in (1, keys):
        raise InvalidArgumentError(f"the mask must cover {keys} keys")
    added = each("where", kept, kept.known(0, np.float32), kept.known(fill, np.float32))
    added = added.broadcast_to((*added.shape[:-1], keys)).reshape(
        (added.shape[0], 1, math.prod(added.shape[1:-1]), keys)
    )
    return added if bias is None else added + bias


def attend_to_packed(
    packed: Value,
    widths: Ints,
    mask: Value | None,
    past: Value | None,
    bias: Value | None,
    site: Site,
    heads: int,
    is_causal: Flag,
    fill: float,
    scale: float,
) -> list[Value]:
    """`packed` has the queries, keys and values side by side."""
    first, second, _ = widths or (packed.shape[2] // 3,) * 3
    parts = slice(first), slice(first, first + second), slice(first + second, None)
    q, k, v = (packed.cut(2, each) for each in parts)
    earlier = [None, None] if past is None else [apply("index", past, each) for each in (0, 1)]
    added = _added(mask, bias, q.shape[0], k.shape[1] + (0 if past is None else past.shape[3]), fill)
    y, k, v = attention(
        q,
        k,
        v,
        added,
        *earlier,
        site=site,
        is_causal=is_causal,
        q_num_heads=heads,
        kv_num_heads=heads,
        scale=scale or None,
    )
    return [y] if site.outputs < 2 else [y, concat([x.reshape((1, *x.shape)) for x in (k, v)], 0)]


@operator("com.microsoft.Attention", FLOAT, outputs=2)
def projected_attention(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    attention_bias: Value | None = None,
    /,
    *,
    site: Site,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: Literal[0] = 0,
    qkv_hidden_sizes: Ints = (),
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    unidirectional: Flag = 0,
) -> list[Value]:
    packed = matmul(x, weight, site=site)
    packed = packed if bias is None else (packed + bias).stored_as(packed.dtype)
    return attend_to_packed(
        packed,
        qkv_hidden_sizes,
        mask,
        past,
        attention_bias,
        site,
        num_heads,
        unidirectional,
        mask_filter_value,
        scale,
    )


@operator("com.microsoft.QAttention", ["int8", "uint8"], result=2, outputs=2)
def quantized_attention(
    x: Value,
    weight: Value,
    bias: Value,
    x_scale: Value,
    weight_scale: Value,
    mask: Value | None = None,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    past: Value | None = None,
    /,
    *,
    site: Site,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: Literal[0] = 0,
    scale: float = 0.0,
    unidirectional: Flag = 0,
) -> list[Value]:
    packed = matmul_integer_to_float(x, weight, x_scale, weight_scale, x_zero, weight_zero, bias)
    return attend_to_packed(
        packed, (), mask, past, None, site, num_heads, unidirectional, mask_filter_value, scale
    )


@operator("com.microsoft.MultiHeadAttention", FLOAT, outputs=3)
def multi_head_attention(
    q: Value,
    k: Value | None = None,
    v: Value | None = None,
    bias: Value | None = None,
    mask: Value | None = None,
    attention_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    /,
    *,
    site: Site,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: Flag = 0,
) -> list[Value]:
    def unpacked(x: Value) -> list[Value]:
        parts = (apply("index", x, (..., place, slice(None))) for place in range(x.shape[3]))
        return [part.reshape((*x.shape[:2], x.shape[2] * x.shape[4])) for part in parts]

    q, k, v = unpacked(q) if k is None else [q, *unpacked(k)] if v is None else [q, k, v]
    if bias is not None:  # keys and values that come by head have theirs already
        size = q.shape[2]
        q = q + bias.cut(0, slice(size))
        if k.ndim == 3:
            k, v = k + bias.cut(0, slice(size, 2 * size)), v + bias.cut(0, slice(2 * size, None))
    keys = k.shape[-2] + (0 if past_key is None else past_key.shape[2])
    added = _added(mask, attention_bias, q.shape[0], keys, mask_filter_value)
    return attention(
        q,
        k,
        v,
        added,
        past_key,
        past_value,
        site=site,
        is_causal=unidirectional,
        q_num_heads=num_heads,
        kv_num_heads=num_heads,
        scale=scale or None,
    )


@operator("com.microsoft.RotaryEmbedding", FLOAT)
def rotary(
    x: Value,
    places: Value,
    cosines: Value,
    sines: Value,
    /,
    *,
    interleaved: Flag = 0,
    is_packed_batching: Literal[0] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Value:
    tokens, turned = x.shape[-2], rotary_embedding_dim or 2 * cosines.shape[1]
    if places.size == 1:
        places = positions(x, (1, tokens), 1) + places.reshape(())
    heads = num_heads or x.shape[-1] // turned
    return rotate(
        x, cosines, sines, places, interleaved=interleaved, num_heads=heads, rotary_embedding_dim=turned
    )


def _appended(past: Value | None, new: Value, starts: Value, length: int) -> Value:
    """A cache of that length, which has the past up to each start, then the new tokens, and then zeros."""
    batch, heads, tokens, size = new.shape
    since = positions(new, (1, length), 1) - starts
    is_new = each("logical_and", each("greater_equal", since, 0), each("less", since, tokens))
    rows = each("where", is_new, since + positions(new, (batch, 1), 0) * tokens, batch * tokens)
    lines = new.transpose((0, 2, 1, 3)).reshape((batch * tokens, heads, size)).operand(new.dtype)
    cache = apply("gather", lines, rows, 0, fill=0).transpose((0, 2, 1, 3))
    if past is None or not past.size:
        return cache
    past = pad(past, [(0, 0), (0, 0), (0, length - past.shape[2]), (0, 0)])
    return each("where", each("less", since, 0).reshape((batch, 1, length, 1)), past, cache)


@operator("com.microsoft.GroupQueryAttention", FLOAT, outputs=3)
def group_query_attention(
    query: Value,
    key: Value | None,
    value: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    last_places: Value,
    total_length: Extents,
    cosines: Value | None = None,
    sines: Value | None = None,
    position_ids: Value | None = None,
    bias: Value | None = None,
    /,
    *,
    site: Site,
    kv_num_heads: int,
    num_heads: int,
    do_rotary: Flag = 0,
    local_window_size: int = -1,
    qk_output: Literal[0] = 0,
    rotary_interleaved: Flag = 0,
    scale: float = 0.0,
    smooth_softmax: Literal[-1, 0] = -1,
    softcap: float = 0.0,
) -> list[Value]:
    if key is None or value is None:
        every, ends = (
            by_head(query, num_heads + 2 * kv_num_heads),
            (0, num_heads, num_heads + kv_num_heads, None),
        )
        q, k, v = (every.cut(1, slice(*ends[place : place + 2])) for place in range(3))
    else:
        q, k, v = by_head(query, num_heads), by_head(key, kv_num_heads), by_head(value, kv_num_heads)
    (batch, _, tokens, size), total = q.shape, total_length.item()
    last = last_places.stored_as("int64").reshape((batch, 1))
    starts = last * 0 if tokens == total else last + 1 - tokens  # a first prompt is padded on the right
    places = starts + positions(q, (1, tokens), 1)
    if do_rotary:
        if cosines is None or sines is None:
            raise InvalidArgumentError("do_rotary needs the tables of cosines and sines")
        at = places if position_ids is None else position_ids
        q, k = (rotary(x, at, cosines, sines, interleaved=rotary_interleaved) for x in (q, k))
    length = greater(total, 0 if past_key is None else past_key.shape[2])
    k, v = _appended(past_key, k, starts, length), _appended(past_value, v, starts, length)

    keys, places = positions(q, (total,), 0), places.reshape((batch, 1, tokens, 1))
    seen = each("less_equal", keys, each("minimum", places, last.reshape((batch, 1, 1, 1))))
    if local_window_size > 0:
        seen = each("logical_and", seen, each("greater", keys + local_window_size, places))
    mask = seen if bias is None else each("where", seen, bias.cut(3, slice(total)), -math.inf)
    read = k.cut(2, slice(total)), v.cut(2, slice(total))
    if softcap:
        grouped = batch, kv_num_heads, num_heads // kv_num_heads * tokens
        scores = matmul(q.reshape((*grouped, size)), read[0].swap_last(), site=site).stored_as("float32")
        scores = (
            each("tanh", scores.reshape((*q.shape[:3], total)) * ((scale or size**-0.5) / softcap)) * softcap
        )
        scores = each("where", seen, scores, -math.inf) if bias is None else scores + mask
        y = matmul(softmax(scores, site=site, axis=3).reshape((*grouped, total)), read[1], site=site).reshape(
            q.shape
        )
    else:
        y = attention(q, *read, mask, site=site, scale=scale or None)[0]
    return [by_token(query, y), k, v]
