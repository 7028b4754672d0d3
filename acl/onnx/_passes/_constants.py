"""Folds the nodes whose inputs are all constant. What depends on shapes too is folded for each plan."""

from dataclasses import replace

from acl.core import InvalidArgumentError
from acl.onnx._graph import LOOP_START, ModelGraph, ModelNode, release_inputs
from acl.onnx._lowering import lower_node
from acl.onnx._operators import OPERATORS
from acl.onnx._support import node_problems, value_types
from acl.onnx._tensors import HOST_TYPES
from acl.onnx._value import NeedsDeviceError, Value


def fold_constants(graph: ModelGraph) -> None:
    graph.prune()
    types, used, constants = value_types(graph), graph.use_counts(), graph.constants
    folded, faults = set(), {}
    for place, node in enumerate(graph.nodes):
        graph.nodes[place] = node = _decided(node, graph)
        if (
            all(name in constants for name in node.inputs if name)
            and not any(node_problems(node, graph, used))
            and not (OPERATORS[node.kind].is_rewrite or node.kind == LOOP_START)
            and all(types.get(name) in HOST_TYPES for name in node.outputs if name)
        ):
            inputs = [Value(constants[name], None) if name else None for name in node.inputs]
            try:
                results = lower_node(node, inputs, types, graph.opset)
            except NeedsDeviceError:  # the device then does it, once
                continue
            except InvalidArgumentError as error:
                faults[node] = str(error)
                continue
            constants |= {name: value.array for name, value in results.items()}
            release_inputs(node, used, constants)
            folded.add(node)
    graph.nodes = [node for node in graph.nodes if node not in folded]
    graph.prune()
    if left := [faults[node] for node in graph.nodes if node in faults]:
        raise InvalidArgumentError("; ".join(left))


def _decided(node: ModelNode, graph: ModelGraph) -> ModelNode:
    """An If with a constant condition is one of its branches. What the other holds does not matter."""
    condition = graph.constants.get(node.inputs[0]) if node.kind == "If" else None
    if condition is None or condition.size != 1 or condition.dtype != bool:
        return node
    return replace(node, kind="Identity", inputs=(node.inputs[1 if condition.item() else 2],))
