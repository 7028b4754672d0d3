"""Group: the nodes that share a kernel."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from acl.graph._nodes import Node, Product, Reduce, Viewed
from acl.graph._views import Memory, Path, Shape, Through, is_invertible, join, prepend

FOLD, MEMORY = Through("fold"), Through("memory")


@dataclass(eq=False)
class Group:
    """The nodes of one kernel, each with its path to the index space, which is the root's."""

    root: Node
    position: float  # kernels run in this order
    needed_at: float = float("inf")  # the position of the first other kernel that reads its results
    members: dict[Node, Path] = field(default_factory=dict)
    stored: list[Node] = field(default_factory=list)
    product: Product | None = None
    reductions: list[Reduce] = field(default_factory=list)
    rows: tuple[Shape, tuple[int, ...]] | None = None  # the shape that its reductions walk, and their axes
    row_path: Path = ()  # the path of values of that shape
    has_window: bool = False
    cut: str = ""  # why the root is not computed in the kernel that uses it
    edges: dict[tuple[Node, Path], int] = field(default_factory=dict)  # what it reads; parameter bytes
    merged_into: "Group | None" = None

    @property
    def current(self) -> "Group":
        group = self
        while group.merged_into is not None:
            group = group.merged_into
        return group

    def can_store(self, path: Path) -> bool:
        """Whether the kernel meets each element on this path just once."""
        return is_invertible(tuple(step for step in path if step != FOLD))


def memory_of(node: Node, homes: Mapping[Node, Memory]) -> Memory | None:
    """Where a node lies, if it or a node behind its views has a home, and strides can express that."""
    views: Path = ()
    while True:
        memory = homes[node].viewed(join(views, ())) if node in homes else None
        if memory is not None or not isinstance(node, Viewed):
            return memory
        views, node = prepend(node.view, views), node.inputs[0]
