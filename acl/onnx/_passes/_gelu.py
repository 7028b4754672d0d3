"""Recognises x * (1 + erf(x / sqrt(2))) / 2, in whichever order it is multiplied."""

import math

from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._passes._patterns import Match, Matcher, Op, Pattern

_GATE = Op("Add", Op("Erf", [Op("Div", "x", math.sqrt(2)), Op("Mul", "x", math.sqrt(0.5))]), 1.0)
_GELU: Pattern = [
    Op("Mul", Op("Mul", "x", _GATE), 0.5),
    Op("Mul", Op("Mul", "x", 0.5), _GATE),
    Op("Mul", Op("Mul", _GATE, 0.5), "x"),
]


def recognise_gelu(graph: ModelGraph) -> None:
    def build(node: ModelNode, match: Match) -> ModelNode:
        has_vector = any(graph.constants[value].ndim for name, value in match.items() if name != "x")
        return ModelNode(
            "acl.VectorGelu" if has_vector else "Gelu", (match["x"],), node.outputs, name=node.name
        )

    Matcher(graph).rewrite(_GELU, build)
