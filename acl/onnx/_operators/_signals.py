"""Fourier transforms, as matrix products. A long one is cut into two shorter ones."""

import math

import numpy as np

from acl.core import InvalidArgumentError, UnsupportedConfigError, lesser
from acl.onnx._allowance import require_room
from acl.onnx._graph import ModelNode
from acl.onnx._operators._registry import FLOAT, Extents, Flag, Known, Site, axis_of, operator
from acl.onnx._tensors import type_name
from acl.onnx._value import Value, apply, concat, each, pad, positions

_LONGEST_WHOLE, _LONGEST_FACTOR = 512, 8192


def _turns(like: Value, rows: int, columns: int, period: int, sign: int) -> tuple[Value, Value]:
    """The cosine and the sine of sign * 2 pi * row * column / period."""
    steps = positions(like, (rows, 1), 0).operand("int64") * positions(like, (columns,), 0)
    steps = each("fmod", steps + period // 2, period) - period // 2  # small angles keep their digits
    angles = steps.stored_as("float32") / period * (sign * 2 * math.pi)
    is_right = each("equal", each("fmod", steps * 4, period), 0)  # there they are exactly 0, 1 or -1
    cosine, sine = (
        each("where", is_right, each("round", x), x) for x in (each("cos", angles), each("sin", angles))
    )
    return cosine, sine


def _direct(x: Value, length: int, count: int, sign: int) -> Value:
    if length > _LONGEST_FACTOR:
        raise UnsupportedConfigError(
            f"a length may have no prime factor above {_LONGEST_FACTOR:,}, as {length:,} has"
        )
    rows, given, parts = x.shape
    cosine, sine = (table.reshape((given, 1, count, 1)) for table in _turns(x, given, count, length, sign))
    lines = [concat([cosine, sine], 3), concat([each("negative", sine), cosine], 3)]
    basis = concat(lines[:parts], 1).reshape((given * parts, 2 * count))
    return apply("matmul", x.reshape((rows, given * parts)), basis).reshape((rows, count, 2))


def _transformed(x: Value, length: int, count: int, sign: int) -> Value:
    """The first `count` terms for each row of (rows, up to `length`, 1 or 2 parts)."""
    rows, given, parts = x.shape
    if length <= _LONGEST_WHOLE:
        return _direct(x, length, count, sign)
    length = int(length)
    if (across := max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0)) == 1:
        return _direct(x, length, count, sign)
    down = length // across
    columns = (
        pad(x, [(0, 0), (0, length - given), (0, 0)])
        .reshape((rows, down, across, parts))
        .transpose((0, 2, 1, 3))
    )
    y = _transformed(columns.reshape((rows * across, down, parts)), down, down, sign).reshape(
        (rows, across, down, 2)
    )
    cosine, sine = (table.reshape((across, down, 1)) for table in _turns(x, across, down, length, sign))
    y = y * cosine + y.cut(3, slice(None, None, -1)) * (sine * x.known([-1, 1], np.float32))
    y = _transformed(y.transpose((0, 2, 1, 3)).reshape((rows * down, across, 2)), across, across, sign)
    return (
        y.reshape((rows, down, across, 2))
        .transpose((0, 2, 1, 3))
        .reshape((rows, length, 2))
        .cut(1, slice(count))
    )


def _require_parts(x: Value) -> None:
    if x.ndim < 2 or x.shape[-1] not in (1, 2):
        raise InvalidArgumentError("the last axis must have the real part, and perhaps the imaginary one")


@operator("DFT", FLOAT, wide=True, note=f"The length has no prime factor above {_LONGEST_FACTOR:,}")
def fourier(
    x: Value,
    dft_length: Extents | None = None,
    /,
    axis: Known | None = None,
    *,
    site: Site,
    inverse: Flag = 0,
    onesided: Flag = 0,
) -> Value:
    _require_parts(x)
    along = axis_of((1 if site.opset < 20 else -2) if axis is None else int(axis.item()), x.ndim)
    to_real, given = inverse and onesided, x.shape[along]
    length = (2 * (given - 1) if to_real else given) if dft_length is None else dft_length.item()
    if along == x.ndim - 1 or length < 1:
        raise InvalidArgumentError("expected a length of 1 or more, along an axis other than the last")
    order = [*range(along), *range(along + 1, x.ndim - 1), along, x.ndim - 1]
    x = x.cut(along, slice(lesser(given, length // 2 + 1 if to_real else length))).transpose(order)
    *outer, given, parts = x.shape
    x = x.reshape((math.prod(outer), given, parts)).operand("float32")
    if to_real:  # each term but the first and the middle one stands for its mirror image too
        is_alone = each("equal", each("fmod", positions(x, (given, 1), 0) * 2, length), 0)
        x = each("where", is_alone, x, x * 2.0)
    y = _transformed(x, length, length // 2 + 1 if onesided and not inverse else length, 1 if inverse else -1)
    y = y.cut(2, slice(1)) if to_real else y
    return (
        (y / length if inverse else y)
        .reshape((*outer, *y.shape[1:]))
        .transpose([*map(order.index, range(len(order)))])
    )


@operator("STFT", FLOAT, wide=True)
def short_time_fourier(
    x: Value,
    step: Extents,
    window: Value | None = None,
    frame_length: Extents | None = None,
    /,
    *,
    onesided: Flag = 1,
) -> Value:
    x = x.reshape((*x.shape, 1)) if x.ndim == 2 else x
    _require_parts(x)
    batch, samples, parts = x.shape
    length = frame_length.item() if frame_length is not None else samples if window is None else window.size
    if step.item() < 1 or not 0 < length <= samples:
        raise InvalidArgumentError(f"expected a step of 1 or more, and frames of 1 to {samples} samples")
    frames, count = (samples - length) // step.item() + 1, length // 2 + 1 if onesided else length
    places = positions(x, (frames, 1), 0) * step.item() + positions(x, (length,), 0)
    pieces = apply("gather", x.operand("float32"), places, 1)
    pieces = pieces if window is None else pieces * window.reshape((length, 1))
    y = _transformed(pieces.reshape((batch * frames, length, parts)), length, count, -1)
    return y.reshape((batch, frames, count, 2))


def _output_type(node: ModelNode) -> str:
    return type_name(node.attributes.get("output_datatype", 1))


@operator("MelWeightMatrix", ["int32", "int64"], result=_output_type)
def mel_weights(
    bins: Known,
    dft_length: Known,
    rate: Known,
    lowest: Known,
    highest: Known,
    /,
    *,
    site: Site,
    output_datatype: int = 1,
) -> Value:
    """Triangles between whole bins. Their corners follow from the settings alone."""
    count, length = int(bins.item()), int(dft_length.item())
    require_room(24 * count, f"its {count:,} bins")
    low, high = (2595 * math.log10(1 + float(edge.item()) / 700) for edge in (lowest, highest))
    hertz = 700 * (10 ** ((low + np.arange(count + 2) * (high - low) / (count + 2)) / 2595) - 1)
    corners = ((length + 1) * hertz // rate.item()).astype(np.float32)
    left, centre, right = (site.like.known(corners[at : at + count]) for at in range(3))
    row = positions(site.like, (length // 2 + 1, 1), 0).stored_as("float32")
    slopes = each(
        "where", each("less", row, centre), (row - left) / (centre - left), (right - row) / (right - centre)
    )
    return each("where", each("equal", row, centre), 1.0, each("maximum", slopes, 0.0))
