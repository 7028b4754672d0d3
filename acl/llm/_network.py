"""The Llama family of networks, on acl's operators. Tensors have a row for each token.

The stream that the layers add to is float32. Products take the cache's type, and sum in float32.
"""

from typing import Any, NamedTuple, TypeAlias

import acl
from acl import ops
from acl.llm._checkpoint import Settings

Tensor: TypeAlias = Any  # a ClTensor, or what stands for one in a trace


class Linear(NamedTuple):
    weight: Tensor  # (outputs, inputs)
    bias: Tensor | None
    rest: "Linear | None" = None  # more outputs, whose weights have another type


class Layer(NamedTuple):
    attention_norm: Tensor
    attention_in: Linear  # queries, keys, values
    query_norm: Tensor | None
    key_norm: Tensor | None
    attention_out: Linear
    mlp_norm: Tensor
    mlp_in: Linear  # gate, up
    mlp_out: Linear
    cache: Tensor  # (key heads and then value heads, position, size)


class Network(NamedTuple):
    embeddings: Tensor
    layers: list[Layer]
    norm: Tensor
    output: Tensor
    turns: Tensor  # (position, [cos, -sin, sin], frequency)


class Places(NamedTuple):
    """Where some tokens stand in the sequence."""

    positions: Tensor
    turns: Tensor  # their rows of the network's
    end: Tensor  # the position after the last


@acl.fuse
def embed(ids: Tensor, positions: Tensor, table: Tensor, turns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The stream, and the rest of `Places`. An id past the vocabulary is a failure that the host reports."""
    return ops.gather(table, ids, fill=0).astype("float32"), ops.gather(turns, positions), positions[-1:] + 1


@acl.fuse
def transform(x: Tensor, at: Places, layer: Layer, s: Settings) -> Tensor:
    """One layer. It adds the tokens' keys and values to the cache."""
    tokens, cache = x.shape[0], layer.cache
    heads = _project(ops.rms_norm(x, layer.attention_norm, eps=s.epsilon), layer.attention_in, cache.dtype)
    heads = heads.reshape(tokens, s.heads + 2 * s.key_heads, s.head_size)
    q, k, v = heads[:, : s.heads], heads[:, s.heads : -s.key_heads], heads[:, -s.key_heads :]
    q, k = _rotate(q, layer.query_norm, at.turns, s), _rotate(k, layer.key_norm, at.turns, s)
    cache[:, at.positions] = ops.concat([k, v.astype("float32")], 1).astype(cache.dtype).transpose(1, 0, 2)
    mixed = ops.attention(
        q.astype(cache.dtype).transpose(1, 0, 2),
        cache[: s.key_heads],
        cache[s.key_heads :],
        key_length=at.end,
        causal=True,
    )
    x = x + _project(mixed.transpose(1, 0, 2).reshape(tokens, -1), layer.attention_out, cache.dtype)
    both = _project(ops.rms_norm(x, layer.mlp_norm, eps=s.epsilon), layer.mlp_in, cache.dtype)
    return x + _project(ops.silu(both[:, : s.hidden]) * both[:, s.hidden :], layer.mlp_out, cache.dtype)


@acl.fuse
def predict(x: Tensor, norm: Tensor, output: Tensor, dtype: acl.DataType, s: Settings) -> Tensor:
    """The logits, in float32."""
    return _project(ops.rms_norm(x, norm, eps=s.epsilon), Linear(output, None), dtype).astype("float32")


@acl.fuse
def step(token: Tensor, position: Tensor, network: Network, s: Settings) -> tuple[Tensor, Tensor]:
    """The logits after one more token, and the next position. One plan serves every position."""
    x, turns, end = embed(token, position, network.embeddings, network.turns)
    for layer in network.layers:
        x = transform(x, Places(position, turns, end), layer, s)
    return predict(x, network.norm, network.output, network.layers[0].cache.dtype, s), end


def _project(x: Tensor, linear: Linear | None, dtype: acl.DataType) -> Tensor:
    x, parts = x if x.dtype is dtype else x.astype(dtype), []
    while linear is not None:
        weight, bias, linear = linear
        y = x @ (weight.astype(dtype) if weight.dtype.itemsize < dtype.itemsize else weight).T
        parts.append(y if bias is None else y + bias)
    return parts[0] if len(parts) == 1 else ops.concat(parts, 1)


def _rotate(x: Tensor, norm: Tensor | None, turns: Tensor, s: Settings) -> Tensor:
    """The halves (a, b) of each head become (a cos - b sin, b cos + a sin)."""
    x = x if norm is None else ops.rms_norm(x, norm, eps=s.epsilon)
    halves = x.reshape(*x.shape[:2], 2, s.head_size // 2)
    return (halves * turns[:, None, :1] + halves[:, :, ::-1] * turns[:, None, 1:]).reshape(x.shape)
