"""Recognises softmax(q @ k * scale + mask) @ v, in the forms that exporters give it.

The scale may instead be on q and k, and may be worked out from a shape. The mask may be a sum of two, or a
Where that puts one number in place of hidden scores, or such a Where and then a sum. Casts may lie between.
Windowed models reshape the scores around the last sum, to give each window its mask.
PyTorch then turns weights that are NaN, as those of a wholly hidden row are, into 0.
"""

import math

from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._operators import is_moderate
from acl.onnx._passes._patterns import Match, Matcher, Op, Pattern
from acl.onnx._support import value_types
from acl.onnx._value import FLOAT_TYPES

_SCORES = Op("MatMul", "query", "key")
_SCALED: Pattern = [Op("Div", _SCORES, "divisor"), Op("Mul", _SCORES, "factor"), _SCORES]
_REPLACED: Pattern = [Op("Where", "hidden", "fill", _SCALED), Op("Where", "kept", _SCALED, "fill"), _SCALED]
_BIASED = Op("Add", _SCALED, "bias")
_BY_WINDOW = Op("Add", Op("Reshape", [_BIASED, _SCALED], "split", name="windows"), "mask")
_MASKED: Pattern = [
    Op("Reshape", _BY_WINDOW, "joined", name="scores"),
    Op("Add", [_BIASED, _REPLACED], "mask"),
    _REPLACED,
]
_WEIGHTS = Op("Softmax", _MASKED, name="weights")
_ATTENTION = Op(
    "MatMul", [Op("Where", Op("IsNaN", "weights", name="guard"), 0.0, _WEIGHTS), _WEIGHTS], "value"
)
_OPTIONAL = ("factor", "divisor", "hidden", "kept", "bias", "mask", "split", "joined")


def recognise_attention(graph: ModelGraph) -> None:
    matcher, producers, types = Matcher(graph), graph.producers(), value_types(graph)
    _see_through_casts(matcher, types)

    def factored(value: str) -> tuple[str, ...]:
        """The operands of a multiplication. Exporters work the second out from a shape, or give it."""
        node = producers.get(value)
        return node.inputs if node is not None and node.kind == "Mul" else (value, "")

    def build(node: ModelNode, match: Match) -> ModelNode | None:
        fill = matcher.scalar(match["fill"]) if "fill" in match else -math.inf
        scales = [match[name] for name in ("factor", "divisor") if name in match]
        numbers = [matcher.scalar(each) or 0.0 for each in scales if each in graph.constants]
        if node.kind != "MatMul" or fill is None or not all(map(is_moderate, numbers)):
            return None
        if types[match["query"]] != types[match["value"]]:
            return None
        (query, query_scale), (key, key_scale) = factored(match["query"]), factored(match["key"])
        others = (match.get(name, "") for name in _OPTIONAL)
        inputs = query, key, match["value"], query_scale, key_scale, *others
        attributes: dict[str, object] = {"fill": fill, "guarded": "guard" in match}
        if "split" in match:
            reshapes = (matcher.producers[match[name]] for name in ("windows", "scores"))
            attributes["allowzero"] = tuple(each.attributes.get("allowzero", 0) for each in reshapes)
        attributes |= matcher.producers[match["weights"]].attributes
        return ModelNode("acl.Attend", inputs, node.outputs, attributes, node.name)

    matcher.rewrite(_ATTENTION, build)


def _see_through_casts(matcher: Matcher, types: dict[str, str]) -> None:
    """Those that change nothing, and those that take a softmax to float32 and back, as the kernels do."""
    for node in matcher.graph.nodes:
        if node.kind in ("Cast", "Identity") and (source := matcher.producers.get(node.inputs[0])):
            before, after = types[node.inputs[0]], types[node.outputs[0]]
            wide, narrow = (before, after) if source.kind == "Softmax" else (after, before)
            if before == after or (wide == "float32" and narrow in FLOAT_TYPES):
                matcher.producers[node.outputs[0]] = source
