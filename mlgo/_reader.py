"""The grammar: a header, a table of entries, and blocks that give each entry its nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mlgo._choice import read_choice
from mlgo._errors import MlgoError
from mlgo._heuristics import TOO_MANY_TREES, Heuristics, repeated_key
from mlgo._nodes import Branch, Leaf, Node, leaf_of_kind
from mlgo._scanner import Scanner
from mlgo._tree import TOO_MANY_NODES, Tree, structure_fault
from mlgo._vocabulary import (
    BEHAVIOURS,
    DTYPES,
    FEATURES_OF,
    GEMM_TYPES,
    KINDS,
    LIST_FIELDS,
    MAX_NODES,
    MAX_TREES,
    OPERATORS,
    PRIORITIES,
)


@dataclass
class _Entry:
    """A row of the table and the nodes found for it so far, with their offsets for messages."""

    offset: int
    target: str
    cores: int
    dtype: str
    priority: str
    behaviour: str
    kind: str
    variables: tuple[str, ...]
    block_offset: int | None = None
    nodes: dict[int, Node] = field(default_factory=dict)
    node_offsets: dict[int, int] = field(default_factory=dict)


def read(text: str, name: str) -> Heuristics:
    scanner = Scanner(text, name)
    _read_header(scanner)
    entries = _read_table(scanner)
    while scanner.accept("<heuristic"):
        _read_block(scanner, entries)
    if not scanner.accept(""):
        scanner.expected("'<heuristic' and a comma, or the end of the text")
    return Heuristics(tuple(_finish(scanner, entry_id, entry) for entry_id, entry in entries.items()))


def _read_header(scanner: Scanner) -> None:
    for word in ("<header>", "gemm-version", "["):
        scanner.expect(word)
    version = [scanner.integer("a version of three integers, such as [1,2,1]") for _ in range(3)]
    scanner.version = max(version[0], 1)
    scanner.expect("]")
    scanner.expect("ip-type")
    scanner.keyword(("gpu", "cpu"), "an ip type")
    scanner.expect("</header>")


def _read_table(scanner: Scanner) -> dict[int, _Entry]:
    scanner.expect("<heuristics-table>")
    entries: dict[int, _Entry] = {}
    keys = set()
    while not scanner.accept("</heuristics-table>"):
        entry_id = scanner.integer("an entry's id or '</heuristics-table>'")
        if entry_id in entries:
            scanner.fail(f"entry {entry_id} is defined twice")
        if len(entries) == MAX_TREES:
            scanner.fail(TOO_MANY_TREES)
        entry = entries[entry_id] = _Entry(
            offset=scanner.start,
            target=scanner.target(),
            cores=scanner.integer("a core count"),
            dtype=_versioned_keyword(scanner, DTYPES, "a data type"),
            priority=scanner.keyword(PRIORITIES, "a priority"),
            behaviour=scanner.keyword(BEHAVIOURS, "a behaviour"),
            kind=_versioned_keyword(scanner, KINDS, "a heuristic type"),
            variables=scanner.variables(),
        )
        key = (entry.kind, entry.target, entry.dtype)
        if key in keys:
            scanner.fail(repeated_key(*key), entry.offset)
        keys.add(key)
    return entries


def _read_block(scanner: Scanner, entries: Mapping[int, _Entry]) -> None:
    block_offset = scanner.start
    entry_id = scanner.integer("an entry's id")
    entry = entries.get(entry_id) or scanner.fail(f"tree {entry_id} has no entry in the table")
    if entry.block_offset is None:
        entry.block_offset = block_offset
    scanner.expect(">")
    while (word := scanner.keyword(("b", "l", "</heuristic>"), "a node or the tree's end")) != "</heuristic>":
        offset = scanner.start
        node_id = scanner.integer("a node's id")
        if node_id in entry.nodes:
            scanner.fail(f"tree {entry_id}: node {node_id} is defined twice", offset)
        if len(entry.nodes) == MAX_NODES:
            scanner.fail(f"tree {entry_id}: {TOO_MANY_NODES}", offset)
        node = (_read_branch if word == "b" else _read_leaf)(scanner, node_id, entry.kind)
        entry.nodes[node_id] = node
        entry.node_offsets[node_id] = offset


def _read_branch(scanner: Scanner, node_id: int, kind: str) -> Branch:
    scanner.expect("var")
    feature = _versioned_keyword(scanner, FEATURES_OF[kind], "a feature")
    operator = scanner.keyword(OPERATORS, "an operator")
    scanner.expect("num")
    threshold = scanner.threshold()
    if_true = scanner.integer("the id of the child if true")
    if_false = scanner.integer("the id of the child if false")
    return Branch(node_id, feature, operator, threshold, if_true, if_false)


def _read_leaf(scanner: Scanner, node_id: int, kind: str) -> Leaf:
    scanner.keyword((kind,), "the heuristic type of the tree's entry")
    if kind == "gemm-type":
        return Leaf(node_id, scanner.keyword(GEMM_TYPES, "a GEMM type"))
    if kind not in LIST_FIELDS:
        return Leaf(node_id, read_choice(scanner))
    scanner.expect("[")
    offset = scanner.start
    items = []
    while not scanner.accept("]"):
        items.append(scanner.integer("an integer or ']'"))
    try:
        return leaf_of_kind(Leaf(node_id, tuple(items)), kind)
    except MlgoError as error:
        scanner.fail_unknown(error.cause, offset)


def _versioned_keyword(scanner: Scanner, versions: Mapping[str, int], what: str) -> str:
    word = scanner.keyword(versions, what)
    if (needed := versions[word]) > scanner.version:
        scanner.fail(
            f"{word!r} needs version {needed} of the format: set the header to 'gemm-version, [{needed},0,0]'"
        )
    return word


def _finish(scanner: Scanner, entry_id: int, entry: _Entry) -> Tree:
    if entry.block_offset is None:
        scanner.fail(f"entry {entry_id} has no tree", entry.offset)
    if fault := structure_fault(entry.nodes):
        node_id, cause = fault
        offset = entry.block_offset if node_id is None else entry.node_offsets[node_id]
        scanner.fail(f"tree {entry_id}: {cause}", offset)
    try:
        return Tree(
            entry.kind,
            entry.target,
            entry.dtype,
            tuple(entry.nodes.values()),
            cores=entry.cores,
            priority=entry.priority,
            behaviour=entry.behaviour,
            variables=entry.variables,
        )
    except MlgoError as error:
        scanner.fail(error.cause, entry.offset)
