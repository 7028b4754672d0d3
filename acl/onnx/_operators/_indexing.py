"""Operators that pick elements by index or by position."""

import math

import numpy as np

from acl.core import InvalidArgumentError, bounds, lesser, typical
from acl.onnx._operators._registry import NUMBER, Extents, Flag, Known, Site, axis_of, operator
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


@operator("CumSum", NUMBER, wide=True)
def running_sum(x: Value, axis: Known, /, *, exclusive: Flag = 0, reverse: Flag = 0) -> Value:
    """Each step adds the sums from twice as far back as the step before."""
    along = axis_of(int(axis.item()), x.ndim)
    extent = x.shape[along]

    def shifted(y: Value, distance: int) -> Value:
        distance = lesser(distance, extent)
        kept = y.cut(along, slice(distance, None) if reverse else slice(0, extent - distance))
        width = (0, distance) if reverse else (distance, 0)
        return pad(kept, [width if other == along else (0, 0) for other in range(x.ndim)])

    for step in range(max(0, bounds(extent)[1] - 1).bit_length() if typical(extent) else 0):
        x += shifted(x, 1 << step)
    return shifted(x, 1) if exclusive and extent else x
