"""Sums, softmax and norms, along the `length` of (outer, length, inner)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from acl.core import Array, InvalidArgumentError
from acl.samples._form import Form, Grid, factors, integers, softmax, taken

_EPSILON = 1e-5
_GROUPS = 32
_MOST_PASSES = 16


def plain(outer: int, length: int, inner: int, passes: int = 1) -> Form:
    """A sum in one pass, and otherwise softmax. Each pass beyond two takes off the mean, which it ignores."""
    if passes > _MOST_PASSES:
        raise InvalidArgumentError(f"passes is {passes}, but must be at most {_MOST_PASSES}")
    if passes == 1:
        return _sum((outer, length, inner), (1,))

    def function(ops: Any, x: Any) -> Any:
        for _ in range(passes - 2):
            x = ops.subtract(x, ops.mean(x, 1, True))
        return ops.softmax(x, 1)

    return Form(
        shapes=[(outer, length, inner)],
        result=(outer, length, inner),
        function=function,
        reference=lambda at, x: softmax(taken(x, at[0], None, at[2]), 1)[:, at[1]],
        torch=lambda torch, x: [lambda: torch.softmax(x, 1)],
        onnx="y = Softmax<axis=1>(x0)",
        depth=length,
    )


def scattered(outer: int, length: int, inner: int, part: int = 0) -> Form:
    """A sum over two axes with the outer one between them. The second has `part` elements."""
    first, second = factors("length", length, part)
    return _sum((first, outer, second, inner), (0, 2))


def _sum(shape: tuple[int, ...], axes: tuple[int, ...]) -> Form:
    length = math.prod(shape[axis] for axis in axes)

    def reference(at: Grid, x: Array) -> Array:
        kept = iter(at)
        return np.asarray(
            taken(x, *(None if axis in axes else next(kept) for axis in range(x.ndim))).sum(axes)
        )

    return Form(
        shapes=[shape],
        result=tuple(size for axis, size in enumerate(shape) if axis not in axes),
        function=lambda ops, x: ops.sum(x, axes),
        reference=reference,
        torch=lambda torch, x: [lambda: x.sum(axes)],
        onnx=f"axes = {integers(*axes)} y = ReduceSum<keepdims=0>(x0, axes)",
        depth=length,
        scale=math.sqrt(length),
    )


def layer_norm(outer: int, length: int) -> Form:
    def reference(at: Grid, x: Array, weight: Array, bias: Array) -> Array:
        return np.asarray((_normal(taken(x, at[0]), (1,)) * taken(weight) + taken(bias))[:, at[1]])

    return Form(
        shapes=[(outer, length), (length,), (length,)],
        result=(outer, length),
        function=lambda ops, x, weight, bias: ops.layer_norm(x, weight, bias),
        reference=reference,
        torch=lambda torch, x, *rest: [lambda: torch.nn.functional.layer_norm(x, (length,), *rest)],
        onnx="y = LayerNormalization(x0, x1, x2)",
        weights=2,
        depth=length,
    )


def group_norm(outer: int, length: int, part: int = 0) -> Form:
    """On NHWC images, as (images, pixels, groups, part): 32 groups where those divide `outer`."""
    (images, groups), (pixels, part) = (
        factors("outer", outer, math.gcd(outer, _GROUPS)),
        factors("length", length, part),
    )
    shape = images, pixels, groups, part

    def reference(at: Grid, x: Array, weight: Array, bias: Array) -> Array:
        normal = _normal(taken(x, at[0], None, at[2]), (1, 3))
        return np.asarray((normal * taken(weight, at[2]) + taken(bias, at[2]))[:, at[1]][..., at[3]])

    def torch(torch: Any, x: Any, weight: Any, bias: Any) -> list[Callable[[], Any]]:
        planar = x.flatten(2).mT.contiguous()  # its kernel wants that, and is not charged for it

        def call() -> Any:
            y = torch.nn.functional.group_norm(planar, groups, weight.flatten(), bias.flatten())
            return y.mT.unflatten(2, (groups, part))

        return [call]

    return Form(
        shapes=[shape, (groups, part), (groups, part)],
        result=shape,
        function=lambda ops, x, weight, bias: ops.layer_norm(x, weight, bias, axis=(1, 3)),
        reference=reference,
        torch=torch,
        # onnxruntime has a kernel for a norm over the last axes, and none for this one.
        onnx=f"""rows = {integers(images, groups, length)} grouped = Reshape(x0, rows)
            one = {integers(length)} ones = ConstantOfShape<value=float[1] {{1}}>(one)
            normal = LayerNormalization(grouped, ones)
            whole = {integers(images, groups, part, pixels)} split = Reshape(normal, whole)
            last = {integers(2)} w = Unsqueeze(x1, last) b = Unsqueeze(x2, last)
            scaled = Mul(split, w) y = Add(scaled, b)""",
        onnx_axes=(0, 2, 3, 1),
        weights=2,
        depth=length,
    )


def _normal(x: Array, axes: tuple[int, ...]) -> Array:
    return np.asarray((x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + _EPSILON))
