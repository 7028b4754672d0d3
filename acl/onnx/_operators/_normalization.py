"""Softmax and the normalisations. Their statistics are computed in f32, whatever is stored."""

import math
from typing import Literal

import numpy as np

from acl.core import is_fixed, is_multiple, same
from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._host import unrepeated
from acl.onnx._operators._registry import FLOAT, Flag, Ints, Site, axis_of, axis_set, operator
from acl.onnx._value import TO_NCHW, Value, apply, each, from_nhwc, pad, reduce


def _along(name: str, x: Value, axes: Ints, **keywords: float) -> Value:
    if x.nhwc is not None:
        return from_nhwc(_along(name, x.nhwc, tuple(TO_NCHW[axis] for axis in axes), **keywords))
    return apply(name, x, axis=axes, **keywords)


def _from(axis: int, x: Value) -> Ints:
    return tuple(range(axis_of(axis, x.ndim), x.ndim))


def softmax_axes(x: Value, axis: int | None, opset: int) -> Ints:
    """Before opset 13, the axes from `axis` on count as one."""
    if opset < 13:
        return _from(1 if axis is None else axis, x)
    return (axis_of(-1 if axis is None else axis, x.ndim),)


@operator("Softmax", FLOAT)
def softmax(x: Value, /, *, site: Site, axis: int | None = None) -> Value:
    return _along("softmax", x, softmax_axes(x, axis, site.opset))


@operator("LogSoftmax", FLOAT, wide=True)
def log_softmax(x: Value, /, *, site: Site, axis: int | None = None) -> Value:
    """The peak's own 1 stays out of the sum, so that a probability near 1 keeps its digits."""
    axes, wide = softmax_axes(x, axis, site.opset), x.stored_as("float32")
    if not x.size:
        return x
    shifted = wide - reduce("max", wide, axes)
    is_peak = each("equal", shifted, 0.0)
    others = reduce("sum", each("where", is_peak, 0.0, each("exp", shifted)), axes)
    return shifted - each("log1p", others + (reduce("sum", each("cast", is_peak, "float32"), axes) - 1.0))


@operator("acl.Standardize", FLOAT)
def standardize(x: Value, /, *, site: Site, axes: Ints, epsilon: float) -> Value:
    return _along("layer_norm", x, axis_set(axes, x.ndim), eps=epsilon).stored_as(site.product_type())


@operator("LayerNormalization", FLOAT, result=(0, "float32"), outputs=3)
def layer_norm(
    x: Value,
    scale: Value,
    bias: Value | None = None,
    /,
    *,
    site: Site,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> list[Value]:
    axes, wide = _from(axis, x), x.stored_as("float32")
    y = _along("layer_norm", wide, axes, eps=epsilon) * scale
    y = (y if bias is None else y + bias).stored_as(site.product_type())
    if site.outputs == 1:
        return [y]
    centred = wide - (mean := reduce("mean", wide, axes))
    return [y, mean, each("rsqrt", reduce("mean", centred * centred, axes) + epsilon)]


@operator("RMSNormalization", FLOAT, result=1)
def rms_norm(
    x: Value,
    scale: Value,
    /,
    *,
    site: Site,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> Value:
    return (_along("rms_norm", x, _from(axis, x), eps=epsilon) * scale).stored_as(site.product_type())


def _per_channel(values: Value, x: Value) -> Value:
    return values.reshape((values.size, *[1] * (x.ndim - 2)))


def _training(node: ModelNode, graph: ModelGraph) -> str | None:
    """Before opset 14, only the outputs say that the batch's own statistics are meant, used or not."""
    return "the outputs of training mode" if any(node.outputs[1:]) else None


@operator("BatchNormalization", FLOAT, check=_training, note="Inference only")
def batch_norm(
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    /,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: Flag = 1,
    training_mode: Literal[0] = 0,
) -> Value:
    def spread(values: Value) -> Value:
        per_element = not spatial and values.size != x.shape[1]
        return values.reshape(x.shape[1:]) if per_element else _per_channel(values, x)

    factor = scale / each("sqrt", variance.stored_as("float32") + epsilon)
    shift = bias - mean * factor
    if shift.is_known and np.isfinite(unrepeated(shift.array)).all():
        return x * spread(factor) + spread(shift)
    return (x - spread(mean)) * spread(factor) + spread(bias)


@operator("InstanceNormalization", FLOAT)
def instance_norm(x: Value, scale: Value, bias: Value, /, *, epsilon: float = 1e-5) -> Value:
    images = x.reshaped_from  # exporters write a group norm as a reshape and then this
    if x.ndim == 3 and images is not None and images.nhwc is not None and _has_groups(images, x.shape):
        return _in_groups(images, x.shape[1], scale, bias, epsilon).reshape(x.shape)
    return _along("layer_norm", x, _from(2, x), eps=epsilon) * _per_channel(scale, x) + _per_channel(bias, x)


def _has_groups(images: Value, shape: Ints) -> bool:
    groups = shape[1]
    return (
        same(images.shape[0], shape[0])
        and is_fixed(groups)
        and groups > 0
        and is_multiple(images.shape[1], groups)
    )


def _in_groups(x: Value, groups: int, scale: Value, bias: Value, epsilon: float) -> Value:
    """Normalises runs of channels, as they lie. `scale` and `bias` are for each run or each channel."""
    images, pixels = x.shape[0], math.prod(x.shape[2:])
    if x.nhwc is None:
        y = apply("layer_norm", x.reshape((images, groups, -1, pixels)), axis=(2, 3), eps=epsilon)
        return (y * scale.reshape((groups, -1, 1)) + bias.reshape((groups, -1, 1))).reshape(x.shape)
    y = apply("layer_norm", x.nhwc.reshape((images, pixels, groups, -1)), axis=(1, 3), eps=epsilon)
    return from_nhwc((y * scale.reshape((groups, -1)) + bias.reshape((groups, -1))).reshape(x.nhwc.shape))


@operator("GroupNormalization", FLOAT)
def group_norm(
    x: Value,
    scale: Value,
    bias: Value,
    /,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> Value:
    return _in_groups(x, num_groups, scale, bias, epsilon)  # before opset 21, those were for each group


@operator("LpNormalization", FLOAT)
def lp_norm(x: Value, /, *, axis: int = -1, p: Literal[1, 2] = 2) -> Value:
    axes, wide = [axis_of(axis, x.ndim)], x.stored_as("float32")
    norm = (
        reduce("sum", each("abs", wide), axes) if p == 1 else each("sqrt", reduce("sum", wide * wide, axes))
    )
    return each("where", each("equal", norm, 0.0), 0.0, wide / norm)


@operator("LRN", FLOAT)
def local_response(
    x: Value, /, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    wide, widths = x.stored_as("float32"), [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)]
    squares = pad(wide * wide, widths)
    first, *rest = (squares.cut(1, slice(start, start + x.shape[1])) for start in range(size))
    return wide * each("exp", each("log", sum(rest, first) * (alpha / size) + bias) * -beta)
