"""Widens 4-bit integers to 8 bits, which is how operators take them. Weights are packed again later."""

from dataclasses import replace

import numpy as np

from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._support import value_types
from acl.onnx._tensors import NIBBLE_TYPES

_LIMITS = {"int4": (-8, 7), "uint4": (0, 15)}
_MIND_THE_WIDTH = "BitCast", "CastLike"  # a model that gives them 4 bits is left as it is, and refused
_TYPE_CODES = {"int8": 3, "uint8": 2}


def widen_nibbles(graph: ModelGraph) -> None:
    narrow = {name: dtype for name, dtype in value_types(graph).items() if dtype in NIBBLE_TYPES}
    if not narrow or any(
        node.kind in _MIND_THE_WIDTH and narrow.keys() & node.inputs for node in graph.nodes
    ):
        return
    for name in narrow.keys() & graph.constants.keys():
        graph.constants[name] = graph.constants[name].astype(NIBBLE_TYPES[narrow[name]])
    for infos in graph.inputs, graph.overridable:
        infos[:] = [replace(each, dtype=NIBBLE_TYPES.get(each.dtype, each.dtype)) for each in infos]
    graph.nodes = [each for node in graph.nodes for each in _widened(node, narrow, graph)]


def _widened(node: ModelNode, narrow: dict[str, str], graph: ModelGraph) -> list[ModelNode]:
    if node.kind.endswith("QuantizeLinear") and (dtype := narrow.get(node.outputs[0])):
        wide, unclipped = NIBBLE_TYPES[dtype], graph.new_name()
        limits = (graph.add_constant(np.array(each, wide)) for each in _LIMITS[dtype])
        return [
            replace(
                node, outputs=(unclipped,), attributes=node.attributes | {"output_dtype": _TYPE_CODES[wide]}
            ),
            ModelNode("Clip", (unclipped, *limits), node.outputs, name=node.label),
        ]
    if node.kind == "com.microsoft.GatherBlockQuantized" and (dtype := narrow.get("".join(node.inputs[:1]))):
        zero = node.inputs[3:] or (graph.add_constant(np.zeros((), NIBBLE_TYPES[dtype])),)
        return [replace(node, inputs=(*node.inputs[:3], *zero), attributes=node.attributes | {"bits": 8})]
    return [node]
