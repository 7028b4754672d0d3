"""Copies and elementwise work, with a result of (rows, columns)."""

import math
from typing import Any

import numpy as np

from acl.core import Array
from acl.samples._form import Form, Grid, factors, integers, taken


def copy(rows: int, columns: int, transposed: int = 0) -> Form:
    """x.T; or else the left half of x, so that several rows do not merge into one."""
    if transposed or rows == 1:
        return _permutation((columns, rows), (1, 0)) if transposed else _permutation((1, columns), (0, 1))
    return Form(
        shapes=[(rows, 2 * columns)],
        result=(rows, columns),
        function=lambda ops, x: ops.slice(x, [0], [x.shape[1] // 2], [1]),
        reference=lambda at, x: taken(x, *at),
        torch=lambda torch, x: [x[:, :columns].contiguous],
        onnx=f"starts = {integers(0, 0)} ends = {integers(rows, columns)} y = Slice(x0, starts, ends)",
    )


def swap(rows: int, columns: int, part: int = 0) -> Form:
    """Whole rows change places, as when tokens and `part` heads do."""
    return _permutation((*factors("rows", rows, part), columns), (1, 0, 2))


def _permutation(shape: tuple[int, ...], axes: tuple[int, ...]) -> Form:
    return Form(
        shapes=[shape],
        result=tuple(shape[axis] for axis in axes),
        function=lambda ops, x: ops.transpose(x, axes),
        reference=lambda at, x: taken(x.transpose(axes), *at),
        torch=lambda torch, x: [lambda: x.permute(axes).clone(memory_format=torch.contiguous_format)],
        onnx=f"y = Transpose<perm={list(axes)}>(x0)",
    )


def add(rows: int, columns: int, transposed: int = 0) -> Form:
    """x + y.T, where y is x if that is square; or else x + y, where y is one row."""
    others = [(1, columns)] if not transposed else [(columns, rows)] * (rows != columns)
    last = f"x{len(others)}"

    def function(ops: Any, *inputs: Any) -> Any:
        return ops.add(inputs[0], ops.transpose(inputs[-1]) if transposed else inputs[-1])

    def second(inputs: Any) -> Any:
        return inputs[-1].T if transposed else inputs[-1]

    def reference(at: Grid, *inputs: Array) -> Array:
        return np.asarray(taken(inputs[0], *at) + taken(second(inputs), at[0] if transposed else None, at[1]))

    return Form(
        shapes=[(rows, columns), *others],
        result=(rows, columns),
        function=function,
        reference=reference,
        torch=lambda torch, *inputs: [lambda: inputs[0] + second(inputs)],
        onnx=f"other = Transpose({last}) y = Add(x0, other)" if transposed else "y = Add(x0, x1)",
        scale=1,
    )


def gelu(rows: int, columns: int) -> Form:
    """gelu(x + bias)."""

    def reference(at: Grid, x: Array, bias: Array) -> Array:
        total = taken(x, *at) + taken(bias, at[1])
        return np.asarray(total * (1 + np.vectorize(math.erf)(total / math.sqrt(2))) / 2)

    return Form(
        shapes=[(rows, columns), (columns,)],
        result=(rows, columns),
        function=lambda ops, x, bias: ops.gelu(ops.add(x, bias)),
        reference=reference,
        torch=lambda torch, x, bias: [lambda: torch.nn.functional.gelu(x + bias)],
        onnx="total = Add(x0, x1) y = Gelu(total)",
        weights=1,
        scale=1,
    )


def gate(rows: int, columns: int) -> Form:
    """silu(x) * y."""
    return Form(
        shapes=[(rows, columns)] * 2,
        result=(rows, columns),
        function=lambda ops, x, y: ops.multiply(ops.silu(x), y),
        reference=lambda at, x, y: taken(x, *at) / (1 + np.exp(-taken(x, *at))) * taken(y, *at),
        torch=lambda torch, x, y: [lambda: torch.nn.functional.silu(x) * y],
        onnx="share = Sigmoid(x0) gate = Mul(x0, share) y = Mul(gate, x1)",
        scale=1,
    )
