"""Scaled dot-product attention."""

import math
from functools import partial, reduce
from itertools import zip_longest

from acl.core import (
    FLOATS,
    ArgumentTypeError,
    Dim,
    InvalidArgumentError,
    UnsupportedConfigError,
    broadcast_shapes,
    flag,
    integer,
    real,
)
from acl.fusion import Operation
from acl.graph import (
    BAD_KEY_LENGTH,
    BOOL,
    F32,
    MAX_EXTENT,
    MAX_HEAD_SIZE,
    Attention,
    Broadcast,
    Elementwise,
    Node,
    Reshape,
    Rule,
    Shape,
    Slice,
    Tensor,
    Viewed,
    apply,
    converted,
    floating,
    formula,
    full,
    required,
    reshaped,
    spread,
    tensor,
    viewed,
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
    key_length: Tensor | int | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """softmax(q @ k.mT * scale + mask) @ v, without storing the scores. Tensors are (..., tokens, size).

    A float mask is added to the scores, and a bool mask keeps those where it is true. With `causal`, query
    i sees keys 0 to i. A query that sees no key gives zeros. `scale` is 1 / sqrt(size) unless given.

    k and v may have fewer heads (axis -3) than q. Each then serves a run of neighbouring heads of q.

    Only the first `key_length` keys and values are read. It is an int or an integer tensor, whose axes line
    up with the first batch axes: (batch,) suits (batch, heads, tokens, size). The queries then stand at the
    last of those keys, so with `causal`, query i sees keys 0 to i + key_length - queries.
    """
    return _attention(q, k, v, mask, key_length, causal=causal, scale=scale, rule=Rule.ZERO_IF_EMPTY)


def _attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    key_length: Tensor | int | None = None,
    *,
    scale: float | None,
    rule: Rule,
    causal: bool = False,
    fill: float = -math.inf,
    added: Tensor | None = None,
) -> Tensor:
    """Scores that a bool mask hides become `fill`. `added` is a second mask, applied after the first."""
    if len({floating(name, x).dtype for name, x in (("q", q), ("k", k), ("v", v))}) > 1:
        raise ArgumentTypeError("q, k and v must have one type; convert with astype()")
    if min(len(x.shape) for x in (q, k, v)) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise InvalidArgumentError(
            "expected (..., queries, size), (..., keys, size) and (..., keys, value size)"
        )
    batch, key_batch = _batches(q, k, v)
    lone_k, lone_v = _unrepeated(k), _unrepeated(v)
    if lone_k is not k and lone_v is not v and lone_k.shape[-3] == lone_v.shape[-3]:
        k, v, key_batch = lone_k, lone_v, (*key_batch[:-1], lone_k.shape[-3])
    (queries, size), (keys, value_size) = q.shape[-2:], v.shape[-2:]
    if (
        not 0 < size <= MAX_HEAD_SIZE
        or value_size > MAX_HEAD_SIZE
        or any(each > MAX_EXTENT for each in (keys, queries, math.prod(batch)))
    ):
        raise UnsupportedConfigError(
            f"sizes are 1 to {MAX_HEAD_SIZE}, and tokens and batches at most {MAX_EXTENT:,}"
        )
    inputs = [spread(q, (*batch, queries, size)), *(spread(x, (*key_batch, *x.shape[-2:])) for x in (k, v))]
    for each in mask, added:
        if each is not None:
            if tensor("mask", each).dtype not in (*FLOATS, BOOL):
                raise ArgumentTypeError(f"mask must be bool or floating, not {each.dtype}")
            inputs.append(spread(each, (*batch, queries, keys)))
    shape, factor = (*batch, queries, value_size), size**-0.5 if scale is None else real("scale", scale)
    if isinstance(key_length, Node):
        inputs.append(_lengths(key_length, batch))
        if not keys:
            failed = spread(reshaped(compare("not_equal", inputs[-1], 0), (*batch, 1, 1)), shape)
            return required(full(shape, 0, q.dtype), failed, BAD_KEY_LENGTH)
    elif key_length is not None:
        if (
            not 0
            <= (length := key_length if isinstance(key_length, Dim) else integer("key_length", key_length))
            <= keys
        ):
            raise InvalidArgumentError(f"key_length is {length}; expected 0 to {keys}, the number of keys")
        inputs[1:], keys = map(partial(_first, length), inputs[1:], (-2, -2, -1, -1)), length
    if not keys:
        return full(shape, 0, q.dtype)
    queries_are_last = key_length is not None
    causal = flag("causal", causal) and not (queries_are_last and queries == 1)
    most_hidden = queries if queries_are_last else keys
    is_checked = causal and rule is Rule.ZERO_IF_MASKED and most_hidden >= _LEAST_CHECKED_KEYS
    if is_checked:
        inputs.append(_all_finite(q, k, v))
    return Attention(
        shape,
        q.dtype,
        tuple(inputs),
        scale=factor,
        causal=causal,
        queries_are_last=queries_are_last,
        has_length=isinstance(key_length, Node),
        rule=rule,
        fill=fill,
        is_checked=is_checked,
    )


