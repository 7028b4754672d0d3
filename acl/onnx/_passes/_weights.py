"""Keeps constant quantised weights as small as they are, where a product or a gather reads them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from acl.core import Array, QuantizedDescriptor, data_type, linear_format
from acl.kernels import Codes
from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._operators import matrices_of
from acl.onnx._tensors import unpacked
from acl.runtime import Arranged, arrange_codes

_PRODUCT, _GATHER = "acl.WeightProduct", "acl.WeightGather"


def keep_weights_quantized(graph: ModelGraph) -> None:
    """Run it after the passes that take products whose activations are quantised too."""
    rewriter = _Rewriter(graph)
    graph.nodes = [each for node in graph.nodes for each in rewriter.replacement(node) or [node]]


class _Rewriter:
    def __init__(self, graph: ModelGraph) -> None:
        self._graph, self._producers = graph, graph.producers()
        self._made: dict[object, Arranged] = {}  # so that weights which several nodes read stay one

    def replacement(self, node: ModelNode) -> list[ModelNode]:
        rules = {
            "MatMul": self._product,
            "Gemm": self._product,
            "Gather": self._gather,
            "com.microsoft.MatMulNBits": self._n_bits,
            "com.microsoft.GatherBlockQuantized": self._block_gather,
        }
        return rules[node.kind](node) if node.kind in rules else []

    def _arrays(self, *names: str) -> list[Array | None] | None:
        """Three, with None for an input that is left out. None if one is not constant."""
        constants = self._graph.constants
        if not all(name in constants for name in names if name):
            return None
        return [constants.get(name) for name in (*names, "")[:3]]

    def _once(self, make: Callable[..., Arranged], *arguments: object) -> Arranged:
        key = make, *(id(each) if isinstance(each, np.ndarray) else each for each in arguments)
        return self._made.get(key) or self._made.setdefault(key, make(*arguments))

    def _dequantized(self, name: str, is_turned: bool) -> Arranged | None:
        """The matrix `name`, or its transpose, if it is only constant codes that are dequantised."""
        node = self._producers.get(name)
        if node and node.kind == "Transpose" and tuple(node.attributes.get("perm", (1, 0))) == (1, 0):
            return self._dequantized(node.inputs[0], not is_turned)
        if not node or node.kind.removeprefix("com.microsoft.") != "DequantizeLinear":
            return None
        codes, scale, zero = self._arrays(*node.inputs) or [None] * 3
        if codes is None or scale is None or node.attributes.get("output_dtype"):
            return None
        if codes.ndim != 2 or codes.dtype.itemsize > 1 or not codes.size or not np.isfinite(scale).all():
            return None
        axis, block = node.attributes.get("axis", 1), node.attributes.get("block_size", 0)
        return self._once(_linear, codes, scale, zero, axis, block, is_turned)

    def _product(self, node: ModelNode) -> list[ModelNode]:
        settings = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0} | node.attributes
        if (settings["alpha"], settings["beta"], settings["transA"]) != (1, 1, 0):
            return []
        weights = self._dequantized(node.inputs[1], not settings["transB"])
        return self._with_bias(node, weights, node.inputs[2:]) if weights else []

    def _n_bits(self, node: ModelNode) -> list[ModelNode]:
        if (arrays := self._arrays(*node.inputs[1:4])) is None:
            return []
        sizes = map(({"bits": 4} | node.attributes).get, ("K", "N", "bits", "block_size"))
        return self._with_bias(node, self._once(_n_bits, *sizes, *arrays), node.inputs[5:])

    def _with_bias(self, node: ModelNode, weights: Arranged, bias: tuple[str, ...]) -> list[ModelNode]:
        product = ModelNode(_PRODUCT, node.inputs[:1], node.outputs, {"weights": weights}, node.name)
        if not any(bias):
            return [product]
        product = replace(product, outputs=(self._graph.new_name(),), name=node.label)
        return [product, ModelNode("Add", (*product.outputs, *bias), node.outputs, name=node.name)]

    def _gather(self, node: ModelNode) -> list[ModelNode]:
        weights = self._dequantized(node.inputs[0], False)
        settings = {"weights": weights, "axis": node.attributes.get("axis", 0), "fills": False}
        return [ModelNode(_GATHER, node.inputs[1:], node.outputs, settings, node.name)] if weights else []

    def _block_gather(self, node: ModelNode) -> list[ModelNode]:
        if (arrays := self._arrays(node.inputs[0], *node.inputs[2:])) is None:
            return []
        given = {"gather_axis": 0, "quantize_axis": 1, "block_size": 128, "bits": 4} | node.attributes
        weights = self._once(_blocks, *arrays, given["quantize_axis"], given["block_size"], given["bits"])
        settings = {"weights": weights, "axis": given["gather_axis"], "fills": True}
        return [ModelNode(_GATHER, node.inputs[1:2], node.outputs, settings, node.name)]


def _linear(
    codes: Array, scale: Array, zero: Array | None, axis: int, block: int, is_turned: bool
) -> Arranged:
    """In 4 bits if they hold it."""
    least = -8 if codes.dtype == np.int8 else 0
    fits = all(
        x is None or (x.min(initial=0) >= least and x.max(initial=0) < least + 16) for x in (codes, zero)
    )
    if is_turned:
        codes, scale, zero, axis = codes.T, scale.T, None if zero is None else zero.T, -1 - axis
    is_single = scale.size == 1 and not block
    return arrange_codes(
        codes, scale, zero, 4 if fits else 8, block or None, None if is_single else axis, None
    )


def _blocks(data: Array, scale: Array, zero: Array | None, axis: int, block: int, bits: int) -> Arranged:
    codes = unpacked(data, bits) if bits < 8 else data
    if zero is None:
        zero = np.array(1 << bits - 1, data.dtype)
    elif bits < 8:
        zero = unpacked(zero, bits)[..., : scale.shape[-1]]
    return _linear(codes, scale, zero, axis, block, False)


def _n_bits(k: int, n: int, bits: int, block: int, b: Array, scales: Array, zero: Array | None) -> Arranged:
    """The codes go to the device as they are packed here. Those of 2 bits get 4."""
    b, scales, zero = matrices_of(k, n, bits, block, b, scales, zero)
    if zero is None and bits == 2:
        zero = np.broadcast_to(np.uint8(2), scales.shape)
    elif zero is not None and zero.dtype == np.uint8:
        zero = unpacked(zero, bits)[:, : scales.shape[1]]
    dtype, zero_type = data_type(scales.dtype), None if zero is None else data_type(zero.dtype)
    descriptor = QuantizedDescriptor((n, k), linear_format(max(bits, 4), block, dtype, zero_type), dtype)
    return Arranged(descriptor, Codes(bits), [b, scales] if zero is None else [b, scales, zero])
