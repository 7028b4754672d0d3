"""Quantisation, and exact products and convolutions of 8-bit integers.

Kernels multiply the codes as they are. Zero points are taken out afterwards, in the epilogue:

    sum((a - za) * (b - zb)) = sum(a * b) - za * sum(b - zb) - zb * sum(a)

Every term wraps in int32, so the result is exact whenever it fits there.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from acl.core import (
    CODES,
    ArgumentTypeError,
    DataType,
    DataTypeLike,
    InvalidArgumentError,
    TensorDescriptor,
    broadcast_shapes,
    ceil_div,
    data_type,
    integer,
)
from acl.fusion import Operation
from acl.graph import (
    BOOL,
    F32,
    Node,
    Product,
    ProductShape,
    Scalar,
    Slide,
    Tensor,
    Value,
    apply,
    approximated,
    converted,
    floating,
    formula,
    full,
    limits,
    number_of,
    one_axis,
    permuted,
    require_extents,
    reshaped,
    rounded,
    select,
    spread,
    tensor,
    unviewed,
)
from acl.ops._geometry import Padding, Pair, window_of
from acl.ops._movement import index, pad
from acl.ops._reductions import _reduce

I32 = DataType.INT32
_QUANTIZED = (*CODES, DataType.INT16, DataType.UINT16)
_MOST_FLOAT_TAPS = (
    64  # so many products of codes sum exactly in f32, within the range of the formula `nearest`
)


@Operation
def quantize_linear(
    x: Tensor,
    scale: Value,
    zero_point: Value = 0,
    *,
    axis: int = 1,
    block_size: int = 0,
    dtype: DataTypeLike | None = None,
) -> Tensor:
    """round(x / scale) + zero_point, saturated. A half rounds to even, and NaN gives the least code.

    The type is `dtype`, or else that of a zero point which has one, or else uint8. A vector of scales lies
    along `axis`. With `block_size`, the scales have x's shape, but one for each block along `axis`.
    """
    typed = zero_point.dtype if isinstance(zero_point, Node | np.generic) else DataType.UINT8
    if (result := data_type(typed if dtype is None else dtype)) not in _QUANTIZED:
        raise ArgumentTypeError(f"the result must be {', '.join(_QUANTIZED)}, not {result}")
    if (divisor := _scale(scale, tensor("x", x), axis, block_size)) == 0:
        raise InvalidArgumentError("scale must not be 0")
    zero = _placed("zero_point", _zero_point("zero_point", zero_point, result), x, axis, block_size)
    steps = approximated(rounded(x))
    if divisor != 1:
        steps = apply("divide", steps, divisor, dtype=F32)
    low, high = (
        apply("subtract", end, zero, dtype=F32) if isinstance(zero, Node) else end - zero
        for end in limits(result)
    )
    inside = apply("lowered", apply("raised", low, steps, dtype=F32), high)
    codes = formula("nearest", I32, inside)
    return converted(codes if zero == 0 else apply("add", codes, zero, dtype=I32), result)


@Operation
def dequantize_linear(
    x: Tensor, scale: Value, zero_point: Value = 0, *, axis: int = 1, block_size: int = 0
) -> Tensor:
    """(x - zero_point) * scale, in the type of a tensor of scales or else float32; see `quantize_linear`."""
    if tensor("x", x).dtype not in (*_QUANTIZED, I32):
        raise ArgumentTypeError(f"x must be {', '.join(_QUANTIZED)} or int32, not {x.dtype}")
    factor = _scale(scale, x, axis, block_size)
    zero = _placed("zero_point", _zero_point("zero_point", zero_point, x.dtype), x, axis, block_size)
    if x.dtype is I32 and zero != 0:
        x, zero = apply("subtract", x, zero, dtype=DataType.INT64), 0
    return apply("multiply", _centred(x, zero), factor, dtype=scale.dtype if isinstance(scale, Node) else F32)


@Operation
def matmul_integer(a: Tensor, b: Tensor, a_zero_point: Value = 0, b_zero_point: Value = 0) -> Tensor:
    """(a - a_zero_point) @ (b - b_zero_point) in int32, for int8 and uint8 in any mix.

    A zero point is a number, or a tensor of its matrix's type: of one element, or of one for each row of a
    or each column of b.
    """
    shape = ProductShape.between(_codes("a", a), _codes("b", b))
    require_extents(math.prod(shape.batch) * shape.m, shape.n, shape.k)
    a = reshaped(a, (1, shape.k)) if shape.left_is_vector else a
    b = reshaped(b, (shape.k, 1)) if shape.right_is_vector else b
    left = _for_lines("a_zero_point", a_zero_point, a, -1)
    right = _for_lines("b_zero_point", b_zero_point, b, -2)
    if not shape.k:
        return full(shape.result, 0, I32)
    sums = _without_zero_points(
        Product((*shape.batch, shape.m, shape.n), I32, (a, b)),
        (left, lambda: _centred_sums(b, right, len(b.shape) - 2)),
        (right, lambda: _centred_sums(a, 0, len(a.shape) - 1)),
    )
    return reshaped(sums, shape.result)


@Operation
def conv2d_integer(
    x: Tensor,
    weight: Tensor,
    x_zero_point: Value = 0,
    weight_zero_point: Value = 0,
    *,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    """`conv2d` of x - x_zero_point and weight - weight_zero_point in int32, for int8 and uint8 in any mix.

    x has one zero point, and the weight one, or one for each filter. Padding adds nothing to a sum.
    """
    _codes("x", x, 4), _codes("weight", weight, 4)
    (images, *_, channels), (filters, *taps, depth) = x.shape, weight.shape
    if (groups := integer("groups", groups)) < 1 or depth * groups != channels or filters % groups:
        raise InvalidArgumentError(
            f"with groups={groups}, the weight must be "
            f"(a multiple of groups, height, width, {channels} / groups)"
        )
    window, pads = window_of(x, taps, stride, padding, dilation)
    shape, k, each = (images, *window.result, filters), math.prod(taps) * depth, filters // groups
    rows = reshaped(weight, (filters, k))
    left = _zero_point("x_zero_point", x_zero_point, x.dtype)
    if isinstance(left, Node) and left.shape:
        raise InvalidArgumentError(f"x_zero_point must have one element, not the shape {left.shape}")
    right = _for_lines("weight_zero_point", weight_zero_point, rows, -1)
    if not k:
        return full(shape, 0, I32)
    if depth == 1 and groups > 1 and k <= _MOST_FLOAT_TAPS:
        repeated = spread(reshaped(x, (*x.shape, 1)), (*x.shape, each))
        source = _centred(reshaped(repeated, (*x.shape[:3], filters)), left)
        kernels = _centred(permuted(rows, (1, 0)), _turned(right, (1, filters)))
        inputs, window = (source, reshaped(kernels, (*taps, filters))), replace(window, channels=filters)
        return formula("nearest", I32, Slide(shape, F32, inputs, kind="weighted", window=window))

    if left != 0 and pads != [(0, 0), (0, 0)]:
        x = _padded(x, [(0, 0), *pads, (0, 0)], left)
        window, pads = window_of(x, taps, stride, 0, dilation)
    pixels = math.prod(shape[:3])
    require_extents(pixels, filters, k)

    def convolved(lines: Node) -> Node:
        """By filters of (groups, any number, k)."""
        matrices, count = permuted(lines, (0, 2, 1)), lines.shape[1]
        if groups == 1 and window.taps == window.stride == (1, 1) and pads == [(0, 0), (0, 0)]:
            return Product((*shape[:3], count), I32, (x, reshaped(matrices, (k, count))))
        parts = permuted(reshaped(x, (*x.shape[:3], groups, depth)), (3, 0, 1, 2, 4))
        sums = Product(
            (groups, pixels, count), I32, (parts, matrices), window=replace(window, channels=depth)
        )
        return reshaped(permuted(sums, (1, 0, 2)), (*shape[:3], groups * count))

    def window_sums() -> Node:
        ones = formula("copy", DataType.INT8, full((groups, 1, k), 1, DataType.INT8))
        sums = reshaped(convolved(ones), (*shape[:3], groups, 1))
        return reshaped(spread(sums, (*shape[:3], groups, each)), shape)

    return _without_zero_points(
        convolved(reshaped(rows, (groups, each, k))),
        (left, lambda: reshaped(_centred_sums(rows, right, 1), (filters,))),
        (_turned(right, (filters,)), window_sums),
    )


def _codes(name: str, given: Node, rank: int | None = None) -> TensorDescriptor:
    if tensor(name, given, rank).dtype not in CODES:
        raise ArgumentTypeError(f"{name} must be int8 or uint8, not {given.dtype}")
    return TensorDescriptor(given.shape, given.dtype)


def _simplest(given: Value) -> Value:
    """A number where that is known, so that work on it needs no kernel, and one element without axes."""
    if not isinstance(given, Node):
        return number_of(given)
    if type(base := unviewed(given)[0]) is Scalar:
        return base.value
    return reshaped(given, ()) if given.size == 1 else given


def _zero_point(name: str, given: Value, dtype: DataType) -> Value:
    if isinstance(given, Node) and given.dtype is not dtype:
        raise ArgumentTypeError(f"{name} must be {dtype} like its codes, not {given.dtype}")
    (low, high), zero = limits(dtype), _simplest(given)
    if not isinstance(zero, Node) and not low <= integer(name, zero) <= high:
        raise InvalidArgumentError(f"{name} is {zero}, but {dtype} is from {low} to {high}")
    return zero


def _scale(given: Value, x: Node, axis: int, block_size: int) -> Value:
    scale = _simplest(floating("scale", given) if isinstance(given, Node) else given)
    if not isinstance(scale, Node) and not math.isfinite(scale):
        raise InvalidArgumentError(f"scale is {scale}, but must be finite")
    return _placed("scale", scale, x, axis, block_size)


def _placed(name: str, given: Value, x: Node, axis: int, block_size: int) -> Value:
    """Scales or zero points, in a shape that broadcasts to x."""
    if (block_size := integer("block_size", block_size)) < 0:
        raise InvalidArgumentError(f"block_size is {block_size}, but must not be negative")
    if not isinstance(given, Node) or not given.shape:
        return given
    if not block_size and len(given.shape) > 1:
        return _broadcasting(name, given, x.shape)
    axis = one_axis(axis, len(x.shape))
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    blocks = ceil_div(length, block_size or 1)
    if given.shape != (wanted := (*before, blocks, *after) if block_size else (length,)):
        raise InvalidArgumentError(
            f"{name} has the shape {given.shape}; along axis {axis}, expected {wanted}"
        )
    if not block_size:
        return reshaped(given, (length, *[1] * len(after)))
    repeated = spread(reshaped(given, (*before, blocks, 1, *after)), (*before, blocks, block_size, *after))
    whole = reshaped(repeated, (*before, blocks * block_size, *after))
    return index.define(whole, (*[slice(None)] * axis, slice(length)))


def _broadcasting(name: str, given: Node, shape: tuple[int, ...]) -> Node:
    try:
        if broadcast_shapes(given.shape, shape) == shape:
            return given
    except InvalidArgumentError:
        pass
    raise InvalidArgumentError(f"{name} has the shape {given.shape}, which does not broadcast to {shape}")


def _for_lines(name: str, given: Value, matrices: Node, summed: int) -> Value:
    """Zero points that broadcast to the matrices, and do not vary along the axis that is summed."""
    if not isinstance(zero := _zero_point(name, given, matrices.dtype), Node):
        return zero
    shape = list(matrices.shape)
    shape[summed] = 1
    is_column = summed == -1 and len(zero.shape) == 1
    return _broadcasting(name, reshaped(zero, (*zero.shape, 1)) if is_column else zero, tuple(shape))


def _turned(zero: Value, shape: tuple[int, ...]) -> Value:
    return reshaped(zero, shape) if isinstance(zero, Node) and zero.shape else zero


def _centred(codes: Node, zero: Value) -> Node:
    return formula("centred", F32, codes, approximated(zero))


def _centred_sums(codes: Node, zero: Value, axis: int) -> Node:
    terms = converted(codes, I32) if zero == 0 else apply("subtract", codes, zero, dtype=I32)
    return _reduce("sum", terms, (axis,))


def _without_zero_points(sums: Node, *terms: tuple[Value, Callable[[], Node]]) -> Node:
    for zero, others in terms:
        if isinstance(zero, Node) and not zero.is_constant:
            zero = spread(zero, sums.shape)  # or its products with a vector would get a kernel of their own
        if zero != 0:
            sums = apply("subtract", sums, apply("multiply", others(), zero, dtype=I32))
    return sums


def _padded(x: Node, widths: list[tuple[int, int]], fill: Value) -> Node:
    if not isinstance(fill, Node):
        return pad.define(x, widths, fill)
    return select(pad.define(full((1, *x.shape[1:3], 1), True, BOOL), widths), pad.define(x, widths), fill)
