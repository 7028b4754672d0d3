"""Quantisation, and the operators on 8-bit codes. Each QLinear one dequantises, computes and quantises."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from acl.core import InvalidArgumentError, present
from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._operators._pools import average_pool
from acl.onnx._operators._registry import BOOL, FLOAT, Flag, Ints, axis_of, operator
from acl.onnx._operators._windows import AutoPad, Window, planar, unplanar
from acl.onnx._tensors import type_name
from acl.onnx._value import TO_NCHW, TO_NHWC, Value, apply, concat, each, from_nhwc, reduce, to_nhwc

_CODES = ("int8", "uint8")
_WIDER_CODES = (*_CODES, "int16", "uint16", "int32")
_LEAST_LOOKED_UP = 1 << 14


def _plain(value: Value | None) -> Any:
    """A number, if all of a scale or zero point is known to be that. A missing one is 0."""
    if value is None:
        return 0
    if value.is_known and value.size and (value.array == value.array.flat[0]).all():
        return value.array.flat[0].item()
    return value.reshape(()) if value.size == 1 else value


def _single(value: Value | None) -> Any:
    if value is not None and value.size != 1:
        raise InvalidArgumentError(f"a scale or zero point has the shape {value.shape}; expected one element")
    return _plain(value)


def _convert(name: str, x: Value, scale: Any, zero: Any, **keywords: Any) -> Value:
    """`quantize_linear` or `dequantize_linear`. Images stay in NHWC."""
    if x.nhwc is None or keywords.get("block_size"):
        return apply(name, x, scale, zero, **keywords)
    if any(isinstance(each, Value) and each.ndim for each in (scale, zero)):
        keywords["axis"] = TO_NCHW[axis_of(keywords["axis"], 4)]
    return from_nhwc(apply(name, x.nhwc, scale, zero, **keywords))


def _real(x: Value, scale: Value, zero: Value | None) -> Value:
    return _convert("dequantize_linear", x, _single(scale), _single(zero)).stored_as("float32")


def _codes(x: Value, scale: Value | None, zero: Value | None, like: Value) -> Value:
    """With no scale, x is in steps already. With no zero point, the type is that of `like`."""
    dtype = (zero or like).dtype
    return _convert(
        "quantize_linear", x, 1.0 if scale is None else _single(scale), _single(zero), dtype=dtype
    )


def _given_or(place: int, otherwise: str | int) -> Callable[[ModelNode], str | int]:
    """The type of an optional input, or else that of `output_dtype`, or else `otherwise`."""

    def rule(node: ModelNode) -> str | int:
        if any(node.inputs[place : place + 1]):
            return place
        return type_name(code) if (code := node.attributes.get("output_dtype")) else otherwise

    return rule


def _require_layout(x: Value, axis: int, block_size: int, *parts: Value | None) -> None:
    """Before any of them is taken for a number."""
    for part in parts:
        if part is not None and part.size != 1:
            wanted = list(x.shape)
            if block_size > 0:
                wanted[axis_of(axis, x.ndim)] = -(-x.shape[axis] // block_size)
            else:
                wanted = [x.shape[axis_of(axis, x.ndim)]]
            if part.shape != tuple(wanted):
                raise InvalidArgumentError(
                    f"a scale or zero point has the shape {part.shape}; expected () or {tuple(wanted)}"
                )


@operator("com.microsoft.QuantizeLinear", FLOAT, result=_given_or(2, "uint8"))
@operator("QuantizeLinear", FLOAT, result=_given_or(2, "uint8"), note="To 8 and 16-bit integers")
def quantize_linear(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    /,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: Literal[0, 1] = 0,
    saturate: Flag = 1,
) -> Value:
    _require_layout(x, axis, block_size, scale, zero)
    dtype = zero.dtype if zero is not None else type_name(output_dtype) if output_dtype else "uint8"
    layout = {"axis": axis, "block_size": block_size}
    if scale.dtype != "float32" and not precision and scale.size == 1:  # it divides in the scale's type
        return _convert(
            "quantize_linear", each("cast", x / _plain(scale), scale.dtype), 1.0, _plain(zero), dtype=dtype
        )
    return _convert("quantize_linear", x, _plain(scale), _plain(zero), dtype=dtype, **layout)


@operator("com.microsoft.DequantizeLinear", _WIDER_CODES, result=1)
@operator("DequantizeLinear", _WIDER_CODES, result=_given_or(3, 1))
def dequantize_linear(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    /,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    _require_layout(x, axis, block_size, scale, zero)
    return _convert("dequantize_linear", x, _plain(scale), _plain(zero), axis=axis, block_size=block_size)


@operator("acl.Lookup", _CODES)
def look_up(computed: Value, table: Value, codes: Value, /) -> Value:
    """`computed` equals table[codes]. A CPU looks many codes up sooner, though that takes a launch."""
    if not codes._sketch().device.is_cpu or present(codes.size) < _LEAST_LOOKED_UP:
        return computed
    found = apply("gather", table, codes.nhwc or codes, fill=0)
    return found if codes.nhwc is None else from_nhwc(found)


def _extreme(name: str, x: Value) -> Value:
    """Of each row first, which the kernel that makes the rows can often find as well."""
    rows = reduce(name, x, [x.ndim - 1 if x.nhwc is None else 1]) if x.ndim > 1 else x
    return reduce(name, rows, range(x.ndim)).reshape(())


@operator("DynamicQuantizeLinear", FLOAT, result=("uint8", "float32", "uint8"), outputs=3)
def dynamic_quantize_linear(x: Value, /) -> tuple[Value, Value, Value]:
    x = x.stored_as("float32")
    low = high = x.known(0, "float32")
    if x.size:
        low, high = each("minimum", _extreme("min", x), 0.0), each("maximum", _extreme("max", x), 0.0)
    scale = each("where", each("equal", high, low), 1.0, (high - low) / 255.0).stored_as("float32")
    zero = apply("quantize_linear", each("negative", low), scale)
    return _codes(x, scale, zero, zero), scale, zero


def _zero_points(zero: Value | None, count: int) -> Any:
    if zero is not None and zero.ndim == 1 and zero.size not in (1, count):
        raise InvalidArgumentError(f"there are {zero.size} zero points; expected 1 or {count}")
    return _plain(zero)


@operator("MatMulInteger", _CODES, result="int32")
def matmul_integer(a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None, /) -> Value:
    rows, columns = (1, *a.shape)[-2], b.shape[-1] if b.ndim > 1 else 1
    return apply("matmul_integer", a, b, _zero_points(a_zero, rows), _zero_points(b_zero, columns))


def _scaled(sums: Value, factor: Value) -> Value:
    return each("multiply", each("cast", sums, "float32"), _plain(factor))


def _for_rows(scale: Value) -> Value:
    return (scale.reshape((scale.size, 1)) if scale.ndim == 1 and scale.size != 1 else scale).stored_as(
        "float32"
    )


@operator("QLinearMatMul", _CODES, result=7)
def quantized_matmul(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    scale: Value,
    zero: Value,
    /,
) -> Value:
    factor = _for_rows(a_scale) * b_scale.stored_as("float32") / scale.stored_as("float32")
    return _codes(_scaled(matmul_integer(a, b, a_zero, b_zero), factor), None, zero, zero)


@operator("com.microsoft.MatMulIntegerToFloat", _CODES, result=2)
def matmul_integer_to_float(
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
    /,
) -> Value:
    sums, left = matmul_integer(a, b, a_zero, b_zero), _for_rows(a_scale)
    # Spread first, the scales are multiplied in the epilogue rather than in a kernel of their own.
    y = _scaled(sums, (left if left.is_known else left.broadcast_to(sums.shape)) * b_scale)
    return y if bias is None else y + bias


@operator("com.microsoft.DynamicQuantizeMatMul", FLOAT)
def dynamic_quantize_matmul(
    a: Value, b: Value, b_scale: Value, b_zero: Value | None = None, bias: Value | None = None, /
) -> Value:
    codes, scale, zero = dynamic_quantize_linear(a)
    return matmul_integer_to_float(codes, b, scale, b_scale, zero, b_zero, bias)


def _gemm_type(node: ModelNode) -> str | int:
    return _given_or(8, 0)(node) if any(node.inputs[7:8]) else "float32"


@operator("com.microsoft.QGemm", _CODES, result=_gemm_type)
def quantized_gemm(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    c: Value | None = None,
    scale: Value | None = None,
    zero: Value | None = None,
    /,
    *,
    alpha: float = 1.0,
    transA: Flag = 0,
    transB: Flag = 0,
) -> Value:
    sums = matmul_integer(a.swap_last() if transA else a, b.swap_last() if transB else b, a_zero, b_zero)
    sums, factor = sums if c is None else sums + c, a_scale * alpha * b_scale
    return _scaled(sums, factor) if scale is None else _codes(_scaled(sums, factor / scale), None, zero, a)


def _volume(node: ModelNode, graph: ModelGraph) -> str | None:
    shapes = {each.name: each.shape for each in graph.inputs}
    ranks = [
        graph.constants[name].ndim if name in graph.constants else len(shapes.get(name) or ())
        for name in node.inputs
    ]
    taps = node.attributes.get("kernel_shape") or ()
    return "more than 2 spatial dimensions" if len(taps) > 2 or max(ranks) > 4 else None


@operator("ConvInteger", _CODES, result="int32", check=_volume, note="1 or 2 spatial dimensions")
def convolve_integers(
    x: Value,
    weight: Value,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    /,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    window = Window.of(x, weight.shape[2:], strides, dilations, pads, auto_pad)
    operands = to_nhwc(planar(x), x.dtype), planar(weight).transpose(TO_NHWC)
    zeros = _single(x_zero), _zero_points(weight_zero, weight.shape[0])
    return unplanar(apply("conv2d_integer", *operands, *zeros, groups=group, **window.keywords), x)


def _for_channels(vector: Value, images: Value) -> Value:
    return vector.reshape((vector.size, *[1] * (images.ndim - 2)))


@operator("QLinearConv", _CODES, result=7, check=_volume, note="1 or 2 spatial dimensions")
def quantized_convolution(
    x: Value,
    x_scale: Value,
    x_zero: Value,
    weight: Value,
    weight_scale: Value,
    weight_zero: Value,
    scale: Value,
    zero: Value,
    bias: Value | None = None,
    /,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    window: dict[str, Any] = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    sums = convolve_integers(x, weight, x_zero, weight_zero, group=group, **window)
    sums = sums if bias is None else sums + _for_channels(bias, x)
    factor = _for_channels(weight_scale * _single(x_scale) / _single(scale), x)
    return _codes(_scaled(sums, factor), None, zero, zero)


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
        return _codes(each(name, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero)), scale, zero, a)

    return lower


operator("com.microsoft.QLinearAdd", _CODES)(_binary("add"))
operator("com.microsoft.QLinearMul", _CODES)(_binary("multiply"))


def _unary(function: Callable[[Value], Value], x: Value, *parts: Value | None) -> Value:
    x_scale, x_zero, scale, zero = [*parts, None] if len(parts) == 3 else parts
    if x_scale is None or scale is None:
        raise InvalidArgumentError("only the zero points may be left out")
    return _codes(function(_real(x, x_scale, x_zero)), scale, zero, x)


@operator("com.microsoft.QLinearSigmoid", _CODES)
def quantized_sigmoid(x: Value, /, *parts: Value | None) -> Value:
    return _unary(lambda real: each("sigmoid", real), x, *parts)


@operator("com.microsoft.QLinearLeakyRelu", _CODES)
def quantized_leaky_relu(x: Value, /, *parts: Value | None, alpha: float = 0.01) -> Value:
    return _unary(lambda real: each("leaky_relu", real, alpha), x, *parts)


@operator("com.microsoft.QLinearSoftmax", _CODES)
def quantized_softmax(x: Value, /, *parts: Value | None, opset: int, axis: int = -1) -> Value:
    first = axis_of(axis, x.ndim)
    axes = tuple(range(first, x.ndim if opset < 13 else first + 1))
    return _unary(lambda real: apply("softmax", real, axes), x, *parts)


def _pooled(pool: Callable[[Value], Value], x: Value, parts: tuple[Value | None, ...], is_last: int) -> Value:
    if not is_last:
        return _unary(pool, x, *parts)
    last = x.ndim - 1
    return _unary(pool, x.transpose((0, last, *range(1, last))), *parts).transpose((0, *range(2, x.ndim), 1))


@operator("com.microsoft.QLinearGlobalAveragePool", _CODES)
def quantized_global_average_pool(x: Value, /, *parts: Value | None, channels_last: Flag = 0) -> Value:
    return _pooled(lambda real: reduce("mean", real, range(2, x.ndim)), x, parts, channels_last)


@operator("com.microsoft.QLinearAveragePool", _CODES)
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
    return concat([_codes(_real(*part), scale, zero, zero) for part in triples], axis_of(axis, parts[0].ndim))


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
    return _codes(
        each("where", condition, _real(x, x_scale, x_zero), _real(y, y_scale, y_zero)), scale, zero, x
    )
