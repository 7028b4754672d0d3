"""Heuristics as text, in the syntax of the least version that holds them."""

from collections.abc import Iterator

from mlgo import _float32
from mlgo._heuristics import Heuristics
from mlgo._nodes import Leaf, Node

_HEADER_VERSIONS = {1: "[1,2,1]", 2: "[2,0,0]", 3: "[3,0,0]"}


def dumps(heuristics: Heuristics) -> str:
    """The text of a file that loads as an equal object. Upstream reads it if `version` is 1."""
    return "".join(f"{line}\n" for line in _lines(heuristics))


def _lines(heuristics: Heuristics) -> Iterator[str]:
    yield "<header>"
    yield f"gemm-version, {_HEADER_VERSIONS[heuristics.version]}"
    yield "ip-type, gpu"
    yield "</header>"
    yield "<heuristics-table>"
    for entry_id, tree in enumerate(heuristics.trees):
        yield (
            f"{entry_id}, {tree.target}, {tree.cores}, {tree.dtype}, {tree.priority}, {tree.behaviour}, "
            f"{tree.kind}, [{','.join(tree.variables)}]"
        )
    yield "</heuristics-table>"
    for entry_id, tree in enumerate(heuristics.trees):
        yield f"<heuristic, {entry_id}>"
        yield from (_node_line(node, tree.kind) for node in tree.nodes)
        yield "</heuristic>"


def _node_line(node: Node, kind: str) -> str:
    if isinstance(node, Leaf):
        return f"l, {node.id}, {kind}, {node}"
    return (
        f"b, {node.id}, var, {node.feature}, {node.operator}, num, {_float32.to_text(node.threshold)}, "
        f"{node.if_true}, {node.if_false}"
    )
