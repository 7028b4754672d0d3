"""A decision tree, and the rules that make a set of nodes one."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

from mlgo._errors import MlgoError, quote
from mlgo._features import COMPARISONS, keywords_of
from mlgo._nodes import Branch, Leaf, Node, Value, leaf_of_kind
from mlgo._vocabulary import (
    BEHAVIOURS,
    DTYPES,
    FEATURES,
    FEATURES_OF,
    KINDS,
    LIST_FIELDS,
    MAX_NODES,
    PRIORITIES,
    as_integer,
    as_tuple,
    check_name,
    check_word,
)

TOO_MANY_NODES = f"a tree may have at most {MAX_NODES} nodes"


@dataclass(frozen=True, slots=True)
class Tree:
    """The tree for one (kind, target, dtype). Node 0 is the root; `nodes` is kept in order of id.

    `cores`, `priority`, `behaviour` and `variables` are the other columns of the tree's table entry.
    They are kept and written back, and have no effect on a query.
    """

    MAX_DEPTH: ClassVar[int] = 1001
    """A query that meets more branches than this has no answer, as in upstream."""

    kind: str
    target: str
    dtype: str
    nodes: tuple[Node, ...]
    _: KW_ONLY
    cores: int = 1
    priority: str = "best-performance"
    behaviour: str = "static"
    variables: tuple[str, ...] = ("m", "n", "k", "b")
    _by_id: dict[int, Node] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_word(self.kind, KINDS, "a heuristic type")
        check_name(self.target, "a target")
        check_word(self.dtype, DTYPES, "a data type")
        check_word(self.priority, PRIORITIES, "a priority")
        check_word(self.behaviour, BEHAVIOURS, "a behaviour")
        object.__setattr__(self, "cores", as_integer(self.cores, "cores"))
        object.__setattr__(self, "variables", as_tuple(self.variables, "variables"))
        for variable in self.variables:
            check_name(variable, "a variable")

        by_id: dict[int, Node] = {}
        for node in as_tuple(self.nodes, "nodes"):
            if not isinstance(node, Node):
                raise MlgoError(f"a node must be a Branch or a Leaf, not {quote(node)}")
            if node.id in by_id:
                raise MlgoError(f"node {node.id} is defined twice")
            if isinstance(node, Branch) and node.feature not in FEATURES_OF[self.kind]:
                check_word(node.feature, FEATURES_OF[self.kind], f"a feature of a {self.kind} tree")
            by_id[node.id] = leaf_of_kind(node, self.kind) if isinstance(node, Leaf) else node
        if fault := structure_fault(by_id):
            raise MlgoError(fault[1])
        object.__setattr__(self, "nodes", tuple(by_id[node_id] for node_id in sorted(by_id)))
        object.__setattr__(self, "_by_id", by_id)

    @property
    def query_names(self) -> tuple[str, ...]:
        """The keywords of a query to this tree."""
        sizes, traits = keywords_of(self.kind)
        return (*sizes, *traits)

    @property
    def item_names(self) -> tuple[str, ...]:
        """What the integers of a leaf stand for, such as (m0, n0, k0). Empty if leaves are not lists."""
        sizes, flags = LIST_FIELDS.get(self.kind, ((), ()))
        return sizes + flags


def structure_fault(nodes: Mapping[int, Node]) -> tuple[int | None, str] | None:
    """Why the nodes are not a tree, if they are not: the id of the node to blame, and the cause."""
    if not nodes:
        return None, "the tree has no nodes"
    if len(nodes) > MAX_NODES:
        return None, TOO_MANY_NODES
    if 0 not in nodes:
        return None, "the tree has no node 0, its root"
    reached = {0}
    pending = [nodes[0]]
    while pending:
        node = pending.pop()
        if isinstance(node, Leaf):
            continue
        for child in (node.if_true, node.if_false):
            if child not in nodes:
                return node.id, f"branch {node.id} leads to node {child}, which is not defined"
            if child in reached:
                return node.id, (
                    f"branch {node.id} leads to node {child}, which is already reached; "
                    "a tree has no cycles and no shared children"
                )
            reached.add(child)
            pending.append(nodes[child])
    for node_id in nodes:
        if node_id not in reached:
            return node_id, f"node {node_id} cannot be reached from node 0"
    return None


def least_version(tree: Tree) -> int:
    features = {node.feature for node in tree.nodes if isinstance(node, Branch)}
    return max(KINDS[tree.kind], DTYPES[tree.dtype], *(FEATURES[feature] for feature in features))


def decide(tree: Tree, features: Mapping[str, float]) -> Value | None:
    node = tree._by_id[0]
    for _ in range(Tree.MAX_DEPTH + 1):
        if isinstance(node, Leaf):
            return node.value
        holds = COMPARISONS[node.operator](features[node.feature], node.threshold)
        node = tree._by_id[node.if_true if holds else node.if_false]
    return None