def _batches(q: Tensor, k: Tensor, v: Tensor) -> tuple[Shape, Shape]:
    """The batch axes of the result, and those of the keys and values."""
    asking, shared = q.shape[:-2], broadcast_shapes(k.shape[:-2], v.shape[:-2])
    if not (asking and shared and 1 < shared[-1] < asking[-1]):
        return (batch := broadcast_shapes(asking, shared)), batch
    if asking[-1] % shared[-1]:
        raise InvalidArgumentError(f"{shared[-1]} heads of keys do not divide {asking[-1]} heads of queries")
    outer = broadcast_shapes(asking[:-1], shared[:-1])
    return (*outer, asking[-1]), (*outer, shared[-1])


def _unrepeated(x: Tensor) -> Tensor:
    """If x only repeats each head of another tensor, by a broadcast and a reshape, that tensor."""
    if isinstance(x, Elementwise) and x.formula == "copy":
        inner = _unrepeated(x.inputs[0])
        return x if inner is x.inputs[0] else formula("copy", x.dtype, inner)
    match x:
        case Viewed(view=Reshape(), inputs=(Viewed(view=Broadcast(source, shape), inputs=(inner,)),)):
            pairs = enumerate(zip_longest(source[::-1], shape[::-1], fillvalue=1))
            grown = [-1 - place for place, (before, after) in pairs if before != after]
            if len(grown) == 1 and len(x.shape) > 2 and x.size:
                (repeats, *rest), (*outer, heads, keys, size) = shape[grown[0] :], x.shape
                if math.prod(rest) == keys * size and heads % repeats == 0:
                    return reshaped(inner, (*outer, heads // repeats, keys, size))
    return x


def _lengths(given: Tensor, batch: Shape) -> Tensor:
    """One for each batch item, in the shape (*batch, 1)."""
    if given.dtype in (*FLOATS, BOOL):
        raise ArgumentTypeError(f"key_length must hold integers, not {given.dtype}")
    shape = () if given.size == 1 else given.shape
    if len(shape) > len(batch) or any(own not in (1, each) for own, each in zip(shape, batch, strict=False)):
        raise InvalidArgumentError(
            f"key_length has the shape {shape}; expected one element, or the first axes of the batch {batch}"
        )
    return spread(reshaped(given, (*shape, *[1] * (len(batch) + 1 - len(shape)))), (*batch, 1))


def _first(count: int, x: Tensor, axis: int) -> Tensor:
    shape = list(x.shape)
    shape[axis] = count
    return viewed(x, Slice(x.shape, tuple(shape), (0,) * len(shape), (1,) * len(shape)))


def _all_finite(*tensors: Tensor) -> Tensor:
    parts = [_reductions.sum.define(apply("multiply", converted(x, F32), 0.0)) for x in tensors]
    return reshaped(compare("equal", reduce(partial(apply, "add"), parts), 0.0), (1,))


_attention.__name__ = attention.__name__  # as errors and profiles call it
attention_by_rule = Operation(_attention)  # for definitions other than ours, such as ONNX's
