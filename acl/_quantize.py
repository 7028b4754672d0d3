"""`acl.quantize`: rounds float weights to a few bits each, on the device."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from acl.core import (
    FLOATS,
    GGUF_FORMATS,
    ArgumentTypeError,
    DataType,
    Format,
    InvalidArgumentError,
    QuantizedDescriptor,
    ceil_div,
    instance,
    refuse_in_trace,
)
from acl.fusion import FusedFunction
from acl.kernels import Codes
from acl.ops import clamp, floor, maximum, minimum, pad, round, where
from acl.runtime import ClTensor, Grain, Packer, QuantizedTensor

_LINEAR = {"int4": 4, "uint4": 4, "int8": 8, "uint8": 8}


def quantize(
    weights: ClTensor, format: Any, *, axis: int | None = None, block: int | None = None
) -> QuantizedTensor:
    """The weights, rounded to one of GGUF's types, or to int4, uint4, int8 or uint8.

    GGUF's types have their own blocks, along the last axis. The others have a scale for each `block` along
    `axis` (the last), or for each place on `axis`, or with neither, one for all. The unsigned ones have zero
    points too.
    """
    refuse_in_trace("quantising weights")
    instance("weights", weights, ClTensor, "ctx.tensor() makes one from an array")
    if weights.dtype not in FLOATS:
        raise ArgumentTypeError(f"weights must be {', '.join(FLOATS)}, not {weights.dtype}")
    name, shape, dtype = str(getattr(format, "name", format)).lower(), weights.shape, weights.dtype
    if name in _LINEAR:
        grain, zero = Grain.of(shape, axis, block), DataType.UINT8 if name[0] == "u" else None
        descriptor = grain.descriptor(shape, _LINEAR[name], dtype, zero, dtype)
        order, groups = grain.order, math.prod(grain.stored_scale_shape[:-1])
    elif name not in GGUF_FORMATS:
        known = ", ".join([*GGUF_FORMATS, *_LINEAR])
        raise InvalidArgumentError(f"the format is {format!r}; expected one of {known}")
    elif axis is not None or block is not None:
        raise InvalidArgumentError(
            f"{name} has its own blocks along the last axis, so takes no axis or block"
        )
    else:
        descriptor = QuantizedDescriptor(shape, name, dtype)
        order, groups = descriptor.axes, descriptor._rows

    packer = Packer(weights.context._open_engine(), descriptor, Codes())
    if weights.size:
        sizes = groups, descriptor._rows, descriptor._format.block
        largest, *matrices = _rounded(weights, name, order, *sizes)
        if not np.isfinite(largest.numpy()):
            is_finite = np.isfinite(abs(weights).max().numpy())
            cause = f"are too large for the scales of {name}" if is_finite else "hold NaN or an infinity"
            raise InvalidArgumentError(f"cannot quantise weights that {cause}")
        for piece in packer.pieces:
            packer.put(piece, [each[piece]._body for each in matrices])
    return QuantizedTensor(weights.context, packer.finish())


class _OwnFunction(FusedFunction):
    _is_ours = True


@_OwnFunction
def _rounded(weights: Any, name: str, order: tuple[int, ...], groups: int, rows: int, block: int) -> Any:
    """A number that is finite if all went well, and the matrices of the codes and of each field."""
    x = weights.transpose(order).astype("float32").reshape(groups, -1)
    length = x.shape[1]
    count = ceil_div(length, block) if block else 1
    if block:
        x = pad(x, [(0, 0), (0, count * block - length)], mode="edge")
    x = x.reshape(groups, count, -1)
    low, high = x.min(2, keepdims=True), x.max(2, keepdims=True)
    if name in _LINEAR:
        codes, fields = _linear(x, low, high, _LINEAR[name], name[0] == "u", weights.dtype)
    else:
        codes, fields = _gguf(x, low, high, GGUF_FORMATS[name])
    largest = sum(abs(each.astype("float32")).max() for each in fields) + ((high - low) * 0).max()
    codes = codes.reshape(groups, -1)[:, :length].reshape(rows, -1).astype("uint8")
    spread = (each.reshape(groups, 1, -1) for each in fields)
    return (
        largest,
        codes,
        *(x.broadcast_to((groups, rows // groups, x.shape[2])).reshape(rows, -1) for x in spread),
    )


def _over(x: Any, step: Any) -> Any:
    """x / step, and 0 for a block of zeros."""
    return where(step == 0, 0.0, x / step)


def _linear(x: Any, low: Any, high: Any, bits: int, has_zero: bool, dtype: DataType) -> tuple[Any, list[Any]]:
    """As ONNX's QuantizeLinear: ties go to even, and 0 is exact."""
    top, middle = (1 << bits) - 1, 1 << bits - 1
    low, high = minimum(low, 0.0), maximum(high, 0.0)
    scale = (high / top - low / top if has_zero else maximum(high, -low) / (middle - 1)).astype(dtype)
    step = scale.astype("float32")
    zero = clamp(round(_over(-low, step)), 0, top) if has_zero else middle
    codes = clamp(round(_over(x, step)) + zero, 0, top)
    return codes, [scale, zero.astype("uint8")] if has_zero else [scale]  # type: ignore[union-attr]


def _gguf(x: Any, low: Any, high: Any, format: Format) -> tuple[Any, list[Any]]:
    """Each block's range is spread over the codes. The K types then round those scales too."""
    top, zero, has_two_levels = (1 << format.bits) - 1, int(format.zero), format.file_block > format.block
    if format.minimum:
        low = minimum(low, 0.0) if has_two_levels else low
        step = (high - low) / top
    elif format.bits == 8:
        step = maximum(high, -low) / (top - zero)
    else:  # there is one more code below zero than above, which the largest weight gets
        step = where(high >= -low, high, low) / ((format.table or (0,))[0] - zero)

    if not has_two_levels:
        fields = [each.astype("float16") for each in (step, low)[: len(format.fields)]]
    elif format.minimum:
        (d, sc, step), (dmin, mn, low) = (_in_steps(each, format, 63, "uint8") for each in (step, -low))
        fields, low = [d, dmin, sc, mn], -low
    else:
        *fields, step = _in_steps(step, format, 127, "int8")

    scaled = (x - low if format.minimum else x) * _over(1.0, step)
    if format.table:
        return sum((scaled > (a + b) / 2 - zero).astype("uint8") for a, b in pairwise(format.table)), fields
    if format.bits == 8:  # ties go away from zero
        return where(scaled < 0, -floor(0.5 - scaled), floor(scaled + 0.5)) + zero, fields
    return clamp(floor(scaled + (zero + 0.5)), 0, top), fields


def _in_steps(values: Any, format: Format, most: int, dtype: str) -> tuple[Any, Any, Any]:
    """An f16 for each of the file's blocks, a small integer for each of `values`, and their products."""
    grouped = values.reshape(values.shape[0], -1, format.file_block // format.block)
    unit = (abs(grouped).max(2, keepdims=True) / most).astype("float16")
    counts = clamp(round(_over(grouped, unit.astype("float32"))), -most, most)
    return unit, counts.astype(dtype), (counts * unit.astype("float32")).reshape(values.shape)
