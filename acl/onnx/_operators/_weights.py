"""Operators on quantised weights. A pass turns those whose weights are constant into the two of acl's own."""

from typing import Any, Literal

from acl.core import InvalidArgumentError, ceil_div
from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._operators._products import matmul
from acl.onnx._operators._registry import FLOAT, INTEGER, Site, axis_of, operator
from acl.onnx._value import Value, apply, each
from acl.runtime import Arranged

Bits = Literal[2, 4, 8]


@operator("acl.WeightProduct", FLOAT)
def weight_product(x: Value, /, *, site: Site, weights: Arranged) -> Value:
    """x @ weights.T"""
    right = Value(x._sketch().weights(weights), x.builder).swap_last()
    return apply("matmul", x.operand(site.product_type(x)), right)


@operator("acl.WeightGather", INTEGER, result=lambda node: node.attributes["weights"].descriptor.dtype.value)
def weight_gather(indices: Value, /, *, weights: Arranged, axis: int, fills: bool) -> Value:
    table = Value(indices._sketch().weights(weights), indices.builder)
    return apply("gather", table, indices, axis, fill=0 if fills else None)


def _unpacked(data: Value, bits: int, count: int) -> Value:
    """The first `count` codes of each row of bytes."""
    places = data.known([1 << shift for shift in range(0, 8, bits)], "uint8")
    if bits < 8:
        codes = each("remainder", each("floor_divide", data.reshape((*data.shape, 1)), places), 1 << bits)
        data = codes.reshape((*data.shape[:-1], data.shape[-1] * places.size))
    return data.cut(-1, slice(count))


def matrices_of(
    k: int, n: int, bits: int, block: int, b: Any, scales: Any, zero: Any
) -> tuple[Any, Any, Any]:
    """The arrays or Values of MatMulNBits, checked, with a row for each of its N outputs."""
    if min(k, n) < 1 or block < 16 or block & block - 1:
        raise InvalidArgumentError(
            f"K is {k}, N {n} and block_size {block}; expected sizes from 1 up, and a power of two from 16 up"
        )
    blocks = ceil_div(k, block)

    def matrix(name: str, given: Any, columns: int) -> Any:
        if given.size != n * columns:
            raise InvalidArgumentError(
                f"{name} has the shape {given.shape}; expected {n} x {columns} elements"
            )
        return given.reshape((n, columns))

    if b.dtype != "uint8" or not (zero is None or zero.dtype == "uint8" or zero.dtype == scales.dtype):
        raise InvalidArgumentError("B must be uint8, and zero_points either that or of the scales' type")
    if zero is not None:
        zero = matrix("zero_points", zero, ceil_div(blocks * bits, 8) if zero.dtype == "uint8" else blocks)
    return matrix("B", b, blocks * block * bits // 8), matrix("scales", scales, blocks), zero


def _reordered(node: ModelNode, graph: ModelGraph) -> str | None:
    return "g_idx" if any(node.inputs[4:5]) else None


@operator("com.microsoft.MatMulNBits", FLOAT, check=_reordered, note="No `g_idx`")
def matmul_n_bits(
    a: Value,
    b: Value,
    scales: Value,
    zero: Value | None = None,
    g_idx: Value | None = None,
    bias: Value | None = None,
    /,
    *,
    site: Site,
    K: int,
    N: int,
    block_size: int,
    bits: Bits = 4,
    accuracy_level: int = 0,
    weight_prepacked: Literal[0] = 0,
) -> Value:
    b, scales, zero = matrices_of(K, N, bits, block_size, b, scales, zero)
    blocks = scales.shape[1]
    if zero is not None and zero.dtype == "uint8":
        zero = each("cast", _unpacked(zero, bits, blocks), "float32")
    codes = each("cast", _unpacked(b, bits, blocks * block_size), "float32").reshape((N, blocks, block_size))
    centred = codes - (1 << bits - 1 if zero is None else zero.reshape((N, blocks, 1)))
    weights = (centred * scales.reshape((N, blocks, 1))).reshape((N, blocks * block_size)).cut(1, slice(K))
    y = matmul(a, weights.swap_last(), site=site)
    return y if bias is None else y + bias


@operator("com.microsoft.GatherBlockQuantized", ("int8", "uint8"), result=2)
def gather_block_quantized(
    data: Value,
    indices: Value,
    scales: Value,
    zero: Value | None = None,
    /,
    *,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    block_size: int = 128,
    bits: Bits = 4,
) -> Value:
    codes = _unpacked(data, bits, data.shape[-1] * 8 // bits)
    if zero is not None and zero.ndim:
        zero = _unpacked(zero, bits, scales.shape[-1])
    centre = 1 << bits - 1 if zero is None else zero
    table = apply("dequantize_linear", codes, scales, centre, axis=quantize_axis, block_size=block_size)
    return apply("gather", table, indices, axis_of(gather_axis, data.ndim), fill=0)
