"""The table of operators. Each is a function from Values to Values, whose signature says what it takes.

Positional parameters are inputs, and those that can be named are attributes: one that is both is an
attribute which a later opset made an input. `Literal` lists the supported values of an attribute, and
`Known` marks an input whose contents are needed when planning, as does `Extents` if they may be Dims.
A parameter `site` is given a Site.

An operator of another domain goes by `domain.Name`, such as `com.microsoft.FastGelu`.
"""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args, get_origin

from acl.core import Array, Dim, InvalidArgumentError
from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._tensors import DEVICE_TYPES
from acl.onnx._value import FLOAT_TYPES, Value

Known: TypeAlias = Array
Extents: TypeAlias = Annotated[Array, "may hold Dims"]
Ints: TypeAlias = tuple[int, ...]
Flag: TypeAlias = Literal[0, 1]
TypeRule: TypeAlias = str | int | Callable[[ModelNode], str | int]  # a type, or the input whose type it is

ANY, FLOAT, BOOL = DEVICE_TYPES, FLOAT_TYPES, frozenset(["bool"])
NUMBER = ANY - BOOL
INTEGER = NUMBER - FLOAT

F = TypeVar("F", bound=Callable[..., Value | Sequence[Value]])
R = TypeVar("R", bound=Callable[..., str | Sequence[str]])


@dataclass(frozen=True)
class Site:
    """What a lowering may need to know besides its inputs and attributes."""

    opset: int
    outputs: int
    dtype: str  # of the first output, as the model has it
    half: bool  # f32 is being converted to f16
    like: Value  # for making others in the same sketch

    def product_type(self, *operands: Value) -> str:
        halved = self.half and self.dtype == "float32" and all(each.fits_half for each in operands)
        return "float16" if halved else self.dtype


@dataclass(frozen=True)
class Definition:
    lower: Callable[..., Any]
    types: Collection[str]  # of the first input
    # For all outputs, or for each; the last serves the rest.
    result: TypeRule | tuple[TypeRule, ...] | Callable[[ModelNode], tuple[TypeRule, ...]] = 0
    outputs: int | None = 1  # the most that may be used
    wide: bool = False  # its result may pass f16's range when its inputs do not
    check: Callable[[ModelNode, ModelGraph], str | None] | None = None  # names what is unsupported
    note: str = ""
    has_function: bool = False  # what it does not take is left to the body that ONNX defines it by
    is_rewrite: bool = False  # it is replaced by other nodes at load, and so is given names; see `Rewriter`

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.lower).parameters)

    @cached_property
    def inputs(self) -> list[inspect.Parameter]:
        return [each for each in self.parameters.values() if each.kind is not each.KEYWORD_ONLY]

    @cached_property
    def attributes(self) -> dict[str, inspect.Parameter]:
        named = (inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        return {name: each for name, each in self.parameters.items() if each.kind in named and name != "site"}

    @cached_property
    def known(self) -> dict[int, str]:
        """The inputs that are needed when planning, by position."""
        return {
            place: each.name
            for place, each in enumerate(self.inputs)
            if each.annotation in (Known, Known | None, Extents, Extents | None)
        }

    def result_types(self, node: ModelNode, types: Mapping[str, str]) -> dict[str, str]:
        """Of the node's outputs, as far as `types` has those of its inputs."""
        given = self.result(node) if callable(self.result) else self.result
        rules, found = given if isinstance(given, tuple) else (given,), {}
        for place, name in enumerate(node.outputs[: self.outputs]):
            rule = rules[min(place, len(rules) - 1)]
            rule = rule(node) if callable(rule) else rule
            dtype = rule if isinstance(rule, str) else types.get("".join(node.inputs[rule : rule + 1]))
            if name and dtype is not None:
                found[name] = dtype
        return found

    def takes_dims(self, place: int) -> bool:
        return self.inputs[place].annotation in (Extents, Extents | None)

    def choices(self, attribute: str) -> tuple[Any, ...] | None:
        annotation = self.attributes[attribute].annotation
        return get_args(annotation) if get_origin(annotation) is Literal else None


OPERATORS: dict[str, Definition] = {}


def operator(kind: str, types: Collection[str] = ANY, **traits: Any) -> Callable[[F], F]:
    def register(lower: F) -> F:
        OPERATORS[kind] = Definition(lower, types, **traits)
        return lower

    return register


class Rewriter:
    """The `site` of an operator that stands for other nodes. Its inputs and results are names."""

    def __init__(self, graph: ModelGraph, node: ModelNode) -> None:
        self.graph, self.node, self.nodes = graph, node, list[ModelNode]()

    def add(self, kind: str, *inputs: str | None, **attributes: Any) -> str:
        return self.several(1, kind, *inputs, **attributes)[0]

    def several(self, count: int, kind: str, *inputs: str | None, **attributes: Any) -> tuple[str, ...]:
        outputs = tuple(self.graph.new_name() for _ in range(count))
        names = tuple(each or "" for each in inputs)
        self.nodes.append(ModelNode(kind, names, outputs, attributes, self.node.label))
        return outputs


def rewrite(kind: str, types: Collection[str] = ANY, **traits: Any) -> Callable[[R], R]:
    def register(function: R) -> R:
        OPERATORS[kind] = Definition(function, types, is_rewrite=True, **traits)
        return function

    return register


def ints(array: Known) -> list[int]:
    return [each if isinstance(each, Dim) else int(each) for each in array.reshape(-1)]


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InvalidArgumentError(f"axis {axis} is out of range for {rank} dimensions")
    return axis % rank


def axis_set(axes: Iterable[int], rank: int) -> Ints:
    """For an operator to which naming an axis twice means the same as naming it once."""
    return tuple(sorted({axis_of(axis, rank) for axis in axes}))


def distinct_axes(axes: Sequence[int], rank: int) -> Ints:
    """For an operator that has other values for each axis."""
    if len(axis_set(axes, rank)) < len(axes):
        raise InvalidArgumentError(f"the axes {list(axes)} name one twice; expected each at most once")
    return tuple(axis % rank for axis in axes)
