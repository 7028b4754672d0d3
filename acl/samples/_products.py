"""Products and convolutions. They have no peers here, as `acl bench` times products through `Gemm`."""

import math
from typing import Any

import numpy as np

from acl.core import CODES, Array
from acl.samples._form import Form, Grid, factors, taken
from acl.samples._windows import windows


def product(m: int, n: int, k: int, b: int = 1, trans_a: int = 0, trans_b: int = 0) -> Form:
    def function(ops: Any, x: Any, w: Any) -> Any:
        return (ops.matmul_integer if x.dtype in CODES else ops.matmul)(
            *(ops.transpose(t, (0, 2, 1)) if on else t for t, on in ((x, trans_a), (w, trans_b)))
        )

    def reference(at: Grid, x: Array, w: Array) -> Array:
        left, right = (
            taken(x.mT if trans_a else x, *at[:2]),
            taken(w.mT if trans_b else w, at[0], None, at[2]),
        )
        return np.asarray(np.einsum("bik,bkj->bij", left, right))

    return Form(
        shapes=[(b, k, m) if trans_a else (b, m, k), (b, n, k) if trans_b else (b, k, n)],
        result=(b, m, n),
        function=function,
        reference=reference,
        operations=2 * b * m * n * k,
        depth=k,
        scale=math.sqrt(k),
    )


def convolution(m: int, n: int, k: int, b: int = 1) -> Form:
    """3 x 3, over m pixels, in b groups of n filters."""
    (height, width), (channels, _) = factors("m", m, 0), factors("k", k, 9)

    def reference(at: Grid, x: Array, w: Array) -> Array:
        seen = windows(x, (*at[:3], np.arange(b * channels)), 3, 1, 0)
        own = seen.reshape(*seen.shape[:-1], b, channels)[..., at[3] // n, :]
        return np.asarray(np.einsum("nyixjoc,oijc->nyxo", own, taken(w, at[3])))

    return Form(
        shapes=[(1, height, width, b * channels), (b * n, 3, 3, channels)],
        result=(1, height, width, b * n),
        function=lambda ops, x, w: (ops.conv2d_integer if x.dtype in CODES else ops.conv2d)(
            x, w, padding=1, groups=b
        ),
        reference=reference,
        weights=1,
        operations=2 * b * m * n * k,
        depth=k,
        scale=math.sqrt(k),
    )
