"""Finding a small expression in a graph.

In a pattern, a string names any value, and must mean the same one each time; a float is a constant equal
to it, which the match lists under that number; and a list offers alternatives.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from acl.onnx._graph import ModelGraph, ModelNode

Pattern: TypeAlias = "Op | str | float | list[Pattern]"
Match: TypeAlias = dict[str, str]

_COMMUTATIVE = ("Add", "Mul")


def _stands_for(number: float, wanted: float) -> bool:
    """An exporter may round a root either way. A number that float32 holds must be exact."""
    return math.isclose(number, wanted, rel_tol=0 if float(np.float32(wanted)) == wanted else 2**-23)


class Op:
    """A node with these inputs, and perhaps more. `name` names its output."""

    def __init__(self, kind: str, *inputs: Pattern, name: str | None = None) -> None:
        self.kind, self.inputs, self.name = kind, inputs, name


class Matcher:
    def __init__(self, graph: ModelGraph) -> None:
        self.graph, self.producers = graph, graph.producers()

    def scalar(self, value: str) -> float | None:
        array = self.graph.constants.get(value)
        return float(array.item()) if array is not None and array.shape in ((), (1,)) else None

    def rewrite(self, pattern: Pattern, build: Callable[[ModelNode, Match], ModelNode | None]) -> None:
        """Replace the last node of each match. The others go when the graph is pruned, if none is used."""
        for place, node in enumerate(self.graph.nodes):
            built = (build(node, match) for match in self.matches(pattern, node.outputs[0], {}))
            self.graph.nodes[place] = next(filter(None, built), node)

    def matches(self, pattern: Pattern, value: str, bound: Match) -> Iterator[Match]:
        if isinstance(pattern, list):
            for alternative in pattern:
                yield from self.matches(alternative, value, bound)
        elif isinstance(pattern, str):
            if bound.get(pattern, value) == value:
                yield {**bound, pattern: value}
        elif not isinstance(pattern, Op):
            if (number := self.scalar(value)) is not None and _stands_for(number, pattern):
                yield {**bound, str(pattern): value}
        elif (node := self.producers.get(value)) is not None and node.kind == pattern.kind:
            for named in self.matches(pattern.name, value, bound) if pattern.name else [bound]:
                for inputs in (node.inputs, node.inputs[::-1])[: 1 + (node.kind in _COMMUTATIVE)]:
                    yield from self._all(pattern.inputs, inputs, named)

    def _all(self, patterns: Sequence[Pattern], values: Sequence[str], bound: Match) -> Iterator[Match]:
        if not patterns:
            yield bound
            return
        for match in self.matches(patterns[0], values[0], bound):
            yield from self._all(patterns[1:], values[1:], match)
