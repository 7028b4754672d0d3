"""Recognises (x - mean) / sqrt(variance + epsilon). The scale and bias that follow fuse by themselves."""

from acl.core import MAX_DIMENSIONS
from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._operators import ints
from acl.onnx._passes._patterns import Match, Matcher, Op

_CENTRED = Op("Sub", "x", Op("ReduceMean", "x", name="mean"))
_VARIANCE = Op("ReduceMean", [Op("Pow", _CENTRED, 2.0), Op("Mul", _CENTRED, _CENTRED)], name="variance")
_STANDARDIZED = Op("Div", _CENTRED, Op("Sqrt", Op("Add", _VARIANCE, "epsilon")))


def recognise_layer_norm(graph: ModelGraph) -> None:
    matcher = Matcher(graph)

    def axes_of(value: str) -> tuple[int, ...]:
        node = matcher.producers[value]
        listed = graph.constants.get(node.inputs[-1]) if len(node.inputs) > 1 else None
        if listed is not None and listed.size > MAX_DIMENSIONS:
            return ()
        axes = node.attributes.get("axes", ()) if listed is None else tuple(ints(listed))
        return axes if node.attributes.get("keepdims", 1) else ()

    def build(node: ModelNode, match: Match) -> ModelNode | None:
        axes, epsilon = axes_of(match["mean"]), matcher.scalar(match["epsilon"])
        if not axes or axes != axes_of(match["variance"]) or epsilon is None or not epsilon >= 0:
            return None
        return ModelNode(
            "acl.Standardize", (match["x"],), node.outputs, {"axes": axes, "epsilon": epsilon}, node.name
        )

    matcher.rewrite(_STANDARDIZED, build)
