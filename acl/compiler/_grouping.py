"""Cuts a graph into kernels, in one walk from the outputs back to the inputs.

When a node's turn comes, all its uses are known: which kernels want it, and by which path. It is computed
inside the earliest of them if that one wants it by a single path, can take it, and gains by that;
otherwise it starts a kernel. It is stored only if another kernel, or the caller, needs it too.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from acl.compiler._concats import found_whole, parts_of, places_of
from acl.compiler._costs import Costs
from acl.compiler._writes import Writes
from acl.core import DeviceInfo, TensorDescriptor, present
from acl.graph import (
    FOLD,
    MEMORY,
    Attention,
    Broadcast,
    Concat,
    Elementwise,
    Gather,
    Graph,
    Group,
    Input,
    Memory,
    Node,
    Pad,
    Path,
    Product,
    Reduce,
    Resample,
    Routine,
    Scalar,
    Scatter,
    Slide,
    Through,
    Viewed,
    Write,
    ancestry,
    inverse,
    is_invertible,
    join,
    memory_of,
    prepend,
    unviewed,
)

MAX_NODES = 64  # in one kernel: compilers slow down faster than kernels grow
MAX_REDUCTIONS = 4
_PARAMETER_BYTES, _TEMPLATES_SHARE = 1024, 0.32  # what OpenCL promises; more only makes launches dearer
_MAX_VIEWS = 16


@dataclass(frozen=True)
class Grouping:
    groups: list[Group]  # in the order in which they run
    homes: dict[Node, Memory]  # where each input and each stored node lies
    buffers: dict[str, Node]  # the buffers between kernels, each with a node that fills it


def in_place_inputs(grouping: Grouping, outputs: Mapping[str, TensorDescriptor]) -> list[str]:
    """The inputs that an output may replace: one kernel reads each element just where it then writes."""
    if len(grouping.groups) != 1:
        return []
    (only,), homes = grouping.groups, grouping.homes
    if only.rows or any(homes[node].descriptor != outputs.get(homes[node].buffer) for node in only.stored):
        return []
    if any(only.members[node] for node in only.stored):
        return []
    direct, others = set[Node](), set[Node]()
    for node, path in only.members.items():
        for each in node.inputs:
            (
                direct if isinstance(node, Elementwise) and not path and unviewed(each)[0] is each else others
            ).add(unviewed(each)[0])
    plain = {each for each in direct - others if isinstance(each, Input)}
    # By buffer, since a concatenation may lie in an input's.
    mixed = {homes[each].buffer for each in (direct | others) - plain if each in homes}
    return [homes[each].buffer for each in plain if homes[each].buffer not in mixed]


def group(
    graph: Graph, outputs: Mapping[str, TensorDescriptor], device: DeviceInfo, cuts: Collection[Node] = ()
) -> Grouping:
    """Each of `cuts` ends a kernel of its own. A kernel's bytes of arguments are only estimated here."""
    cuts, costs = set(cuts), Costs(device, ancestry([*graph.outputs.values(), *graph.writes.values()]))
    room = min(device.max_parameter_size, _PARAMETER_BYTES) * (1 - _TEMPLATES_SHARE)
    while True:
        grouper = _Grouper(graph, cuts, room, costs)
        grouping = grouper.run(outputs)
        if not (late := grouper.writes.late_readers(grouping.groups)):
            return grouping
        cuts |= late


