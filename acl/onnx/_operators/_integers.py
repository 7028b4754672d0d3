"""Products and convolutions of 8-bit codes, with exact sums."""

from typing import Any

from acl.core import InvalidArgumentError
from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._operators._quantizing import CODES, codes_of, dynamic_quantize_linear, given_or, plain, single
from acl.onnx._operators._registry import FLOAT, Flag, Ints, operator
from acl.onnx._operators._windows import AutoPad, Window, planar, unplanar
from acl.onnx._value import TO_NHWC, Value, apply, each, to_nhwc


def _zero_points(zero: Value | None, count: int) -> Any:
    if zero is not None and zero.ndim == 1 and zero.size not in (1, count):
        raise InvalidArgumentError(f"there are {zero.size} zero points; expected 1 or {count}")
    return plain(zero)


@operator("MatMulInteger", CODES, result="int32")
def matmul_integer(a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None, /) -> Value:
    rows, columns = (1, *a.shape)[-2], b.shape[-1] if b.ndim > 1 else 1
    return apply("matmul_integer", a, b, _zero_points(a_zero, rows), _zero_points(b_zero, columns))


def _scaled(sums: Value, factor: Value) -> Value:
    return each("multiply", each("cast", sums, "float32"), plain(factor))


def _for_rows(scale: Value) -> Value:
    return (scale.reshape((scale.size, 1)) if scale.ndim == 1 and scale.size != 1 else scale).stored_as(
        "float32"
    )


@operator("QLinearMatMul", CODES, result=7)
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
    return codes_of(_scaled(matmul_integer(a, b, a_zero, b_zero), factor), None, zero, zero)


@operator("com.microsoft.MatMulIntegerToFloat", CODES, result=2)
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
    return given_or(8, 0)(node) if any(node.inputs[7:8]) else "float32"


@operator("com.microsoft.QGemm", CODES, result=_gemm_type)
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
    return _scaled(sums, factor) if scale is None else codes_of(_scaled(sums, factor / scale), None, zero, a)


def _volume(node: ModelNode, graph: ModelGraph) -> str | None:
    shapes = {each.name: each.shape for each in graph.inputs}
    ranks = [
        graph.constants[name].ndim if name in graph.constants else len(shapes.get(name) or ())
        for name in node.inputs
    ]
    taps = node.attributes.get("kernel_shape") or ()
    return "more than 2 spatial dimensions" if len(taps) > 2 or max(ranks) > 4 else None


@operator("ConvInteger", CODES, result="int32", check=_volume, note="1 or 2 spatial dimensions")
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
    zeros = single(x_zero), _zero_points(weight_zero, weight.shape[0])
    return unplanar(apply("conv2d_integer", *operands, *zeros, groups=group, **window.keywords), x)


def _for_channels(vector: Value, images: Value) -> Value:
    return vector.reshape((vector.size, *[1] * (images.ndim - 2)))


@operator("QLinearConv", CODES, result=7, check=_volume, note="1 or 2 spatial dimensions")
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
    factor = _for_channels(weight_scale * single(x_scale) / single(scale), x)
    return codes_of(_scaled(sums, factor), None, zero, zero)
