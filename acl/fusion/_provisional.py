"""Sketches with Dims.

What an operator does can depend on its sizes, and a sketch is built before any are known. So its nodes are
made for the largest, and each remembers its operator's arguments. The graph is made again from those for each
range of sizes.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from acl.core import Assumptions, Atom, DataType, Dim, leaves, mapped, substituted, with_fixed
from acl.graph import Graph, Input, Node, Reshape, Viewed, input_node

Define: TypeAlias = Callable[[tuple[Any, ...], Mapping[str, Any]], Node]


def provisional(
    define: Define, arguments: tuple[Any, ...], keywords: Mapping[str, Any], largest: Mapping[Atom, int]
) -> Node:
    first = Node((), DataType.BOOL).serial
    with Assumptions(tuple(largest.items())).opened():
        node = define(arguments, keywords)
    if node.serial < first:  # at other sizes, the operator may do something
        node = Viewed(node.shape, node.dtype, (node,), view=Reshape(node.shape, node.shape))
    node.made = define, arguments, keywords
    return node


def sources(roots: Iterable[Node]) -> list[Node]:
    """The roots and all that they were made from, in the order of their making."""
    seen, stack = set(), list(roots)
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            stack += (
                node.inputs
                if node.made is None
                else [each for each in leaves(node.made) if isinstance(each, Node)]
            )
    return sorted(seen, key=lambda node: node.serial)


def remade(graph: Graph, fixed: Mapping[Atom, int]) -> Graph:
    """The graph as the open assumptions have it."""
    new: dict[Node, Node] = {}

    def replaced(value: Any) -> Any:
        if isinstance(value, slice):
            return slice(*map(replaced, (value.start, value.stop, value.step)))
        return (
            new.get(value, value)
            if isinstance(value, Node)
            else substituted(value, fixed)
            if isinstance(value, Dim)
            else value
        )

    for node in sources([*graph.inputs.values(), *graph.outputs.values(), *graph.writes.values()]):
        if isinstance(node, Input) and not node.descriptor.is_fixed:
            new[node] = input_node(with_fixed(node.descriptor, fixed), node.constant, node.id)
        elif isinstance(node.made, tuple):
            new[node] = node.made[0](*mapped(node.made[1:], replaced))
    inputs, outputs, writes = (
        mapped(dict(each), replaced) for each in (graph.inputs, graph.outputs, graph.writes)
    )
    return Graph(inputs, outputs, {name: node for name, node in writes.items() if node is not inputs[name]})
