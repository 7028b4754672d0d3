"""Exact products and convolutions of 8-bit integers.

Kernels multiply the codes as they are. Zero points are taken out afterwards, in the epilogue:

    sum((a - za) * (b - zb)) = sum(a * b) - za * sum(b - zb) - zb * sum(a)

Every term wraps in int32, so the result is exact whenever it fits there.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from acl.core import (
    CODES,
    ArgumentTypeError,
    DataType,
    InvalidArgumentError,
    TensorDescriptor,
    integer,
)
from acl.fusion import Operation
from acl.graph import (
    BOOL,
    F32,
    Node,
    Product,
    ProductShape,
    Slide,
    Tensor,
    Value,
    apply,
    converted,
    formula,
    full,
    permuted,
    require_extents,
    reshaped,
    select,
    spread,
    tensor,
)
from acl.ops._geometry import Padding, Pair, window_of
from acl.ops._movement import pad
from acl.ops._quantization import broadcasting, centred, zero_point_of
from acl.ops._reductions import _reduce

I32 = DataType.INT32
_MOST_FLOAT_TAPS = (
    64  # so many products of codes sum exactly in f32, within the range of the formula `nearest`
)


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
    left = zero_point_of("x_zero_point", x_zero_point, x.dtype)
    if isinstance(left, Node) and left.shape:
        raise InvalidArgumentError(f"x_zero_point must have one element, not the shape {left.shape}")
    right = _for_lines("weight_zero_point", weight_zero_point, rows, -1)
    if not k:
        return full(shape, 0, I32)
    if depth == 1 and groups > 1 and k <= _MOST_FLOAT_TAPS:
        repeated = spread(reshaped(x, (*x.shape, 1)), (*x.shape, each))
        source = centred(reshaped(repeated, (*x.shape[:3], filters)), left)
        kernels = centred(permuted(rows, (1, 0)), _turned(right, (1, filters)))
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


def _for_lines(name: str, given: Value, matrices: Node, summed: int) -> Value:
    """Zero points that broadcast to the matrices, and do not vary along the axis that is summed."""
    if not isinstance(zero := zero_point_of(name, given, matrices.dtype), Node):
        return zero
    shape = list(matrices.shape)
    shape[summed] = 1
    is_column = summed == -1 and len(zero.shape) == 1
    return broadcasting(name, reshaped(zero, (*zero.shape, 1)) if is_column else zero, tuple(shape))


def _turned(zero: Value, shape: tuple[int, ...]) -> Value:
    return reshaped(zero, shape) if isinstance(zero, Node) and zero.shape else zero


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
