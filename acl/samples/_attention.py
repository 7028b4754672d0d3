"""Attention. With `causal`, fewer queries than keys stand at the last keys, as they do over a cache."""

import importlib
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from acl.core import Array, InvalidArgumentError
from acl.graph import MAX_HEAD_SIZE
from acl.samples._form import Form, Grid, factors, integers, softmax, taken


def attention(
    heads: int, queries: int, keys: int, size: int, sharing: int = 1, causal: int = 0, masked: int = 0
) -> Form:
    if size > MAX_HEAD_SIZE:
        raise InvalidArgumentError(f"size is {size}, but must be at most {MAX_HEAD_SIZE}")
    shared, _ = factors("heads", heads, sharing)
    earlier = max(keys - queries, 0) if causal else 0  # the keys before the first query's own

    def function(ops: Any, q: Any, k: Any, v: Any, mask: Any = None) -> Any:
        return ops.attention(q, k, v, mask, k.shape[2] if earlier else None, causal=bool(causal))

    def reference(at: Grid, q: Array, k: Array, v: Array, mask: Array | None = None) -> Array:
        scores = np.einsum("bhqd,bhkd->bhqk", taken(q, *at[:3]), k[:, at[1] // sharing].astype(float))
        scores = scores / math.sqrt(size) + (0 if mask is None else taken(mask, at[2]))
        if causal:
            scores = np.where(np.arange(keys) <= at[2][:, None] + earlier, scores, -np.inf)
        values = v[:, at[1] // sharing][..., at[3]].astype(float)
        return np.asarray(np.einsum("bhqk,bhkd->bhqd", softmax(scores, -1), values))

    def torch(torch: Any, q: Any, k: Any, v: Any, mask: Any = None) -> list[Callable[[], Any]]:
        kernels = importlib.import_module("torch.nn.attention")
        if causal and masked:
            return []
        if earlier and queries > 1:
            mask = importlib.import_module("torch.nn.attention.bias").causal_lower_right(queries, keys)

        def call(backend: str) -> Any:
            with kernels.sdpa_kernel(getattr(kernels.SDPBackend, backend)):
                return torch.nn.functional.scaled_dot_product_attention(
                    q, k, v, mask, is_causal=bool(causal and not earlier), enable_gqa=sharing > 1
                )

        return [partial(call, f"{each}_ATTENTION") for each in ("FLASH", "CUDNN", "EFFICIENT")]

    onnx = f"y = Attention<is_causal={int(causal and not earlier)}>(x0, x1, x2{', x3' * bool(masked)})"
    if earlier and queries > 1:
        onnx = f"""shape = {integers(queries, keys)} every = ConstantOfShape<value=bool[1] {{1}}>(shape)
            shift = Constant<value_int={earlier}>() seen = Trilu<upper=0>(every, shift)
            y = Attention(x0, x1, x2, seen)""" * (not masked)
    return Form(
        shapes=[(1, heads, queries, size), *[(1, shared, keys, size)] * 2, *[(queries, keys)] * bool(masked)],
        result=(1, heads, queries, size),
        function=function,
        reference=reference,
        torch=torch,
        onnx=onnx,
        operations=(2 if causal and not earlier else 4) * heads * queries * keys * size,
        depth=keys,
    )
