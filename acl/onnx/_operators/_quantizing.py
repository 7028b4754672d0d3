"""From floats to codes and back."""

from collections.abc import Callable
from typing import Any, Literal

from acl.core import InvalidArgumentError, present
from acl.onnx._graph import ModelNode
from acl.onnx._operators._registry import FLOAT, Flag, axis_of, operator
from acl.onnx._tensors import type_name
from acl.onnx._value import TO_NCHW, Value, apply, each, from_nhwc, reduce

CODES = ("int8", "uint8")
_WIDER_CODES = (*CODES, "int16", "uint16", "int32")
_LEAST_LOOKED_UP = 1 << 14


def plain(value: Value | None) -> Any:
    """A number, if all of a scale or zero point is known to be that. A missing one is 0."""
    if value is None:
        return 0
    if value.is_known and value.size and (value.array == value.array.flat[0]).all():
        return value.array.flat[0].item()
    return value.reshape(()) if value.size == 1 else value


def single(value: Value | None) -> Any:
    if value is not None and value.size != 1:
        raise InvalidArgumentError(f"a scale or zero point has the shape {value.shape}; expected one element")
    return plain(value)


def _convert(name: str, x: Value, scale: Any, zero: Any, **keywords: Any) -> Value:
    """`quantize_linear` or `dequantize_linear`. Images stay in NHWC."""
    if x.nhwc is None or keywords.get("block_size"):
        return apply(name, x, scale, zero, **keywords)
    if any(isinstance(each, Value) and each.ndim for each in (scale, zero)):
        keywords["axis"] = TO_NCHW[axis_of(keywords["axis"], 4)]
    return from_nhwc(apply(name, x.nhwc, scale, zero, **keywords))


def real_of(x: Value, scale: Value, zero: Value | None) -> Value:
    return _convert("dequantize_linear", x, single(scale), single(zero)).stored_as("float32")


def codes_of(x: Value, scale: Value | None, zero: Value | None, like: Value) -> Value:
    """With no scale, x is in steps already. With no zero point, the type is that of `like`."""
    dtype = (zero or like).dtype
    return _convert("quantize_linear", x, 1.0 if scale is None else single(scale), single(zero), dtype=dtype)


def given_or(place: int, otherwise: str | int) -> Callable[[ModelNode], str | int]:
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


@operator("com.microsoft.QuantizeLinear", FLOAT, result=given_or(2, "uint8"))
@operator("QuantizeLinear", FLOAT, result=given_or(2, "uint8"), note="To 8 and 16-bit integers")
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
            "quantize_linear", each("cast", x / plain(scale), scale.dtype), 1.0, plain(zero), dtype=dtype
        )
    return _convert("quantize_linear", x, plain(scale), plain(zero), dtype=dtype, **layout)


@operator("com.microsoft.DequantizeLinear", _WIDER_CODES, result=1)
@operator("DequantizeLinear", _WIDER_CODES, result=given_or(3, 1))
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
    return _convert("dequantize_linear", x, plain(scale), plain(zero), axis=axis, block_size=block_size)


@operator("acl.Lookup", CODES)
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
    return codes_of(x, scale, zero, zero), scale, zero
