"""Recognises softmax(q @ k * scale + mask) @ v, in the forms that exporters give it.

The scale may instead be on q and k. The mask may be a sum of two, or a Where that puts one number in place
of hidden scores. PyTorch then turns weights that are NaN, as those of a wholly hidden row are, into 0.
"""

import math

from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._operators import is_moderate
from acl.onnx._passes._patterns import Match, Matcher, Op, Pattern

_SCORES = Op("MatMul", "query", "key")
_SCALED: Pattern = [Op("Div", _SCORES, "divisor"), Op("Mul", _SCORES, "factor"), _SCORES]
_MASKED: Pattern = [
    Op("Add", [Op("Add", _SCALED, "bias"), _SCALED], "mask"),
    Op("Where", "hidden", "fill", _SCALED),
    _SCALED,
]
_WEIGHTS = Op("Softmax", _MASKED, name="weights")
_ATTENTION = Op(
    "MatMul", [Op("Where", Op("IsNaN", "weights", name="guard"), 0.0, _WEIGHTS), _WEIGHTS], "value"
)


def recognise_attention(graph: ModelGraph) -> None:
    matcher = Matcher(graph)

    def factored(value: str) -> tuple[str, ...]:
        """The operands of a multiplication. Exporters work the second out from a shape, or give it."""
        node = matcher.producers.get(value)
        return node.inputs if node is not None and node.kind == "Mul" else (value, "")

    def build(node: ModelNode, match: Match) -> ModelNode | None:
        factor, divisor, fill = (
            matcher.scalar(match[name]) if name in match else usual
            for name, usual in (("factor", 1.0), ("divisor", 1.0), ("fill", -math.inf))
        )
        if factor is None or not divisor or fill is None or not is_moderate(factor / divisor):
            return None
        (query, query_scale), (key, key_scale) = factored(match["query"]), factored(match["key"])
        masks = (match.get(name, "") for name in ("mask", "bias", "hidden"))
        inputs = query, key, match["value"], query_scale, key_scale, *masks
        attributes = {"scale": factor / divisor, "fill": fill, "guarded": "guard" in match}
        attributes |= matcher.producers[match["weights"]].attributes
        return ModelNode("acl.Attend", inputs, node.outputs, attributes, node.name)

    matcher.rewrite(_ATTENTION, build)
