"""Recognises softmax(q @ k * scale + mask) @ v, where the scale may instead be on q and k."""

from acl.onnx._graph import Graph, Node
from acl.onnx._passes._patterns import Match, Matcher, Op, Pattern

_SCORES = Op("MatMul", "query", "key")
_SCALED: Pattern = [Op("Div", _SCORES, "divisor"), Op("Mul", _SCORES, "factor"), _SCORES]
_ATTENTION = Op("MatMul", Op("Softmax", [Op("Add", _SCALED, "mask"), _SCALED], name="weights"), "value")


def recognise_attention(graph: Graph) -> None:
    matcher = Matcher(graph)

    def factored(value: str) -> tuple[str, ...]:
        """The operands of a multiplication. Exporters work the second out from a shape, or give it."""
        node = matcher.producers.get(value)
        return node.inputs if node is not None and node.kind == "Mul" else (value, "")

    def build(node: Node, match: Match) -> Node | None:
        factor, divisor = (
            matcher.scalar(match[name]) if name in match else 1.0 for name in ("factor", "divisor")
        )
        if factor is None or not divisor:
            return None
        (query, query_scale), (key, key_scale) = factored(match["query"]), factored(match["key"])
        inputs = query, key, match["value"], match.get("mask", ""), query_scale, key_scale
        attributes = {"scale": factor / divisor, **matcher.producers[match["weights"]].attributes}
        return Node("acl.Attend", inputs, node.outputs, attributes, node.name)

    matcher.rewrite(_ATTENTION, build)
