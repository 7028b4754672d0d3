"""Lowers as many nodes as one stage of a run can take, and says what is left for the stages after it.

A stage ends where the host has to act: to read a value that decides a shape or a branch, or to run a loop.
It computes only what that needs. The other nodes are left for later, where they fuse with their users.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from acl.core import AclError, InvalidArgumentError, TensorDescriptor, is_fixed
from acl.onnx._allowance import allowance
from acl.onnx._graph import LOOP_END, LOOP_START, ModelNode
from acl.onnx._lowering import lower_node
from acl.onnx._model import Model
from acl.onnx._operators import OPERATORS
from acl.onnx._value import Value

MOST_DIMS = 64  # in a value that is read
# A value is read from before these, so that the constants which they put in it stay numbers.
_SHAPE_ARITHMETIC = {"Concat", "Unsqueeze", "Squeeze", "Reshape", "Identity", "Cast", "Where", "Equal", "Not"}
_SHAPE_ARITHMETIC |= {"Add", "Sub", "Mul", "Div", "Neg", "Less", "Greater"}

Guard: TypeAlias = frozenset[tuple[str, bool]]  # what some conditions must be for a node to be needed


class Images(NamedTuple):
    """A value that is stored as NHWC."""

    descriptor: TensorDescriptor


# How a stage is given a value: as a tensor, or known, perhaps in terms of Dims.
Form: TypeAlias = TensorDescriptor | Images | Value


class Loop(NamedTuple):
    start: ModelNode
    body: list[ModelNode]
    end: ModelNode


@dataclass
class Cut:
    """`live` has the values that the later `nodes`, or the loop before them, need. The host reads `read`."""

    live: dict[str, Value]
    read: list[str] = field(default_factory=list)
    nodes: list[ModelNode] | None = None  # None if the stage is the last, and `live` has the outputs
    loop: Loop | None = None
    first: dict[str, Value] = field(default_factory=dict)  # what the loop starts from, by its body's names


class Cutter:
    def __init__(
        self, model: Model, nodes: Sequence[ModelNode], values: dict[str, Value], outputs: Sequence[str]
    ) -> None:
        self._model, self._nodes, self._values, self._outputs = model, nodes, values, outputs
        self._producers: dict[str, ModelNode] = {}  # of the values that have been lowered
        self._read: dict[str, None] = {}
        self._conditions: dict[str, bool] = {}

    @allowance()
    def cut(self, begin: Callable[[ModelNode], object]) -> Cut:
        """`begin` is told of each node before it is lowered."""
        start = self._lower(begin)
        if self._read:
            rest, live = self._rest(self._outputs, self._computed_with(self._read))
            return Cut({name: self._values[name] for name in (*self._read, *live)}, [*self._read], rest)
        if start is None:
            return Cut({name: self._values[name] for name in self._outputs})
        end = next(x for x in self._nodes if x.kind == LOOP_END and x.inputs[0] == start.outputs[0])
        body, captured = self._rest(end.inputs, self._values, start.outputs)
        done = self._computed_with([*captured, *filter(None, start.inputs)])
        rest, live = self._rest(self._outputs, done, end.outputs)
        values = {name: self._values[name] for name in (*captured, *live)}
        first = zip(start.outputs, start.inputs, strict=True)
        return Cut(
            values, [], rest, Loop(start, body, end), {x: self._values[name] for x, name in first if name}
        )

    def _lower(self, begin: Callable[[ModelNode], object]) -> ModelNode | None:
        """Gives the start of a loop, if it stops at one. One error names all the nodes that fail."""
        model, values, guards, failures = self._model, self._values, self._guards(), list[AclError]()
        uses = Counter([*(name for node in self._nodes for name in node.inputs), *self._outputs])
        start = None
        for node in self._nodes:
            if not all(self._holds(*each) for each in guards.get(node, ())):
                continue
            if node.kind == LOOP_START:
                start = node
                break
            names = self._inputs(node)
            if node.kind == "If" and names[0] in values:
                self._holds(names[0], True)
                names = self._inputs(node)
            if all(name in values for name in names if name) and self._can_plan(node, names):
                begin(node)
                try:
                    inputs = [values[name] if name else None for name in names]
                    results = lower_node(node, inputs, model.types, model.graph.opset, node in model.halved)
                except AclError as error:
                    failures.append(
                        type(error)(str(error))
                    )  # without its traceback, which would hold the sketch
                    continue
                values |= results
                self._producers |= dict.fromkeys(results, node)
                if all(each.is_known for each in results.values()):  # no later stage does this node again
                    self._release(names[: 2 if node.kind == "If" else None], uses)
        if failures:
            raise type(failures[0])("; ".join(map(str, failures)))
        return start

    def _release(self, names: Iterable[str], uses: Counter[str]) -> None:
        """Drop the arrays that have no use left, as they count against the limit on memory."""
        for name in filter(None, names):
            uses[name] -= 1
            if not uses[name] and self._values[name].is_known:
                del self._values[name]

    def _guards(self) -> dict[ModelNode, list[tuple[str, bool]]]:
        if not any(node.kind == "If" for node in self._nodes):
            return {}
        guards, needs = {}, dict.fromkeys(self._outputs, Guard())
        for node in reversed(self._nodes):
            wanted = [needs[name] for name in node.outputs if name and name in needs]
            guard = guards[node] = frozenset.intersection(*wanted) if wanted else Guard()
            for place, name in enumerate(node.inputs):
                own = guard | {(node.inputs[0], place == 1)} if node.kind == "If" and place else guard
                needs[name] = needs.get(name, own) & own
        order = {name: place for place, node in enumerate(self._nodes) for name in node.outputs}
        # A node that comes before a condition is outside its branches. Outer conditions are asked first.
        return {
            node: sorted(
                (each for each in guards[node] if order.get(each[0], -1) < place),
                key=lambda x: order.get(x[0], -1),
            )
            for place, node in enumerate(self._nodes)
        }

    def _holds(self, condition: str, wanted: bool) -> bool:
        """False as well if that is not known yet."""
        if condition not in self._conditions and (value := self._values.get(condition)) is not None:
            if not value.is_known:
                self._want(condition)
            elif value.size == 1:
                self._conditions[condition] = bool(value.array.item())
            else:
                raise InvalidArgumentError(
                    f"the condition {condition!r} has the shape {value.shape}; expected one element"
                )
        return self._conditions.get(condition) == wanted

    def _inputs(self, node: ModelNode) -> Sequence[str]:
        """An If that is decided needs only one branch."""
        if node.kind == "If" and (holds := self._conditions.get(node.inputs[0])) is not None:
            return node.inputs[0], *[node.inputs[1 if holds else 2]] * 2
        return node.inputs

    def _can_plan(self, node: ModelNode, names: Sequence[str]) -> bool:
        needed = (names[place] for place in OPERATORS[node.kind].known if place < len(names))
        unknown = [name for name in needed if name and not self._values[name].is_known]
        for name in unknown:
            self._want(name)
        return not unknown

    def _want(self, name: str) -> None:
        sources, stack = {}, [name]
        while stack:
            if (each := stack.pop()) not in sources:
                sources[each] = operands = self._operands(each)
                stack += operands
        leaves = [each for each, operands in sources.items() if not operands]
        is_computed = any(each in self._producers for each in leaves)
        self._read |= dict.fromkeys([name] if is_computed and self._values[name].dtype == "bool" else leaves)

    def _operands(self, name: str) -> list[str]:
        """The few integers on the device that the value is simple arithmetic on, if it is."""
        if (node := self._producers.get(name)) is None or node.kind not in _SHAPE_ARITHMETIC:
            return []
        found = {x: value for x in node.inputs if (value := self._values.get(x)) and not value.is_known}
        is_few = all(not x.is_float and is_fixed(x.size) and x.size <= MOST_DIMS for x in found.values())
        return [*found] if is_few else []

    def _computed_with(self, names: Iterable[str]) -> set[str]:
        """The values that need no later node: those given, those known, and those behind `names`."""
        done = {name for name, value in self._values.items() if value.is_known or name not in self._producers}
        stack = list(names)
        while stack:
            if (name := stack.pop()) in self._values and name not in done:
                node = self._producers[name]
                done.update(node.outputs)
                stack += self._inputs(node)
        return done

    def _rest(
        self, names: Iterable[str], done: Collection[str], later: Collection[str] = ()
    ) -> tuple[list[ModelNode], list[str]]:
        """The nodes that `names` still need, and the values among `done` that those read."""
        needed, nodes = dict.fromkeys(names), []
        for node in reversed(self._nodes):
            if any(
                name and name in needed and name not in done and name not in later for name in node.outputs
            ):
                nodes.append(node)
                needed |= dict.fromkeys(self._inputs(node))
        constants = self._model.graph.constants
        return nodes[::-1], [name for name in needed if name and name in done and name not in constants]
