"""A model as plain data, for the passes to rewrite."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from acl.core import Array

# A loop's body lies in the one list of nodes, between these two. The first takes the count, the condition
# and the first values, and gives the body's inputs. The second takes the counter and its outputs.
LOOP_START, LOOP_END = "acl.LoopStart", "acl.LoopEnd"
DRAWS = "acl.draws"  # a value that no node gives: a number that is new at each launch, for random numbers

_ONNX_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class ValueInfo:
    """An input or output. Each extent is a number, the name of a symbolic one, or None."""

    name: str
    dtype: str
    shape: list[int | str | None] | None  # None if even the rank is not declared

    @property
    def type(self) -> str:
        """As onnxruntime spells it, such as `tensor(float)`."""
        return f"tensor({_ONNX_NAMES.get(self.dtype, self.dtype)})"

    def __str__(self) -> str:
        if self.shape is None:
            return f"{self.dtype} of any shape"
        return f"{self.dtype} ({', '.join('?' if each is None else str(each) for each in self.shape)})"


@dataclass(frozen=True)
class ModelMetadata:
    """What a model says of itself, under onnxruntime's names."""

    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ModelNode:
    """An empty name stands for an optional input or output that is left out."""

    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    name: str = ""

    @property
    def label(self) -> str:
        """What users call it: its name, or else that of its first output."""
        return self.name or next(filter(None, self.outputs), "")

    def __str__(self) -> str:
        return f"{self.kind} node {self.label!r}"


def release_inputs(node: ModelNode, uses: Counter[str], values: dict[str, Any]) -> None:
    """Count the node's uses as done, and drop the values that have none left."""
    for name in node.inputs:
        uses[name] -= 1
        if not uses[name]:
            values.pop(name, None)


@dataclass
class ModelGraph:
    """Each node comes after those that it reads."""

    nodes: list[ModelNode]
    constants: dict[str, Array]
    inputs: list[ValueInfo]
    outputs: list[ValueInfo]
    opset: int
    unreadable: dict[str, str] = field(default_factory=dict)  # the types of constants that NumPy lacks
    overridable: list[ValueInfo] = field(default_factory=list)  # inputs whose defaults are in `constants`
    metadata: ModelMetadata = field(default_factory=ModelMetadata)

    def __post_init__(self) -> None:
        self._taken = {*self.constants, *self.producers(), *(each.name for each in self.inputs)}
        self._numbers = itertools.count()

    def with_inputs(self, names: Collection[str]) -> "ModelGraph":
        """A copy to rewrite, in which these of the overridable constants are inputs."""
        return ModelGraph(
            list(self.nodes),
            {name: array for name, array in self.constants.items() if name not in names},
            [*self.inputs, *(each for each in self.overridable if each.name in names)],
            self.outputs,
            self.opset,
            {name: dtype for name, dtype in self.unreadable.items() if name not in names},
            [each for each in self.overridable if each.name not in names],
            self.metadata,
        )

    @property
    def stored_bytes(self) -> int:
        """Of the constants, for a graph as it was read."""
        return sum(array.nbytes for array in self.constants.values())

    def producers(self) -> dict[str, ModelNode]:
        return {name: node for node in self.nodes for name in node.outputs if name}

    def use_counts(self) -> Counter[str]:
        return Counter([*(name for node in self.nodes for name in node.inputs), *self.output_names])

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.outputs)

    def new_name(self) -> str:
        return next(name for number in self._numbers if (name := f"acl.{number}") not in self._taken)

    def add_constant(self, array: Array) -> str:
        self.constants[name := self.new_name()] = array
        return name

    def needed_for(
        self, names: Iterable[str], stop_at: Collection[str] = ()
    ) -> tuple[list[ModelNode], set[str]]:
        """The nodes and values behind `names`, without looking past nodes of the kinds in `stop_at`."""
        values, nodes = set(names) - {""}, []
        for node in reversed(self.nodes):
            if values.intersection(node.outputs) and node.kind not in stop_at:
                nodes.append(node)
                values.update(filter(None, node.inputs))
        return nodes[::-1], values

    def prune(self) -> None:
        """Drop what no output needs."""
        self.nodes, values = self.needed_for(self.output_names)
        self.constants = {name: array for name, array in self.constants.items() if name in values}
        self.unreadable = {name: dtype for name, dtype in self.unreadable.items() if name in values}
