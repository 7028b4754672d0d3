"""Between floats and integer codes, as ONNX defines it."""

import numpy as np

from acl.core import (
    CODES,
    ArgumentTypeError,
    DataType,
    DataTypeLike,
    InvalidArgumentError,
    broadcast_shapes,
    ceil_div,
    data_type,
    integer,
)
from acl.fusion import Operation
from acl.graph import (
    F32,
    Node,
    Scalar,
    Tensor,
    Value,
    apply,
    approximated,
    converted,
    floating,
    formula,
    limits,
    number_of,
    one_axis,
    reshaped,
    rounded,
    spread,
    tensor,
    unviewed,
)
from acl.ops._movement import index

_QUANTIZED = (*CODES, DataType.INT16, DataType.UINT16)
_LARGEST = float(np.finfo(np.float32).max)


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
    zero = _placed("zero_point", zero_point_of("zero_point", zero_point, result), x, axis, block_size)
    steps = approximated(rounded(x))
    if divisor != 1:
        steps = apply("divide", steps, divisor, dtype=F32)
    low, high = (
        apply("subtract", end, zero, dtype=F32) if isinstance(zero, Node) else end - zero
        for end in limits(result)
    )
    inside = apply("lowered", apply("raised", low, steps, dtype=F32), high)
    codes = formula("nearest", DataType.INT32, inside)
    return converted(codes if zero == 0 else apply("add", codes, zero, dtype=DataType.INT32), result)


@Operation
def dequantize_linear(
    x: Tensor, scale: Value, zero_point: Value = 0, *, axis: int = 1, block_size: int = 0
) -> Tensor:
    """(x - zero_point) * scale, in the type of a tensor of scales or else float32; see `quantize_linear`."""
    if tensor("x", x).dtype not in (*_QUANTIZED, DataType.INT32):
        raise ArgumentTypeError(f"x must be {', '.join(_QUANTIZED)} or int32, not {x.dtype}")
    factor = _scale(scale, x, axis, block_size)
    zero = _placed("zero_point", zero_point_of("zero_point", zero_point, x.dtype), x, axis, block_size)
    if x.dtype is DataType.INT32 and zero != 0:
        x, zero = apply("subtract", x, zero, dtype=DataType.INT64), 0
    return apply("multiply", centred(x, zero), factor, dtype=scale.dtype if isinstance(scale, Node) else F32)


def _simplest(given: Value) -> Value:
    """A number where that is known, so that work on it needs no kernel, and one element without axes."""
    if not isinstance(given, Node):
        return number_of(given)
    if type(base := unviewed(given)[0]) is Scalar:
        return base.value
    return reshaped(given, ()) if given.size == 1 else given


def zero_point_of(name: str, given: Value, dtype: DataType) -> Value:
    if isinstance(given, Node) and given.dtype is not dtype:
        raise ArgumentTypeError(f"{name} must be {dtype} like its codes, not {given.dtype}")
    (low, high), zero = limits(dtype), _simplest(given)
    if not isinstance(zero, Node) and not low <= integer(name, zero) <= high:
        raise InvalidArgumentError(f"{name} is {zero}, but {dtype} is from {low} to {high}")
    return zero


def _scale(given: Value, x: Node, axis: int, block_size: int) -> Value:
    scale = _simplest(floating("scale", given) if isinstance(given, Node) else given)
    if not isinstance(scale, Node) and not abs(scale) <= _LARGEST:
        raise InvalidArgumentError(f"scale is {scale}, but must be a finite float32")
    return _placed("scale", scale, x, axis, block_size)


def _placed(name: str, given: Value, x: Node, axis: int, block_size: int) -> Value:
    """Scales or zero points, in a shape that broadcasts to x."""
    if (block_size := integer("block_size", block_size)) < 0:
        raise InvalidArgumentError(f"block_size is {block_size}, but must not be negative")
    if not isinstance(given, Node) or not given.shape:
        return given
    if not block_size and len(given.shape) > 1:
        return broadcasting(name, given, x.shape)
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


def broadcasting(name: str, given: Node, shape: tuple[int, ...]) -> Node:
    try:
        if broadcast_shapes(given.shape, shape) == shape:
            return given
    except InvalidArgumentError:
        pass
    raise InvalidArgumentError(f"{name} has the shape {given.shape}, which does not broadcast to {shape}")


def centred(codes: Node, zero: Value) -> Node:
    return formula("centred", F32, codes, approximated(zero))
