"""From a product's layouts to the problem that kernel families solve."""

from collections.abc import Mapping
from dataclasses import replace

from acl.codegen import Operand
from acl.core import (
    Layout,
    merge_axes,
    round_up,
)
from acl.graph import ProductShape
from acl.kernels.gemm._problem import GemmProblem


def lower(shape: ProductShape, layouts: Mapping[str, Layout], constant_rhs: bool = False) -> GemmProblem:
    """The problem for the layouts `a`, `b` and `out`.

    Batch axes are joined where they can be, and join m where one right matrix serves them all.
    """
    strides = {
        "out": shape.result_strides(layouts["out"].descriptor),
        "a": shape.left_strides(layouts["a"].descriptor),
    }
    *right_batch, right_row, right_column = shape.right_strides(layouts["b"].descriptor)
    walks = [each[:-1] for each in strides.values()]
    extents, (right, *others) = merge_axes((*shape.batch, shape.m), [(*right_batch, 0), *walks])
    if not extents or right[-1]:  # no axis is left that can serve as m
        extents, right, others = (*extents, 1), (*right, 0), [(*each, 0) for each in others]
    batch, m, n, k = extents[:-1], extents[-1], shape.n, shape.k

    merged = {name: (*walk, strides[name][-1]) for name, walk in zip(strides, others, strict=True)}
    merged["a"] = as_matrix(merged["a"], m, k)
    merged["b"] = as_matrix((*right[:-1], right_row, right_column), k, n)
    merged["out"] = as_matrix(merged["out"], m, n)
    a, b, out = (replace(Operand.of(name, layouts[name]), strides=merged[name]) for name in ("a", "b", "out"))
    return GemmProblem(m=m, n=n, k=k, batch=batch, a=a, b=b, out=out, constant_rhs=constant_rhs)


def as_matrix(strides: tuple[int, ...], rows: int, columns: int) -> tuple[int, ...]:
    """Give an axis of length 1 the stride that makes the matrix dense and aligned along the other one."""
    *batch, row, column = strides
    if rows == 1 and (columns == 1 or column == 1):
        row, column = round_up(columns, 8), 1
    elif rows == 1:
        row = 1
    elif columns == 1:
        column = round_up(rows, 8) if row == 1 else 1
    return (*batch, row, column)
