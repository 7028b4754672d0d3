"""Where writes go, and the order that they force on kernels."""

import math
from collections.abc import Callable, Sequence

from acl.core import InvalidArgumentError
from acl.graph import Elementwise, Graph, Group, Memory, Node, Viewed, Write, ancestry, memory_of, unviewed


class Writes:
    """Gives homes to a graph's writes. One is made in place unless a later node needs the old contents.

    `stores` are the nodes that fill a written tensor. `elided` are copies of old contents that are not made.
    """

    def __init__(self, graph: Graph, homes: dict[Node, Memory], new_buffer: Callable[[Node], Memory]) -> None:
        self.stores: set[Node] = set()
        self.elided: set[Node] = set()
        self._homes = homes
        self._in_place: list[Write] = []
        nodes = ancestry([*graph.outputs.values(), *graph.writes.values()])
        writes = [node for node in nodes if isinstance(node, Write)]
        last_read: dict[Node, float] = {}
        for node in nodes if writes else ():
            if not isinstance(node, Viewed):
                last_read |= {unviewed(each)[0]: node.serial for each in node.inputs}
        last_read |= {
            unviewed(node)[0]: math.inf for node in (*graph.outputs.values(), *graph.writes.values())
        }
        visible = set()  # the values that the caller's tensors take in turn
        for node in graph.writes.values():
            while isinstance(node, Write):
                visible |= {node, node.old}
                node = node.old

        for write in writes:
            (copy, store), old = write.inputs, write.old
            is_ours = write in visible or (isinstance(old, Write) and old not in visible)
            if (
                is_ours
                and last_read[old] <= max(copy.serial, store.serial)
                and homes[old].viewed(write.region)
            ):
                homes[write] = homes[old]
                self.elided.add(copy)
                self._in_place.append(write)
                last_read[old] = math.inf  # it is gone for any other write
            else:
                homes[write] = homes[copy] = new_buffer(write)
                self.stores.add(copy)
            if (part := homes[write].viewed(write.region)) is None:
                raise InvalidArgumentError(
                    "cannot write through a reshape that needs a copy; index the tensor itself"
                )
            homes[store] = part
            self.stores.add(store)

    def late_readers(self, groups: Sequence[Group]) -> set[Node]:
        """The nodes that were fused into a kernel which runs when the contents that they read are gone."""
        if not self._in_place:
            return set()
        positions = {group.root: group.position for group in groups}
        ends = {write.old: write.inputs[1] for write in self._in_place}
        return {
            node
            for group in groups
            for node in group.members
            for each in node.inputs
            if (store := ends.get(self._source(each))) is not None
            and group.position >= positions[store]
            and not (group.root is store and self._reads_own_place(group, node, each))
        }

    def _source(self, node: Node) -> Node:
        while isinstance(node, Viewed) and node not in self._homes:
            node = node.inputs[0]
        return node

    def _reads_own_place(self, group: Group, node: Node, source: Node) -> bool:
        plain = (
            isinstance(node, Elementwise) and isinstance(group.root, Elementwise) and not group.members[node]
        )
        return plain and not group.rows and memory_of(source, self._homes) == self._homes[group.root]
