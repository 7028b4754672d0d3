"""Scatters that give a new tensor. Each element looks for its own updates, so their order is fixed."""

import math

from acl.core import FLOATS, InvalidArgumentError
from acl.fusion import Operation
from acl.graph import (
    BOOL,
    F32,
    Node,
    Routine,
    Tensor,
    apply,
    choice,
    converted,
    one_axis,
    reshaped,
    select,
    tensor,
)
from acl.ops._arithmetic import cast
from acl.ops._comparisons import compare
from acl.ops._movement import gather, index
from acl.ops._ordering import I32, checked, last_places, offsets_along, ordered

_REDUCTIONS = {"none": "", "add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}


def _scattered(x: Node, rows: int, keys: Node, updates: Node, reduction: str) -> Node:
    """x is taken as so many rows, and each key names the row for one update."""
    formula, count = _REDUCTIONS[choice("reduction", reduction, list(_REDUCTIONS))], keys.size
    if not x.size * count:
        return x
    inner, keys = x.size // rows, reshaped(keys, (count,))
    updates = updates if updates.dtype is x.dtype else cast.define(updates, x.dtype)
    data, updates = reshaped(x, (rows, inner)), reshaped(updates, (count, inner))
    if not formula:
        places = last_places(keys, rows)
        chosen = gather.define(updates, apply("maximum", places, 0))
        return reshaped(select(reshaped(compare("less", places, 0), (rows, 1)), data, chosen), x.shape)
    if x.dtype is BOOL:
        formula = "maximum" if formula in ("add", "maximum") else "minimum"
    dtype = F32 if x.dtype in FLOATS else I32 if x.dtype is BOOL else x.dtype
    places = reshaped(ordered(reshaped(keys, (1, count)), count), (count,))
    inputs = converted(data, dtype), converted(updates, dtype), gather.define(keys, places), places
    result = Routine(data.shape, dtype, inputs, name="combine", settings={"formula": formula})
    return converted(reshaped(result, x.shape), x.dtype)


@Operation
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, *, reduction: str = "none"
) -> Tensor:
    """x with each update put where `take_along_axis` would read for its index.

    With the `reduction` "none", the last of equal indices wins. With "add", "mul", "max" or "min", all count.
    """
    axis = one_axis(axis, rank := len(tensor("x", x).shape))
    if tensor("updates", updates).shape != tensor("indices", indices, rank).shape:
        raise InvalidArgumentError("the updates must have the shape of the indices")
    return _scattered(x, x.size, offsets_along(x.shape, indices, axis), updates, reduction)


@Operation
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    """x with updates put in it. Along its last axis, `indices` has a place in the first axes of x for each.

    `reduction` is as for `scatter_elements`.
    """
    *listed, depth = tensor("indices", indices).shape or (0,)
    if not 0 < depth <= len(tensor("x", x).shape):
        raise InvalidArgumentError(f"the last axis of the indices must be 1 to {len(x.shape)} long")
    if tensor("updates", updates).shape != (wanted := (*listed, *x.shape[depth:])):
        raise InvalidArgumentError(f"the updates must be {wanted}")
    keys, *others = (checked(index.define(indices, (..., axis)), x.shape[axis]) for axis in range(depth))
    for places, extent in zip(others, x.shape[1:], strict=False):
        keys = apply("add", apply("multiply", keys, extent), places)
    return _scattered(x, math.prod(x.shape[:depth]), keys, updates, reduction)
