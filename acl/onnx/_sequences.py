"""Rewrites the two ways in which exporters use sequences as work on tensors. Other uses stay unsupported.

A sequence that is only appended to and then concatenated becomes that concatenation. One that is split from
a tensor, or listed, and then only indexed or measured, is never made.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from acl.onnx._graph import LOOP_END, LOOP_START, ModelGraph, ModelNode
from acl.onnx._tensors import DEVICE_TYPES, numpy_type, type_name


def remove_sequences(graph: ModelGraph) -> None:
    if not any("Sequence" in node.kind for node in graph.nodes):
        return
    graph.prune()
    producers, users = graph.producers(), defaultdict[str, list[ModelNode]](list)
    for node in graph.nodes:
        for name in node.inputs:
            users[name].append(node)
    changes: dict[ModelNode, ModelNode | None] = {}
    for node in graph.nodes:
        if node.kind == "ConcatFromSequence" and len(node.inputs) == 1:
            changes |= _concatenated(node, graph, producers, users)
        elif node.kind in ("SequenceAt", "SequenceLength") and node.inputs and node.inputs[0] in producers:
            changes[node] = _picked(node, producers[node.inputs[0]], graph)
    graph.nodes = [new for node in graph.nodes if (new := changes.get(node, node)) is not None]


def _picked(node: ModelNode, source: ModelNode, graph: ModelGraph) -> ModelNode | None:
    if source.kind == "SplitToSequence":
        inputs = (*source.inputs, "")[:2] + node.inputs[1:]
        kind = "acl.Part" if node.kind == "SequenceAt" else "acl.PartCount"
        return replace(node, kind=kind, inputs=inputs, attributes=source.attributes)
    if source.kind != "SequenceConstruct":
        return node
    if node.kind == "SequenceLength":
        graph.constants[node.outputs[0]] = np.array(len(source.inputs))
        return None
    return replace(node, kind="acl.Item", inputs=(*source.inputs[:1], *node.inputs[1:], *source.inputs[1:]))


def _concatenated(
    last: ModelNode, graph: ModelGraph, producers: dict[str, ModelNode], users: dict[str, list[ModelNode]]
) -> dict[ModelNode, ModelNode | None]:
    """What becomes of the nodes behind a ConcatFromSequence, if nothing else sees their sequences."""
    changes: dict[ModelNode, ModelNode | None] = {last: replace(last, kind="Identity", attributes={})}
    starts = {node.outputs[0]: node for node in graph.nodes if node.kind == LOOP_START}
    names, passing, empties, stack = set[str](), set[ModelNode](), {}, [last.inputs[0]]
    while stack:
        if (name := stack.pop()) in names:
            continue
        if (node := producers.get(name)) is None:
            return {}
        names.add(name)
        place = node.outputs.index(name)
        if (
            node.kind == "SequenceEmpty"
            and (dtype := type_name(node.attributes.get("dtype", 1))) in DEVICE_TYPES
        ):
            changes[node], empties[name] = None, np.empty(0, numpy_type(dtype))
        elif node.kind == "SequenceConstruct":
            changes[node] = replace(node, kind="acl.Joined", attributes=last.attributes)
        elif node.kind == "SequenceInsert" and len(node.inputs) == 2:
            changes[node] = replace(node, kind="acl.Appended", attributes=last.attributes)
            stack.append(node.inputs[0])
        elif node.kind in ("Identity", "If", LOOP_START):
            passing.add(node)
            stack += node.inputs[place : place + 1] if node.kind != "If" else node.inputs[1:]
        elif node.kind == LOOP_END and place + 2 < len((start := starts[node.inputs[0]]).outputs):
            passing.add(node)
            stack += node.inputs[place + 2], start.outputs[place + 2]
        else:
            return {}
    if names & {*graph.output_names} or any(
        x not in changes and x not in passing for n in names for x in users[n]
    ):
        return {}
    graph.constants |= empties
    return changes
