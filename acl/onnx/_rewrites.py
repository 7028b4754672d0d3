"""Replaces the operators that stand for other nodes, such as those whose size has to be counted."""

from dataclasses import replace

from acl.onnx._graph import ModelGraph
from acl.onnx._operators import OPERATORS, Rewriter


def apply_rewrites(graph: ModelGraph) -> bool:
    """For a supported graph. Says whether there were any."""
    nodes, found = [], False
    for node in graph.nodes:
        if not (definition := OPERATORS[node.kind]).is_rewrite:
            nodes.append(node)
            continue
        site, found = Rewriter(graph, node), True
        results = definition.lower(*(name or None for name in node.inputs), site=site, **node.attributes)
        results = [results] if isinstance(results, str) else results
        names = {new: name for new, name in zip(results, node.outputs, strict=False) if name}
        for each in site.nodes:
            inputs, outputs = (tuple(names.get(x, x) for x in side) for side in (each.inputs, each.outputs))
            nodes.append(replace(each, inputs=inputs, outputs=outputs))
    graph.nodes = nodes
    return found
