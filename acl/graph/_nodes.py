"""The graph: immutable nodes, each pointing at its inputs. Operators are compositions of these."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from acl.core import FLOATS, Assumptions, DataType, QuantizedDescriptor, TensorDescriptor, is_fixed
from acl.graph._rule import Rule
from acl.graph._views import Broadcast, Chain, Shape, Slice, View
from acl.graph._window import Window

_serials = itertools.count()


@dataclass(eq=False, repr=False)
class Node:
    shape: Shape
    dtype: DataType
    inputs: tuple["Node", ...] = ()
    label: str = field(default="", init=False)  # the operator that made it
    call: int = field(default=0, init=False)  # tells that use of the operator from others
    made: object = field(default=None, init=False)  # that use in full, where it has to be made again
    origin: str = field(default="", init=False)  # the node of a model that it is part of, for errors
    narrowed: bool = field(default=False, init=False)  # float16 by acl's choice, so must not overflow

    def __post_init__(self) -> None:
        self.serial = next(_serials)  # greater than that of any input
        self.is_constant: bool = is_fixed(*self.shape) and all(
            each.is_constant and is_fixed(*each.shape) for each in self.inputs
        )

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_half(self) -> bool:
        """Whether it is a 16-bit float, which has more precision in a register than in memory."""
        return self.dtype in FLOATS and self.dtype.itemsize == 2


@dataclass(eq=False, repr=False, kw_only=True)
class Input(Node):
    descriptor: TensorDescriptor
    constant: bool
    id: int = 0  # in a sketch

    def __post_init__(self) -> None:
        super().__post_init__()
        # Work on constants is stored, which would expand quantised weights.
        self.is_constant = self.constant and not isinstance(self.descriptor, QuantizedDescriptor)


@dataclass(eq=False, repr=False, kw_only=True)
class Scalar(Node):
    """A number. It is a kernel argument, so another value needs no new program."""

    value: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self.is_constant &= is_fixed(self.value)


@dataclass(eq=False, repr=False, kw_only=True)
class Positions(Scalar):
    """0, 1, 2 and on, along its one axis. Like a number, it is worked out wherever it is wanted."""

    value: float = 0


@dataclass(eq=False, repr=False, kw_only=True)
class Viewed(Node):
    view: View

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.view, Broadcast):  # a weight that serves any number of rows is still constant
            self.is_constant = self.inputs[0].is_constant
        elif isinstance(self.view, Slice):
            self.is_constant &= is_fixed(*self.view.starts)


@dataclass(eq=False, repr=False, kw_only=True)
class Elementwise(Node):
    """A formula over inputs of its own shape.

    `ends_rows` marks the last step of softmax and the like, with the axes that they reduce.
    """

    formula: str
    ends_rows: tuple[int, ...] | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class Require(Elementwise):
    """A copy of the first input. Where the second is true, that is a fault."""

    formula: str = "require"
    message: str


@dataclass(eq=False, repr=False, kw_only=True)
class Reduce(Node):
    """The reduced axes stay, with length 1."""

    kind: Literal["sum", "prod", "max", "min", "peak"]  # peak: a cheaper max of floats, which skips NaN
    axes: tuple[int, ...]


@dataclass(eq=False, repr=False, kw_only=True)
class Pad(Node):
    """The inputs are the tensor and, for the mode `constant`, a Scalar."""

    before: tuple[int, ...]
    mode: str

    def __post_init__(self) -> None:
        super().__post_init__()
        self.is_constant &= is_fixed(*self.before)


@dataclass(eq=False, repr=False, kw_only=True)
class Concat(Node):
    axis: int


@dataclass(eq=False, repr=False, kw_only=True)
class Gather(Node):
    """The inputs are the tensor, the indices, whose axes take the place of `axis`, and perhaps a Scalar.

    An index that is out of range gives that number, or without one is a fault.
    """

    axis: int


@dataclass(eq=False, repr=False, kw_only=True)
class Slide(Node):
    """A window over each channel of NHWC images. `weighted` has a second input, of shape (y, x, channel)."""

    kind: Literal["max", "mean", "weighted"]
    window: Window
    counted: tuple[tuple[int, int], ...] = ()  # for a mean: the range of y, and of x, that the divisor counts


@dataclass(eq=False, repr=False, kw_only=True)
class Resample(Node):
    """Resizes NHWC images. For y and for x, place p reads from (p * scale + shift) / divisor."""

    linear: bool
    maps: tuple[tuple[int, int, int], ...]


@dataclass(eq=False, repr=False, kw_only=True)
class Product(Node):
    """A matrix product. With a window, the left input is (groups, image, y, x, channel)."""

    window: Window | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class Attention(Node):
    """The inputs are q, k, v and any masks, in order, all with the batch axes of the result.

    k and v may have fewer heads (axis -3), each serving a run of those of q.
    With `has_length`, the next input, of shape (*batch, 1), holds the number of keys that count.
    With `is_checked`, a last one of shape (1,) says whether the keys that `causal` hides may be skipped.
    """

    scale: float
    causal: bool
    queries_are_last: bool  # `causal` lines the last query up with the last key, not the first with the first
    has_length: bool
    rule: Rule
    fill: float  # the score of a key that a bool mask hides
    is_checked: bool


@dataclass(eq=False, repr=False, kw_only=True)
class Routine(Node):
    """Work with loops of its own, such as a sort. It reads its inputs from memory, and nothing is fused in.

    `name` is one of those in acl/kernels/routines, which says what the inputs and `settings` are.
    """

    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(eq=False, repr=False, kw_only=True)
class Scatter(Node):
    """The inputs are values of its shape, indices, and for each index whether no later one equals it.

    It is stored in a place whose axis `axis`, of length `extent`, the indices pick from.
    """

    axis: int
    extent: int

    @property
    def index_axes(self) -> range:
        return range(self.axis, self.axis + len(self.inputs[1].shape))


@dataclass(eq=False, repr=False, kw_only=True)
class Write(Node):
    """A tensor after a write. The inputs are a copy of it from before, and what goes in its part `region`.

    Each is a node of this write's own. The copy costs nothing unless the old contents are still needed.
    """

    region: Chain

    def __post_init__(self) -> None:
        super().__post_init__()
        for each in (self, *self.inputs):
            each.is_constant = False

    @property
    def old(self) -> Node:
        return self.inputs[0].inputs[0]


@dataclass(frozen=True)
class Graph:
    """`writes` has the last value of each written input. It holds for the sizes that `known` allows."""

    inputs: Mapping[str, Input]
    outputs: Mapping[str, Node]
    writes: Mapping[str, Node] = field(default_factory=dict)
    known: Assumptions | None = None


def input_node(descriptor: TensorDescriptor, constant: bool = False, id: int = 0) -> Input:
    node = Input(descriptor.shape, descriptor.dtype, descriptor=descriptor, constant=constant, id=id)
    node.label = "input"
    return node


def unviewed(node: Node) -> tuple[Node, Chain]:
    """The first node behind any views, and those views."""
    views = []
    while isinstance(node, Viewed):
        views.append(node.view)
        node = node.inputs[0]
    return node, tuple(reversed(views))


def ancestry(roots: Iterable[Node]) -> list[Node]:
    """The roots and all that they depend on, inputs first."""
    seen, stack = set(), list(roots)
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            stack.extend(node.inputs)
    return sorted(seen, key=lambda node: node.serial)


def labelled(result: Node, label: str) -> Node:
    """The node, after naming it and those behind it that have no name yet for the operator that made them."""
    fresh = [result]
    while fresh:
        if not (node := fresh.pop()).label:
            node.label, node.call = label, result.serial
            fresh += node.inputs
    return result
