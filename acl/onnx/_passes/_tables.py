"""Offers a table of 256 results for a costly function from 8-bit codes to codes, such as SiLU."""

from dataclasses import dataclass, replace

import numpy as np

from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._support import value_types

_COSTLY = {"Sigmoid", "Tanh", "Erf", "Gelu", "Elu", "Exp", "Softplus", "Mish", "HardSigmoid", "HardSwish"}
_COSTLY |= {"com.microsoft.QLinearSigmoid"}
_ON_CODES = {"QuantizeLinear", "DequantizeLinear"}
_ON_CODES |= {f"com.microsoft.QLinear{name}" for name in ("Add", "Mul", "LeakyRelu", "Sigmoid")}
_ELEMENTWISE = _COSTLY | _ON_CODES | {"Add", "Sub", "Mul", "Div", "Relu", "Clip", "Identity"}
_MOST_NODES = 32


@dataclass(frozen=True)
class _Function:
    """The nodes, in order, that make a value from `codes` and from numbers. With no codes, it is a number."""

    codes: str | None
    nodes: tuple[ModelNode, ...] = ()


def tabulate(graph: ModelGraph) -> None:
    types, nodes = value_types(graph), []
    functions = {name: _Function(None) for name, array in graph.constants.items() if not array.ndim}

    def is_code(name: str) -> bool:
        return types.get(name) in ("int8", "uint8")

    def function_of(name: str) -> _Function | None:
        return functions.get(name, _Function(name) if is_code(name) and name not in graph.constants else None)

    for node in graph.nodes:
        nodes.append(node)
        if node.kind not in _ELEMENTWISE or "block_size" in node.attributes:
            continue
        parts = [each for each in map(function_of, filter(None, node.inputs)) if each]
        sources = {each.codes for each in parts} - {None}
        steps = tuple(dict.fromkeys([*(step for each in parts for step in each.nodes), node]))
        if len(parts) < sum(map(bool, node.inputs)) or len(sources) > 1 or len(steps) > _MOST_NODES:
            continue
        (result,), codes = node.outputs, next(iter(sources), None)
        functions[result] = _Function(codes, steps)
        if codes and is_code(result) and any(step.kind in _COSTLY for step in steps):
            names = {codes: graph.add_constant(np.arange(256, dtype=np.uint8).view(types[codes]))}
            names |= {step.outputs[0]: graph.new_name() for step in steps}
            computed = graph.new_name()
            nodes[-1:] = [
                *(_renamed(step, names) for step in steps),
                replace(node, outputs=(computed,)),
                ModelNode("acl.Lookup", (computed, names[result], codes), (result,), name=node.label),
            ]
    graph.nodes = nodes


def _renamed(node: ModelNode, names: dict[str, str]) -> ModelNode:
    inputs = tuple(names.get(name, name) for name in node.inputs)
    return replace(node, inputs=inputs, outputs=(names[node.outputs[0]],))
