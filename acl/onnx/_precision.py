"""Which nodes run in f16."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from acl.core import ArgumentTypeError, InvalidArgumentError
from acl.onnx._graph import ModelGraph, ModelNode


def halved_nodes(
    original: Sequence[ModelNode], optimised: ModelGraph, keep_f32: Iterable[str]
) -> set[ModelNode]:
    """All of the optimised graph's, but those that do the work of a node that `keep_f32` names."""
    nodes = [*original, *optimised.nodes]
    values = {
        name for pattern in _patterns(keep_f32) for node in _named(pattern, nodes) for name in node.outputs
    }
    values.discard("")
    producers, known = optimised.producers(), {name for node in original for name in node.outputs}
    for node in original:  # a value that a pass took away is now part of the next one that remains
        if any(name in values and name not in producers for name in node.inputs):
            values.update(filter(None, node.outputs))
    halved = set()
    for node in reversed(optimised.nodes):  # as are the values that it added
        if values.intersection(node.outputs):
            values.update(name for name in node.inputs if name not in known and name in producers)
        else:
            halved.add(node)
    return halved


def _patterns(given: Iterable[str]) -> list[str]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        patterns = list(given)
        if all(isinstance(each, str) for each in patterns):
            return patterns
    raise ArgumentTypeError(f"keep_f32 must be a list of node names, not {given!r:.80}")


def _named(pattern: str, nodes: Sequence[ModelNode]) -> list[ModelNode]:
    found = [node for node in nodes if node.label == pattern]
    if found := found or [node for node in nodes if fnmatchcase(node.label, pattern)]:
        return found
    near = get_close_matches(pattern, {node.label for node in nodes}, 1)
    raise InvalidArgumentError(
        f"keep_f32 names {pattern!r}, but the model runs no such node"
        + (f"; the nearest is {near[0]!r}" if near else "")
    )