def middle_of(group: Group, homes: Mapping[Node, Memory]) -> Node | None:
    """Where to cut a kernel that is too large, if it can be cut. Views count, as they take arguments too."""
    inner = set(group.members)
    for node in group.members:
        for each in node.inputs:
            while isinstance(each, Viewed) and each not in homes:
                inner.add(each)
                each = each.inputs[0]
    choices = [each for each in inner - {group.root} if not isinstance(unviewed(each)[0], Scalar)]
    return sorted(choices, key=lambda each: each.serial)[len(choices) // 2] if choices else None


class _Grouper:
    def __init__(self, graph: Graph, cuts: Collection[Node], room: float, costs: Costs) -> None:
        self.graph, self.room, self.costs = graph, room, costs
        self.homes: dict[Node, Memory] = {
            node: Memory(name, node.descriptor) for name, node in graph.inputs.items()
        }
        self.buffers: dict[str, Node] = {}
        self.writes = Writes(graph, self.homes, self._new_buffer)
        self.cuts = {*cuts, *self.writes.stores}
        self.groups: list[Group] = []
        self.found: dict[Node, list[Node]] = {}  # concatenations inside larger ones, with their parts
        self.uses: defaultdict[Node, list[tuple[Group, Path]]] = defaultdict(list)

    def run(self, outputs: Mapping[str, TensorDescriptor]) -> Grouping:
        results = self.graph.outputs.items()
        roots = [self._deliver(node, Memory(name, outputs[name])) for name, node in results if node.size]
        for name, node in self.graph.writes.items():
            if self.homes[node].buffer != name:  # its old contents were needed to the end
                node = self._deliver(node, self.homes[self.graph.inputs[name]])
                self.cuts.add(node)
            roots.append(node)
        for position, node in reversed(list(enumerate(ancestry(roots)))):
            uses = [(user.current, path) for user, path in self.uses.pop(node, ())]
            if isinstance(node, Input | Write):
                self._merge_users(list(dict.fromkeys(uses)))
            if (
                isinstance(node, Input | Scalar | Write)
                or node in self.writes.elided
                or not (uses or node in self.homes)
            ):
                continue
            if isinstance(node, Viewed) and node not in self.homes:
                if node not in self.cuts and all(len(path) < _MAX_VIEWS for _, path in uses):
                    passed = [(user, prepend(node.view, path)) for user, path in dict.fromkeys(uses)]
                    self.uses[node.inputs[0]] += passed
                    continue
                self._house(node)
            if not (isinstance(node, Concat) and self._join_in_place(node, position, uses)):
                self._place(node, position, uses)
        groups = sorted((each for each in self.groups if each.merged_into is None), key=lambda g: g.position)
        return Grouping(groups, self.homes, self.buffers)

    def _deliver(self, node: Node, memory: Memory) -> Node:
        """Have an output written straight into the caller's tensor, or failing that, copied there."""
        base, chain = unviewed(node)
        if not base.is_constant and base not in self.homes and self._write_through(base, chain, memory):
            return base
        copy = Elementwise(node.shape, node.dtype, (node,), formula="copy")
        copy.is_constant, copy.label, copy.call = False, "copy", copy.serial
        self.homes[copy] = memory
        return copy

    def _write_through(self, base: Node, chain: Path, memory: Memory) -> bool:
        if isinstance(base, Scalar) or not is_invertible(chain):
            return False
        if (home := memory.viewed(inverse(chain))) is not None:
            self.homes[base] = home
        return home is not None

    def _house(self, node: Node) -> Memory:
        if node not in self.homes:
            self.homes[node] = self._new_buffer(node)
        return self.homes[node]

    def _new_buffer(self, node: Node) -> Memory:
        name = f"t{len(self.buffers)}"
        self.buffers[name] = node
        return Memory(name, TensorDescriptor(node.shape, node.dtype))

    def _demand_memory(self, node: Node) -> None:
        """See that strides can express a product's operand, by laying out its source to suit if need be."""
        base, chain = unviewed(node)
        self._find_whole(base)
        if memory_of(node, self.homes) is not None:
            return
        if not isinstance(base, Scalar) and base not in self.homes:
            if Memory("", TensorDescriptor(base.shape, base.dtype)).viewed(join(chain, ())) is not None:
                self._house(base)
                return
            buffer = self._new_buffer(node)
            if not self._write_through(base, chain, buffer):
                self.homes[node] = buffer
            return
        self._house(node)

    def _can_join(self, node: Node) -> bool:
        return not (node.is_constant or node in self.cuts or self.graph.writes)

    def _find_whole(self, node: Node) -> None:
        """Give a concatenation its home, if its parts lie side by side in a larger one already."""
        if isinstance(node, Concat) and node not in self.homes and self._can_join(node):
            parts = list(parts_of(node, self.homes.__contains__))
            if (whole := found_whole(node, parts, self.homes)) is not None:
                self.homes[node], self.found[node] = whole, parts

    def _join_in_place(self, node: Concat, position: int, uses: list[tuple[Group, Path]]) -> bool:
        """Have the parts stored side by side, if that takes no more kernels than joining them would."""
        self._find_whole(node)
        readers = [(user, (MEMORY,)) for user, _ in uses]
        for part in self.found.get(node, ()):
            self.uses[part] += readers
        if node in self.found or not self._can_join(node):
            return node in self.found
        parts = list(parts_of(node, self.homes.__contains__))

        def can_move(part: Node) -> bool:
            base = unviewed(part)[0]
            is_free = not (base.is_constant or base in self.homes or part in self.homes)
            return is_free and self.costs.needs_a_kernel(part)

        is_stored = node in self.homes or len(set(uses)) > 1
        if sum(not can_move(part) for part in parts) > is_stored or not any(map(can_move, parts)):
            return False
        places = places_of(node, parts, self._house(node))
        for number, (part, place) in enumerate(zip(parts, places, strict=True)):
            if can_move(part) and self._write_through(*unviewed(part), place):
                self.uses[unviewed(part)[0]] += readers
                continue
            copy = Elementwise(part.shape, part.dtype, (part,), formula="copy")
            copy.is_constant, copy.label, copy.call, copy.origin = False, node.label, node.call, node.origin
            copy.narrowed, self.homes[copy] = node.narrowed, place
            # One copy may store what another reads, so no two share a position.
            self._place(copy, turn := position - number / len(parts), [])
            self.groups[-1].needed_at = turn
        return True

    def _place(self, node: Node, position: float, uses: list[tuple[Group, Path]]) -> None:
        uses = self._merge_users(list(dict.fromkeys(uses)))
        host, path = min(uses, key=lambda use: use[0].position, default=(None, ()))
        others = [user for user, _ in uses if user is not host]
        stored = bool(others) or node in self.homes
        if host is None or len(uses) - len(others) > 1:
            cut = "" if host is None else "one kernel reads it in two ways"
        else:
            cut = self._refusal(host, node, path, stored) or self.costs.objection(host, node, path) or ""
        if host is None or cut:
            host, path, stored, others = Group(node, position, cut=cut), (), True, [user for user, _ in uses]
            self.groups.append(host)
        if stored:
            self._house(node)
            host.stored.append(node)
            host.needed_at = min([host.needed_at, *(user.position for user in others)])
        host.members[node] = path
        if not stored:
            host.edges.pop((node, path), None)
        for source, route in self._routes(host, node, path):
            self.uses[source].append((host, route))
            host.edges[_edge(source, route)] = _parameter_bytes(source)

    def _routes(self, host: Group, node: Node, path: Path) -> list[tuple[Node, Path]]:
        """Make the node part of its host, and say by which path each of its inputs is then wanted."""
        if isinstance(node, Product | Attention | Routine):
            host.product = node if isinstance(node, Product) else None
            for source in node.inputs:
                self._demand_memory(source)
            return [(source, (MEMORY,)) for source in node.inputs]
        if isinstance(node, Reduce):
            if host.rows is None:
                host.rows, host.row_path = (node.inputs[0].shape, node.axes), _row_path(node, path) or ()
            host.reductions.append(node)
            return [(node.inputs[0], host.row_path)]
        if isinstance(node, Viewed):
            return [(node.inputs[0], prepend(node.view, path))]
        if isinstance(node, Elementwise):
            return [(source, path) for source in node.inputs]
        if isinstance(node, Scatter):
            return [
                (node.inputs[0], path),
                *((each, (Through("index", node.serial), *path)) for each in node.inputs[1:]),
            ]
        host.has_window |= isinstance(node, Slide | Resample)
        host.edges[node, (MEMORY,)] = 16 + 12 * len(node.shape)
        kind: Literal["index", "window"] = "window" if isinstance(node, Slide | Resample) else "index"
        picks = isinstance(node, Gather)
        steps = [
            Through(
                kind, (node.serial, place), present(node.size) / max(1, present(source.size)) if picks else 1
            )
            for place, source in enumerate(node.inputs)
        ]
        return [(source, (step, *path)) for source, step in zip(node.inputs, steps, strict=True)]

    def _refusal(self, host: Group, node: Node, path: Path, stored: bool) -> str | None:
        """Why the host cannot take the node, if it cannot."""
        kinds = {step.kind for step in path if isinstance(step, Through)}
        added = sum(map(_parameter_bytes, node.inputs)) + 16 + 12 * len(node.shape)
        if "memory" in kinds or isinstance(node, Viewed):
            return "its user reads it from memory"
        if node.is_constant != host.root.is_constant and (stored or not _is_widening(node)):
            return "it is constant"
        if "window" in kinds and not (isinstance(node, Pad | Concat) or _is_centring(node)):
            return "a window would work it out for each tap"
        if node in self.cuts:
            return "it is written, or read before a write, or its user has too many arguments"
        if len(host.members) >= MAX_NODES or sum(host.edges.values()) + added > self.room:
            return "its user's kernel is full"
        if stored and not host.can_store(path):
            return "it has to be stored, and its user does not meet each element once"
        return None if self._can_drive(host, node, path) else "its loops do not fit those of its user"

    def _can_drive(self, host: Group, node: Node, path: Path) -> bool:
        """Whether the host can have the loops that the node needs."""
        if isinstance(node, Attention | Routine) or (
            isinstance(host.root, Scatter) and isinstance(node, Product | Reduce)
        ):
            return False
        if isinstance(node, Product):
            if host.product or host.rows or host.has_window or not is_invertible(path):
                return False
            return self.homes[host.root].viewed(inverse(path)) is not None
        if isinstance(node, Slide | Resample):
            return host.product is None and not any(isinstance(step, Broadcast) for step in path)
        if isinstance(node, Reduce):
            rows, row_path = (node.inputs[0].shape, node.axes), _row_path(node, path)
            if host.product or row_path is None or len(host.reductions) >= MAX_REDUCTIONS:
                return False
            return host.rows is None or (host.rows, host.row_path) == (rows, row_path)
        if isinstance(node, Elementwise) and node.ends_rows is not None:
            # Taking only the end of a softmax would leave the rest to be stored.
            fits = host.rows in (None, (node.shape, node.ends_rows)) and len(host.members) < MAX_NODES - 16
            return (
                fits and host.product is None and not isinstance(host.root, Scatter) and host.can_store(path)
            )
        return True

    def _merge_users(self, uses: list[tuple[Group, Path]]) -> list[tuple[Group, Path]]:
        """Join kernels that read one node in the same way, such as those of sibling outputs."""
        if len({user for user, _ in uses}) < len(uses):
            return uses
        kept: list[tuple[Group, Path]] = []
        for user, path in sorted(uses, key=lambda use: use[0].position):
            if kept and kept[-1][1] == path and user.can_store(path) and self._can_merge(kept[-1][0], user):
                early = kept.pop()[0]
                early.merged_into = user
                user.members |= early.members
                user.stored += early.stored
                user.reductions += early.reductions
                user.edges |= early.edges
                user.needed_at = min(user.needed_at, early.needed_at)
                user.has_window |= early.has_window
            kept.append((user, path))
        return kept

    def _can_merge(self, early: Group, late: Group) -> bool:
        return (
            not (early.product or late.product)
            and early.root not in self.cuts
            and late.root not in self.cuts
            and (early.rows, early.row_path) == (late.rows, late.row_path)
            and len(early.reductions) + len(late.reductions) <= MAX_REDUCTIONS
            and early.needed_at > late.position
            and early.root.is_constant == late.root.is_constant
            and len(early.members) + len(late.members) < MAX_NODES
            and sum((early.edges | late.edges).values()) + 64 * len(early.stored) < self.room
        )


def _is_widening(node: Node) -> bool:
    """A free change of type. Doing it once for a constant would only make more to read."""
    return isinstance(node, Elementwise) and node.formula == "copy" and isinstance(node.inputs[0], Input)


def _is_centring(node: Node) -> bool:
    """Codes as floats, which cost less to work out for each tap than to read."""
    return isinstance(node, Elementwise) and node.formula == "centred"


def _row_path(node: Reduce, path: Path) -> Path | None:
    """The path of a reduction's input, if its result is wanted once for each row or all along its row."""
    if is_invertible(path):
        return (FOLD, *path)
    spread = path[0] == Broadcast(node.shape, node.inputs[0].shape)
    return path[1:] if spread and is_invertible(path[2 if path[1:2] == (FOLD,) else 1 :]) else None


def _edge(node: Node, path: Path) -> tuple[Node, Path]:
    for _ in range(_MAX_VIEWS):
        if isinstance(node, Viewed):
            path, node = prepend(node.view, path), node.inputs[0]
    return node, path


def _parameter_bytes(node: Node) -> int:
    return 8 if isinstance(_edge(node, ())[0], Scalar) else 16 + 8 * len(node.shape)
