"""Merges the products of one input by several constant matrices, such as Q, K and V, into one."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from acl.core import Array
from acl.onnx._allowance import affords, counted
from acl.onnx._graph import ModelGraph, ModelNode

_COLUMN_STEP = 8  # so that every part of the result stays aligned
_VIEWS = {"Reshape", "Transpose", "Shape"}


@dataclass(frozen=True)
class _Projection:
    nodes: tuple[ModelNode, ...]  # the product, and the addition of its bias if it has one
    weight: Array
    bias: Array


def merge_projections(graph: ModelGraph) -> None:
    """Only results that are just viewed are merged: other work would lose its place in an epilogue."""
    users: defaultdict[str, list[ModelNode]] = defaultdict(list)
    for node in graph.nodes:
        for name in node.inputs:
            users[name].append(node)
    siblings: defaultdict[object, list[_Projection]] = defaultdict(list)
    for node in graph.nodes:
        found = _projection(node, graph, users) if node.kind == "MatMul" else None
        if found is not None and {user.kind for user in users[found.nodes[-1].outputs[0]]} <= _VIEWS:
            siblings[node.inputs[0], found.weight.shape[0], found.weight.dtype].append(found)

    replacements: dict[ModelNode, list[ModelNode]] = {}
    joined: dict[tuple[int, ...], str] = {}  # layers that share their weights share the merged one
    for parts in siblings.values():
        if len(parts) > 1 and affords(sum(part.weight.nbytes + part.bias.nbytes for part in parts)):
            if (key := tuple(id(part.weight) for part in parts)) not in joined:
                joined[key] = graph.add_constant(counted(np.concatenate([part.weight for part in parts], 1)))
            replacements |= {node: [] for part in parts for node in part.nodes}
            replacements[parts[0].nodes[0]] = _merged(parts, joined[key], graph)
    graph.nodes = [each for node in graph.nodes for each in replacements.get(node, [node])]


def _projection(
    product: ModelNode, graph: ModelGraph, users: dict[str, list[ModelNode]]
) -> _Projection | None:
    weight, (result, *_) = graph.constants.get(product.inputs[1]), product.outputs
    if weight is None or weight.ndim != 2 or weight.shape[1] % _COLUMN_STEP:
        return None
    if (
        len(users[result]) == 1
        and (add := users[result][0]).kind == "Add"
        and result not in graph.output_names
    ):
        bias = graph.constants.get(add.inputs[add.inputs[0] == result])
        if bias is not None and bias.shape == weight.shape[1:]:
            return _Projection((product, add), weight, bias)
    return _Projection((product,), weight, np.broadcast_to(np.zeros((), weight.dtype), weight.shape[1]))


def _merged(parts: list[_Projection], weight: str, graph: ModelGraph) -> list[ModelNode]:
    first, product, total = parts[0].nodes[0], graph.new_name(), graph.new_name()
    bias = graph.add_constant(counted(np.concatenate([part.bias for part in parts])))
    widths = graph.add_constant(np.array([part.bias.size for part in parts], np.int64))
    results = tuple(part.nodes[-1].outputs[0] for part in parts)
    return [
        ModelNode("MatMul", (first.inputs[0], weight), (product,), name=first.name),
        ModelNode("Add", (product, bias), (total,), name=first.name),
        ModelNode("Split", (total, widths), results, {"axis": -1}, first.name),
    ]
