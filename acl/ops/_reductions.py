"""Reductions, and the normalisations that are made of them. Floats are reduced in f32."""

import math
from typing import Literal

from acl.core import FLOATS, Axes, DataType, InvalidArgumentError, bounds, flag, real
from acl.fusion import Operation
from acl.graph import (
    F32,
    Elementwise,
    Node,
    Reduce,
    Tensor,
    apply,
    approximated,
    converted,
    float_type,
    full,
    is_wide_integer,
    reshaped,
    select,
    some_axes,
    spread,
    tensor,
)
from acl.ops._comparisons import compare

Kind = Literal["sum", "prod", "max", "min", "peak"]


def _reduce(kind: Kind, x: Node, axes: tuple[int, ...]) -> Node:
    axes = tuple(axis for axis in axes if x.shape[axis] != 1)
    shape = tuple(1 if axis in axes else extent for axis, extent in enumerate(x.shape))
    length = math.prod(x.shape[axis] for axis in axes)
    if not axes:
        return x
    if length == 0 and kind in ("max", "min"):
        raise InvalidArgumentError(f"there is no {kind} of no elements")
    if not x.size:
        return full(shape, int(kind == "prod"), x.dtype)
    return Reduce(shape, x.dtype, (x,), kind=kind, axes=axes)


def _mean(x: Node, axes: tuple[int, ...]) -> Node:
    return apply("divide", _reduce("sum", x, axes), math.prod(x.shape[axis] for axis in axes))


def _result(reduced: Node, dtype: DataType, axes: tuple[int, ...], keepdims: bool) -> Node:
    dropped = () if flag("keepdims", keepdims) else axes
    kept = [extent for axis, extent in enumerate(reduced.shape) if axis not in dropped]
    return reshaped(converted(reduced, dtype), kept)


def _reduction(kind: Kind, meaning: str) -> Operation:
    def define(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
        axes, dtype = some_axes(axis, len(tensor("x", x).shape)), x.dtype
        if dtype not in FLOATS and kind in ("sum", "prod"):
            dtype = DataType.UINT64 if dtype.startswith("uint") else DataType.INT64
        wide = converted(x, F32 if dtype in FLOATS else dtype)
        return _result(_reduce(kind, wide, axes), dtype, axes, keepdims)

    define.__name__, define.__doc__ = kind, meaning
    return Operation(define)


sum = _reduction("sum", "The sum along an axis, several, or all. Integers are summed in 64 bits.")
prod = _reduction("prod", "The product along an axis, several, or all. Integers are multiplied in 64 bits.")
max = _reduction("max", "The greatest element along an axis, several, or all; NaN if there is one.")
min = _reduction("min", "The least element along an axis, several, or all; NaN if there is one.")


@Operation
def mean(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The mean along an axis, several, or all."""
    axes = some_axes(axis, len(tensor("x", x).shape))
    if is_wide_integer(x) and x.size:
        return _result(_integer_mean(x, axes), F32, axes, keepdims)
    return _result(_mean(converted(x, F32), axes), float_type(x), axes, keepdims)


def _integer_mean(x: Node, axes: tuple[int, ...]) -> Node:
    """Summed exactly, as quotients and remainders by the count, which cannot overflow."""
    count = math.prod(x.shape[axis] for axis in axes)
    x = converted(x, DataType.UINT64 if x.dtype is DataType.UINT64 else DataType.INT64)
    whole, rest = (_reduce("sum", apply(name, x, count), axes) for name in ("quotient", "fmod"))
    total = approximated(apply("add", apply("multiply", whole, count), rest))
    rough = apply("add", approximated(whole), apply("divide", approximated(rest), count))
    total_fits = compare("less", apply("abs", rough), 2.0**62 / bounds(count)[1])
    return select(total_fits, apply("divide", total, count), rough)


def _begin(x: Tensor, axis: Axes) -> tuple[Node, tuple[int, ...]]:
    axes = some_axes(axis, len(tensor("x", x).shape))
    return converted(x, F32), tuple(each for each in axes if x.shape[each] > 1)


def _end(
    y: Node, x: Node, axes: tuple[int, ...], weight: Tensor | None = None, bias: Tensor | None = None
) -> Node:
    for name, formula, each in (("weight", "multiply", weight), ("bias", "add", bias)):
        if each is not None:
            spread(tensor(name, each), x.shape)  # a check; converting the broadcast would cost its full size
            y = apply(formula, y, each)
    return Elementwise(x.shape, float_type(x), (y,), formula="copy", ends_rows=axes or None)


@Operation
def softmax(x: Tensor, axis: Axes = -1) -> Tensor:
    """exp(x) over its sum along an axis."""
    wide, axes = _begin(x, axis)
    powers = apply("weight", apply("subtract", wide, _reduce("peak", wide, axes)))
    return _end(apply("multiply", powers, apply("divide", 1.0, _reduce("sum", powers, axes))), x, axes)


@Operation
def log_softmax(x: Tensor, axis: Axes = -1) -> Tensor:
    """log(softmax(x)), without underflow."""
    wide, axes = _begin(x, axis)
    shifted = apply("subtract", wide, _reduce("peak", wide, axes))
    return _end(
        apply("subtract", shifted, apply("log", _reduce("sum", apply("weight", shifted), axes))), x, axes
    )


def _over_root_mean_square(x: Node, axes: tuple[int, ...], eps: float) -> Node:
    if not (eps := real("eps", eps)) >= 0:
        raise InvalidArgumentError(f"eps must be 0 or more, not {eps}")
    square = _mean(apply("multiply", x, x), axes)
    return apply("multiply", x, apply("rsqrt", apply("add", square, eps)))


@Operation
def layer_norm(
    x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, *, axis: Axes = -1, eps: float = 1e-5
) -> Tensor:
    """(x - mean) / sqrt(variance + eps) * weight + bias. `weight` and `bias` broadcast to x."""
    wide, axes = _begin(x, axis)
    return _end(
        _over_root_mean_square(apply("subtract", wide, _mean(wide, axes)), axes, eps), x, axes, weight, bias
    )


@Operation
def rms_norm(x: Tensor, weight: Tensor | None = None, *, axis: Axes = -1, eps: float = 1e-5) -> Tensor:
    """x / sqrt(mean(x * x) + eps) * weight. `weight` broadcasts to x."""
    wide, axes = _begin(x, axis)
    return _end(_over_root_mean_square(wide, axes, eps), x, axes, weight)
