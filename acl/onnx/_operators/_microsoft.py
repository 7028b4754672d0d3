"""The operators that onnxruntime's optimisers write, other than attention."""

from typing import Literal

from acl.core import InvalidArgumentError
from acl.onnx._operators._elementwise import clip, gelu, hard_sigmoid, leaky_relu, swish
from acl.onnx._operators._images import convolution
from acl.onnx._operators._normalization import layer_norm, rms_norm
from acl.onnx._operators._products import gemm, matmul
from acl.onnx._operators._registry import FLOAT, Flag, Ints, Site, operator
from acl.onnx._operators._windows import AutoPad
from acl.onnx._value import Value, apply, each, positions, reduce

Activation = Literal["Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Clip"]

operator("SimplifiedLayerNormalization", FLOAT, result=1)(rms_norm)


def _plus(x: Value, other: Value | None) -> Value:
    return x if other is None else x + other


@operator("com.microsoft.Gelu", FLOAT)
@operator("com.microsoft.BiasGelu", FLOAT)
def bias_gelu(x: Value, bias: Value | None = None, /) -> Value:
    return gelu(_plus(x, bias))


@operator("com.microsoft.FastGelu", FLOAT)
def fast_gelu(x: Value, bias: Value | None = None, /) -> Value:
    return gelu(_plus(x, bias), approximate="tanh")


@operator("com.microsoft.QuickGelu", FLOAT)
def quick_gelu(x: Value, /, *, alpha: float = 1.702) -> Value:
    return swish(x, alpha=alpha)


def _residual(x: Value, skip: Value, bias: Value | None) -> Value:
    return _plus(x.stored_as("float32"), bias) + skip


@operator("com.microsoft.SkipLayerNormalization", FLOAT, result=(0, "float32", "float32", 0), outputs=4)
def skip_layer_norm(
    x: Value,
    skip: Value,
    gamma: Value,
    beta: Value | None = None,
    bias: Value | None = None,
    /,
    *,
    site: Site,
    epsilon: float = 1e-12,
) -> list[Value]:
    total = _residual(x, skip, bias)
    return [*layer_norm(total, gamma, beta, site=site, epsilon=epsilon), total]


@operator(
    "com.microsoft.SkipSimplifiedLayerNormalization", FLOAT, result=(0, "float32", "float32", 0), outputs=4
)
def skip_rms_norm(
    x: Value, skip: Value, gamma: Value, bias: Value | None = None, /, *, site: Site, epsilon: float = 1e-12
) -> list[Value]:
    total = _residual(x, skip, bias)
    factor = each("rsqrt", reduce("mean", total * total, [x.ndim - 1]) + epsilon)
    zeros = x.known(0, "f4").broadcast_to(factor.shape)
    return [rms_norm(total, gamma, site=site, epsilon=epsilon), zeros, factor, total]


@operator("com.microsoft.EmbedLayerNormalization", ["int32"], result=(2, "int32", 2), outputs=3)
def embed_layer_norm(
    ids: Value,
    segment_ids: Value | None,
    words: Value,
    places: Value,
    segments: Value | None,
    gamma: Value,
    beta: Value,
    mask: Value | None = None,
    position_ids: Value | None = None,
    /,
    *,
    site: Site,
    epsilon: float = 1e-12,
    mask_index_type: Flag = 1,
) -> list[Value]:
    if (segment_ids is None) != (segments is None) or ids.ndim != 2:
        raise InvalidArgumentError("expected a matrix of ids, and segments only with their table")

    def looked_up(table: Value, keys: Value) -> Value:
        return apply("gather", table.operand(site.product_type(table)), keys, 0).stored_as("float32")

    total = looked_up(words, ids) + looked_up(places, position_ids or positions(ids, ids.shape, 1))
    if segments is not None and segment_ids is not None:
        total += looked_up(segments, segment_ids)
    lengths = (
        ids.known(0).broadcast_to((ids.shape[0], 1))
        if mask is None
        else reduce("sum", each("equal", mask, 1), [1])
    )
    return [
        layer_norm(total, gamma, beta, site=site, epsilon=epsilon)[0],
        lengths.reshape(ids.shape[:1]),
        total,
    ]


@operator("com.microsoft.FusedMatMul", FLOAT)
def fused_matmul(
    a: Value,
    b: Value,
    /,
    *,
    site: Site,
    alpha: float = 1.0,
    transA: Flag = 0,
    transB: Flag = 0,
    transBatchA: Flag = 0,
    transBatchB: Flag = 0,
) -> Value:
    def arranged(x: Value, moves_batch: int, swaps: int) -> Value:
        x = x.transpose([*range(1, x.ndim - 1), 0, x.ndim - 1]) if moves_batch and x.ndim > 2 else x
        return x.swap_last() if swaps and x.ndim > 1 else x

    y = matmul(arranged(a, transBatchA, transA), arranged(b, transBatchB, transB), site=site)
    return y if alpha == 1 else y * alpha


def _activated(x: Value, name: str, numbers: tuple[float, ...], site: Site) -> Value:
    if name == "LeakyRelu":
        return leaky_relu(x, alpha=numbers[0])
    if name == "HardSigmoid":
        return hard_sigmoid(x, alpha=numbers[0], beta=numbers[1])
    return clip(x, *numbers, site=site) if name == "Clip" else each(name.lower(), x)


@operator("com.microsoft.FusedConv", FLOAT)
def fused_convolution(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    added: Value | None = None,
    /,
    *,
    site: Site,
    activation: Activation = "Clip",
    activation_params: tuple[float, ...] = (),
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    """With no activation it is a Clip that has no bounds."""
    y = convolution(
        x,
        weight,
        bias,
        site=site,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        pads=pads,
        strides=strides,
    )
    return _activated(_plus(y, added), activation, activation_params, site)


@operator("com.microsoft.FusedGemm", FLOAT)
def fused_gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    /,
    *,
    site: Site,
    activation: Literal["Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid"],
    activation_alpha: float = 0.01,
    activation_beta: float = 0.5,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: Flag = 0,
    transB: Flag = 0,
) -> Value:
    y = gemm(a, b, c, site=site, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return _activated(y, activation, (activation_alpha, activation_beta), site)
