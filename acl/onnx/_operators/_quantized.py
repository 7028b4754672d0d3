"""The QLinear operators that dequantise, compute in floats and quantise."""

from collections.abc import Callable
from functools import partial
from typing import Any

from acl.core import InvalidArgumentError
from acl.onnx._operators._pools import average_pool
from acl.onnx._operators._quantizing import CODES, codes_of, real_of
from acl.onnx._operators._registry import BOOL, FLOAT, Flag, Ints, axis_of, operator
from acl.onnx._operators._windows import AutoPad
from acl.onnx._value import Value, apply, concat, each, reduce


def _binary(name: str) -> Callable[..., Value]:
    def lower(
        a: Value,
        a_scale: Value,
        a_zero: Value | None = None,
        b: Value | None = None,
        b_scale: Value | None = None,
        b_zero: Value | None = None,
        scale: Value | None = None,
        zero: Value | None = None,
        /,
    ) -> Value:
        if b is None or b_scale is None or scale is None:
            raise InvalidArgumentError("only the zero points may be left out")
        return codes_of(each(name, real_of(a, a_scale, a_zero), real_of(b, b_scale, b_zero)), scale, zero, a)

    return lower


operator("com.microsoft.QLinearAdd", CODES)(_binary("add"))
operator("com.microsoft.QLinearMul", CODES)(_binary("multiply"))


def _unary(function: Callable[[Value], Value], x: Value, *parts: Value | None) -> Value:
    x_scale, x_zero, scale, zero = [*parts, None] if len(parts) == 3 else parts
    if x_scale is None or scale is None:
        raise InvalidArgumentError("only the zero points may be left out")
    return codes_of(function(real_of(x, x_scale, x_zero)), scale, zero, x)


@operator("com.microsoft.QLinearSigmoid", CODES)
def quantized_sigmoid(x: Value, /, *parts: Value | None) -> Value:
    return _unary(lambda real: each("sigmoid", real), x, *parts)


@operator("com.microsoft.QLinearLeakyRelu", CODES)
def quantized_leaky_relu(x: Value, /, *parts: Value | None, alpha: float = 0.01) -> Value:
    return _unary(lambda real: each("leaky_relu", real, alpha), x, *parts)


@operator("com.microsoft.QLinearSoftmax", CODES)
def quantized_softmax(x: Value, /, *parts: Value | None, opset: int, axis: int = -1) -> Value:
    first = axis_of(axis, x.ndim)
    axes = tuple(range(first, x.ndim if opset < 13 else first + 1))
    return _unary(lambda real: apply("softmax", real, axes), x, *parts)


def _pooled(pool: Callable[[Value], Value], x: Value, parts: tuple[Value | None, ...], is_last: int) -> Value:
    if not is_last:
        return _unary(pool, x, *parts)
    last = x.ndim - 1
    return _unary(pool, x.transpose((0, last, *range(1, last))), *parts).transpose((0, *range(2, x.ndim), 1))


@operator("com.microsoft.QLinearGlobalAveragePool", CODES)
def quantized_global_average_pool(x: Value, /, *parts: Value | None, channels_last: Flag = 0) -> Value:
    return _pooled(lambda real: reduce("mean", real, range(2, x.ndim)), x, parts, channels_last)


@operator("com.microsoft.QLinearAveragePool", CODES)
def quantized_average_pool(
    x: Value,
    /,
    *parts: Value | None,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    channels_last: Flag = 0,
    count_include_pad: Flag = 0,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    window: dict[str, Any] = {
        "kernel_shape": kernel_shape,
        "auto_pad": auto_pad,
        "pads": pads,
        "strides": strides,
    }
    pool = partial(average_pool, ceil_mode=ceil_mode, count_include_pad=count_include_pad, **window)
    return _pooled(pool, x, parts, channels_last)


@operator("com.microsoft.QLinearConcat", FLOAT, result=1)
def quantized_concat(scale: Value, zero: Value, /, *parts: Value, axis: int) -> Value:
    triples = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    return concat(
        [codes_of(real_of(*part), scale, zero, zero) for part in triples], axis_of(axis, parts[0].ndim)
    )


@operator("com.microsoft.QLinearWhere", BOOL, result=1)
def quantized_where(
    condition: Value,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    y: Value,
    y_scale: Value,
    y_zero: Value,
    scale: Value,
    zero: Value,
    /,
) -> Value:
    return codes_of(
        each("where", condition, real_of(x, x_scale, x_zero), real_of(y, y_scale, y_zero)), scale, zero, x
    )
