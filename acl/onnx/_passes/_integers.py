"""Makes a QDQ graph, which says what to compute in floats, compute it on its codes."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from acl.core import Array
from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._passes._patterns import Match, Matcher, Op
from acl.onnx._support import value_types

_QUANTIZE, _DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"


@dataclass(frozen=True)
class _Codes:
    """A QuantizeLinear's output or a DequantizeLinear's input, with constant and positive f32 scales."""

    name: str
    scale: Array
    zero: Array
    axis: int

    def is_along(self, axis: int, rank: int) -> bool:
        return self.scale.size == 1 or self.axis in (axis, axis - rank)

    def agrees_with(self, other: "_Codes") -> bool:
        pairs = (self.scale, other.scale), (self.zero, other.zero)
        return all(x.size == y.size == 1 and x.dtype == y.dtype and x.item() == y.item() for x, y in pairs)


def run_on_integers(graph: ModelGraph) -> None:
    if not any(node.kind == _DEQUANTIZE for node in graph.nodes):
        return
    _prefer_unsigned(graph)
    rewriter = _Rewriter(graph)
    graph.nodes = [each for node in graph.nodes for each in rewriter.replacement(node)]


def recognise_dynamic_products(graph: ModelGraph) -> None:
    """What dynamic quantisation makes of a MatMul: the integer product, times the product of two scales."""
    matcher = Matcher(graph)
    product = Op("Cast", Op("MatMulInteger", name="sums"))

    def build(node: ModelNode, match: Match) -> ModelNode | None:
        source, right = matcher.producers.get(match["left"]), graph.constants.get(match["right"])
        a, b, *zeros = matcher.producers[match["sums"]].inputs
        if not source or source.kind != "DynamicQuantizeLinear" or source.outputs[1] != match["left"]:
            return None
        if right is None or right.ndim > 1 or b not in graph.constants or graph.constants[b].ndim != 2:
            return None
        inputs = a, b, match["left"], match["right"], *zeros
        return ModelNode("com.microsoft.MatMulIntegerToFloat", inputs, node.outputs, name=node.name)

    matcher.rewrite(Op("Mul", product, Op("Mul", "left", "right")), build)


def _prefer_unsigned(graph: ModelGraph) -> None:
    """After a ReLU, unsigned activations have a zero point of 0, which costs a convolution nothing."""
    constants, needed = graph.constants, set(graph.output_names)

    def signed_zero(node: ModelNode) -> Array | None:
        zero = constants.get("".join(node.inputs[2:3]))
        is_plain = node.kind in (_QUANTIZE, _DEQUANTIZE) and "output_dtype" not in node.attributes
        return zero if is_plain and zero is not None and zero.dtype == np.int8 else None

    for node in graph.nodes:
        if node.kind != _DEQUANTIZE or signed_zero(node) is None:
            needed.update(node.inputs)
    changed: set[str] = set()
    for place, node in enumerate(graph.nodes):
        if (zero := signed_zero(node)) is None:
            continue
        if node.kind == _QUANTIZE and node.outputs[0] not in needed and node.inputs[0] not in constants:
            changed.add(node.outputs[0])
        elif node.inputs[0] not in changed:
            continue
        unsigned = graph.add_constant(np.asarray(zero.view(np.uint8) ^ 128))
        graph.nodes[place] = replace(node, inputs=(*node.inputs[:2], unsigned))


class _Rewriter:
    def __init__(self, graph: ModelGraph) -> None:
        self._graph, self._types, self._producers = graph, value_types(graph), graph.producers()
        self._uses = graph.use_counts()
        self._as_read = dict(self._producers)

    def replacement(self, node: ModelNode) -> list[ModelNode]:
        """The nodes that stand for this one, in order."""
        rules = {
            "Conv": self._convolution,
            "MatMul": self._product,
            "Gemm": self._product,
            "MaxPool": self._pool,
            _QUANTIZE: self._requantization,
        }
        nodes = (node.kind in rules and rules[node.kind](node)) or [node]
        self._producers |= {name: each for each in nodes for name in each.outputs}
        return nodes

    def _codes(self, node: ModelNode, name: str, types: tuple[str, ...] = ("int8", "uint8")) -> _Codes | None:
        constants, (_, scale_name, zero_name) = self._graph.constants, (*node.inputs, "")[:3]
        if (dtype := self._types.get(name)) not in types or node.attributes.keys() - {"axis", "saturate"}:
            return None
        if (scale := constants.get(scale_name)) is None or scale.dtype != np.float32 or scale.ndim > 1:
            return None
        zero = constants.get(zero_name) if zero_name else np.zeros(scale.shape, dtype)
        if zero is None or zero.size != scale.size or not ((scale > 1e-18) & (scale < 1e18)).all():
            return None
        return _Codes(name, scale, zero, node.attributes.get("axis", 1))

    def _behind(self, value: str, types: tuple[str, ...] = ("int8", "uint8")) -> _Codes | None:
        node = self._producers.get(value)
        return self._codes(node, node.inputs[0], types) if node and node.kind == _DEQUANTIZE else None

    def _operands(self, node: ModelNode) -> tuple[_Codes, _Codes, Array] | None:
        """Activations with one scale, a constant weight, and an array of its shape.

        A product of two activations stays in floats: packing and summing them costs more than it saves.
        """
        if (x := self._behind(node.inputs[0])) is None or (weight := self._behind(node.inputs[1])) is None:
            return None
        source = self._producers.get(weight.name)
        name = source.inputs[0] if source and source.kind == _QUANTIZE else weight.name
        array = self._graph.constants.get(name)
        return (x, weight, array) if array is not None and x.scale.size == 1 else None

    def _node(
        self, nodes: list[ModelNode], like: ModelNode, kind: str, *inputs: str | Array, **more: object
    ) -> str:
        names = tuple(x if isinstance(x, str) else self._graph.add_constant(x) for x in inputs)
        nodes.append(ModelNode(kind, names, (self._graph.new_name(),), more, like.label))
        return nodes[-1].outputs[0]

    def _convolution(self, node: ModelNode) -> list[ModelNode]:
        if (found := self._operands(node)) is None or not found[1].is_along(0, found[2].ndim):
            return []
        (x, weight, array), nodes = found, list[ModelNode]()
        add, shape = partial(self._node, nodes, node), (-1, *[1] * (array.ndim - 2))
        sums = add("ConvInteger", x.name, weight.name, x.zero, weight.zero, **node.attributes)
        y = add("Mul", add("Cast", sums, to=1), (x.scale * weight.scale).reshape(shape))
        if any(node.inputs[2:]):
            add("Add", y, add("Reshape", node.inputs[2], np.array(shape, np.int64)))
        return [*nodes[:-1], replace(nodes[-1], outputs=node.outputs)]

    def _product(self, node: ModelNode) -> list[ModelNode]:
        settings = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0} | node.attributes
        if (found := self._operands(node)) is None or (settings["alpha"], settings["beta"]) != (1, 1):
            return []
        (x, weight, array), nodes = found, list[ModelNode]()
        if array.ndim != 2 or not weight.is_along(1 - settings["transB"], 2) or settings["transA"]:
            return []
        add = partial(self._node, nodes, node)
        right = add("Transpose", weight.name) if settings["transB"] else weight.name
        parts = x.scale, weight.scale, x.zero, weight.zero
        add("com.microsoft.MatMulIntegerToFloat", x.name, right, *parts, *node.inputs[2:])
        return [*nodes[:-1], replace(nodes[-1], outputs=node.outputs)]

    def _pool(self, node: ModelNode) -> list[ModelNode]:
        """The greatest code stands for the greatest value."""
        if (x := self._behind(node.inputs[0])) is None or x.scale.size != 1 or any(node.outputs[1:]):
            return []
        nodes: list[ModelNode] = []
        pooled = self._node(nodes, node, "MaxPool", x.name, **node.attributes)
        self._types[pooled] = self._types[x.name]
        self._node(nodes, node, _DEQUANTIZE, pooled, x.scale, x.zero)
        return [nodes[0], replace(nodes[1], outputs=node.outputs[:1])]

    def _requantization(self, node: ModelNode) -> list[ModelNode]:
        """Codes that are only dequantised and quantised again, or a convolution that is only quantised."""
        if (y := self._codes(node, node.outputs[0])) is None or y.scale.size != 1:
            return []
        if (before := self._behind(node.inputs[0])) is not None and before.agrees_with(y):
            return [ModelNode("Identity", (before.name,), node.outputs, name=node.name)]
        conv = self._as_read.get(node.inputs[0])
        if not conv or conv.kind != "Conv" or self._producers[node.inputs[0]] is conv:
            return []
        if self._uses[node.inputs[0]] > 1 or (found := self._operands(conv)) is None:
            return []
        (x, weight, _), nodes = found, list[ModelNode]()
        parts: list[str | Array] = [
            x.name,
            x.scale,
            x.zero,
            weight.name,
            weight.scale,
            weight.zero,
            y.scale,
            y.zero,
        ]
        if any(conv.inputs[2:]):
            bias = self._behind(conv.inputs[2], ("int32",))
            if (
                bias is None
                or bias.zero.any()
                or not np.allclose(bias.scale, x.scale * weight.scale, 2e-7, 0)
            ):
                return []
            parts.append(bias.name)
        self._node(nodes, conv, "QLinearConv", *parts, **conv.attributes)
        return [replace(nodes[0], outputs=node.outputs)]
