"""Operators that pick elements by index or by position."""

import math

import numpy as np

from acl.core import InvalidArgumentError
from acl.onnx._operators._registry import NUMBER, Extents, Flag, Known, Site, axis_of, ints, operator
from acl.onnx._tensors import type_name
from acl.onnx._value import Value, apply, each, pad, positions


@operator("Gather")
def gather(x: Value, indices: Value, /, *, site: Site, axis: int = 0) -> Value:
    axis = axis_of(axis, x.ndim)
    if indices.is_known and not indices.ndim and -x.shape[axis] <= indices.extents.item() < x.shape[axis]:
        return apply("index", x, (*[slice(None)] * axis, indices.extents.item()))
    if x.is_known and not indices.is_known:
        x = x.operand(site.product_type(x))
    return apply("gather", x, indices, axis)


def _offset(indices: Value, shape: tuple[int, ...], axis: int) -> Value:
    """How far into a dense tensor the indices lead. Looking that up also checks them."""
    return apply("gather", positions(indices, (shape[axis],), 0) * math.prod(shape[axis + 1 :]), indices, 0)


@operator("GatherElements")
def gather_elements(x: Value, indices: Value, /, *, axis: int = 0) -> Value:
    axis = axis_of(axis, x.ndim)
    offsets = _offset(indices, x.shape, axis)
    for other, (extent, wanted) in enumerate(zip(x.shape, indices.shape, strict=True)):
        if other != axis and wanted > extent:
            raise InvalidArgumentError(f"the indices are longer than the data along axis {other}")
        if other != axis and wanted > 1:
            offsets += positions(x, indices.shape, other) * math.prod(x.shape[other + 1 :])
    return apply("gather", x.reshape((x.size,)), offsets, 0)


@operator("GatherND")
def gather_nd(x: Value, indices: Value, /, *, batch_dims: int = 0) -> Value:
    end = batch_dims + indices.shape[-1]
    if (
        not 0 <= batch_dims < indices.ndim
        or end > x.ndim
        or x.shape[:batch_dims] != indices.shape[:batch_dims]
    ):
        raise InvalidArgumentError(f"the indices do not suit the data, with batch_dims={batch_dims}")
    batches = (*x.shape[:batch_dims], *[1] * (indices.ndim - 1 - batch_dims))
    offsets = positions(x, (math.prod(batches),), 0).reshape(batches) * math.prod(x.shape[batch_dims:end])
    for axis in range(batch_dims, end):
        offsets += _offset(apply("index", indices, (..., axis - batch_dims)), x.shape[:end], axis)
    return apply("gather", x.reshape((math.prod(x.shape[:end]), *x.shape[end:])), offsets, 0)


@operator("Trilu")
def triangle(x: Value, k: Extents | None = None, /, *, upper: Flag = 1) -> Value:
    rows, columns = x.shape[-2:]
    diagonal = positions(x, (rows, columns), 1) - positions(x, (rows, columns), 0)
    kept = each("greater_equal" if upper else "less_equal", diagonal, 0 if k is None else k.item())
    return each("where", kept, x, x.known(np.zeros((), bool)).stored_as(x.dtype))


@operator(
    "EyeLike", result=lambda node: type_name(node.attributes["dtype"]) if "dtype" in node.attributes else 0
)
def eye(x: Value, /, *, dtype: int = 0, k: int = 0) -> Value:
    rows, columns = x.shape
    return each("equal", positions(x, (rows, columns), 1) - positions(x, (rows, columns), 0), k)


@operator("OneHot", NUMBER, result=2)
def one_hot(indices: Value, depth: Extents, values: Value, /, *, axis: int = -1) -> Value:
    axis, rank = axis_of(axis, indices.ndim + 1), indices.ndim
    hot = apply("one_hot", indices.stored_as("int64") if indices.is_float else indices, *ints(depth))
    off, on = (apply("index", values.reshape((2,)), place) for place in (0, 1))
    return each("where", hot.transpose([*range(axis), rank, *range(axis, rank)]), on, off)


@operator("TopK", NUMBER, result=(0, "int64"), outputs=2)
def top(x: Value, /, k: Extents, *, axis: int = -1, largest: Flag = 1, sorted: Flag = 1) -> list[Value]:
    (count,) = ints(k)
    places = apply("argsort", x, axis, descending=bool(largest), k=count)
    return [apply("take_along_axis", x, places, axis), places]


@operator("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, /, *, batch_axis: Flag = 1, time_axis: Flag = 0) -> Value:
    if batch_axis == time_axis or lengths.shape != (x.shape[batch_axis],):
        raise InvalidArgumentError("expected two different axes, and a length for each of the batch")
    times = positions(x, x.shape, time_axis)
    lengths = lengths.reshape([x.shape[axis] if axis == batch_axis else 1 for axis in range(x.ndim)])
    places = each("where", each("less", times, lengths), lengths - times - 1, times)
    places = each("where", each("less", lengths, 0), x.shape[time_axis], places)  # which is out of range
    return apply("take_along_axis", x, places.broadcast_to(x.shape), time_axis)


def _accumulation(kind: str, nothing: int) -> None:
    @operator(kind, NUMBER, wide=True)
    def lower(x: Value, axis: Known, /, *, exclusive: Flag = 0, reverse: Flag = 0) -> Value:
        along = axis_of(int(axis.item()), x.ndim)
        x = x.cut(along, slice(None, None, -1)) if reverse else x
        if exclusive and x.size:
            x = pad(x.cut(along, slice(-1)), [(int(other == along), 0) for other in range(x.ndim)], nothing)
        x = apply(kind.lower(), x, along)
        return x.cut(along, slice(None, None, -1)) if reverse else x


_accumulation("CumSum", 0)
_accumulation("CumProd", 1)
