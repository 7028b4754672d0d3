"""Reductions."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from acl.onnx._operators._registry import (
    ANY,
    FLOAT,
    NUMBER,
    OPERATORS,
    Flag,
    Known,
    Site,
    axis_of,
    axis_set,
    ints,
    operator,
)
from acl.onnx._value import Value, each, positions, reduce

Reducer = Callable[[Value, Sequence[int]], Value]


def _without(reduced: Value, axes: Sequence[int], keepdims: int) -> Value:
    return reduced.reshape(
        [extent for axis, extent in enumerate(reduced.shape) if keepdims or axis not in axes]
    )


def _reduction(kind: str, types: Collection[str], reducer: Reducer, wide: bool = True) -> None:
    @operator(kind, types, wide=wide)
    def lower(
        x: Value, /, axes: Known | None = None, *, keepdims: Flag = 1, noop_with_empty_axes: Flag = 0
    ) -> Value:
        chosen = () if axes is None else axis_set(ints(axes), x.ndim)
        chosen = chosen if chosen or noop_with_empty_axes else tuple(range(x.ndim))
        return _without(reducer(x, chosen), chosen, keepdims)


def _extreme(name: str, x: Value, axes: Sequence[int]) -> Value:
    if all(x.shape[axis] for axis in axes):
        return reduce(name, x, axes)
    if x.dtype in NUMBER - FLOAT:
        least, greatest = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    else:
        least, greatest = (-math.inf, math.inf) if x.is_float else (False, True)  # type: ignore[assignment]
    shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    return x.known(least if name == "max" else greatest).stored_as(x.dtype).broadcast_to(shape)


def _log_sum_exp(x: Value, axes: Sequence[int]) -> Value:
    peak = _extreme("max", x, axes)
    peak = each("where", each("less", each("abs", peak), math.inf), peak, 0.0)
    return each("log", reduce("sum", each("exp", x - peak), axes)) + peak


_reduction("ReduceSum", NUMBER, partial(reduce, "sum"))
_reduction("ReduceProd", NUMBER, partial(reduce, "prod"))
_reduction("ReduceMean", FLOAT, partial(reduce, "mean"))
_reduction("ReduceMax", ANY, partial(_extreme, "max"), wide=False)
_reduction("ReduceMin", ANY, partial(_extreme, "min"), wide=False)
_reduction("ReduceL1", NUMBER, lambda x, axes: reduce("sum", each("abs", x), axes))
_reduction("ReduceL2", FLOAT, lambda x, axes: each("sqrt", reduce("sum", x * x, axes)))
_reduction("ReduceSumSquare", NUMBER, lambda x, axes: reduce("sum", x * x, axes))
_reduction("ReduceLogSum", FLOAT, lambda x, axes: each("log", reduce("sum", x, axes)))
_reduction("ReduceLogSumExp", FLOAT, _log_sum_exp)


def _arg_extreme(kind: str, name: str) -> None:
    @operator(kind, NUMBER, result="int64")
    def lower(x: Value, /, *, axis: int = 0, keepdims: Flag = 1, select_last_index: Flag = 0) -> Value:
        axes = [axis := axis_of(axis, x.ndim)]
        if x.dtype == "float16":  # the extreme and the elements must be rounded alike, stored or not
            x = each("cast", x.stored_as("float32"), "float16")
        found = each("logical_or", each("equal", x, reduce(name, x, axes)), each("isnan", x))
        places = each("where", found, positions(x, x.shape, axis), 0 if select_last_index else x.size)
        return _without(reduce("max" if select_last_index else "min", places, axes), axes, keepdims)


_arg_extreme("ArgMax", "max")
_arg_extreme("ArgMin", "min")


@operator("Hardmax", FLOAT)
def hardmax(x: Value, /, *, site: Site, axis: int | None = None) -> Value:
    shape, along = x.shape, axis_of((1 if site.opset < 13 else -1) if axis is None else axis, x.ndim)
    if not x.size:
        return x
    x = x.reshape((*shape[:along], math.prod(shape[along:]))) if site.opset < 13 else x
    first = OPERATORS["ArgMax"].lower(x, axis=along)
    return each("equal", positions(x, x.shape, along), first).reshape(shape)
