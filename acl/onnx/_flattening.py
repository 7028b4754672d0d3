"""From a ModelProto to one list of nodes.

Both branches of an If join it, followed by a choice for each output. The body of a Loop or a Scan joins it
between two nodes of its own. A call of a function is replaced by the function's body.
"""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from acl.onnx._errors import ModelError
from acl.onnx._functions import defined_function
from acl.onnx._graph import LOOP_END, LOOP_START, ModelGraph, ModelNode, ValueInfo
from acl.onnx._operators import OPERATORS
from acl.onnx._protos import OWN_DOMAINS, attribute_of, info_of, kind_of, listed_constant, metadata_of
from acl.onnx._support import NEWEST_OPSET, node_problems
from acl.onnx._tensors import HOST_TYPES, read_tensor, type_name

MOST_DEPTH = 24  # of subgraphs and calls, one inside another
MOST_NODES = 200_000


class _TooLargeError(ModelError):
    """Unlike other faults, it ends the reading."""


@dataclass
class _Scope:
    """What the values of a graph, or of a function's body, are called in the one list."""

    names: dict[str, str]
    suffix: str = ""  # for those that it defines
    depth: int = 0
    attributes: Mapping[str, Any] = field(default_factory=dict)  # of the call that it is in
    caller: str = ""  # the label of that call
    is_users: bool = True  # the model has its nodes, so their names mean something
    results: Mapping[str, str] = field(default_factory=dict)  # the names that the call gives its outputs
    own: set[str] = field(default_factory=set)

    def define(self, name: str) -> str:
        if name in self.own:
            raise ModelError(f"gives {name!r}, which already has a value")
        if name:
            self.own.add(name)
            self.names[name] = self.results.get(name) or f"{name}{self.suffix}"
        return self.names[name]


def flattened(model: Any, path: Path | None) -> ModelGraph:
    source = model.graph
    given = {each.name for each in source.initializer} | {x.values.name for x in source.sparse_initializer}
    inputs = [info_of(each) for each in source.input if each.name not in given]
    if not source.output:
        raise ModelError("it has no outputs")
    reader, names = _Reader(model, path, inputs), {each.name: each.name for each in inputs}
    reader.read(source, _Scope({"": "", **names}, own=set(names)))
    if reader.faults:
        raise ModelError("; ".join(dict.fromkeys(reader.faults)))
    return replace(
        reader.graph,
        outputs=[info_of(each) for each in source.output],
        overridable=[info_of(each) for each in source.input if each.name in given],
        metadata=metadata_of(model),
    )


class _Reader:
    def __init__(self, model: Any, path: Path | None, inputs: list[ValueInfo]) -> None:
        self.path, self.faults = path, list[str]()
        self.versions = {"" if x.domain in OWN_DOMAINS else x.domain: x.version for x in model.opset_import}
        is_foreign = all(each.domain not in OWN_DOMAINS for each in model.graph.node)
        self.graph = ModelGraph([], {}, inputs, [], self.versions.get("", NEWEST_OPSET if is_foreign else 1))
        self.functions = {(each.domain, each.name, each.overload): each for each in model.functions}
        self.types = {each.name: each.dtype for each in inputs}
        self.shapes = {each.name: each.shape for each in [*map(info_of, model.graph.value_info), *inputs]}
        self._scopes, self._seen = itertools.count(1), itertools.count(1)

    def read(self, source: Any, scope: _Scope) -> list[str]:
        """The outputs of a graph."""
        for tensor in (*source.sparse_initializer, *source.initializer):
            try:
                name = scope.define(getattr(tensor, "values", tensor).name)
            except ModelError as error:
                raise ModelError(f"an initializer {error}") from None
            self._keep(name, tensor)
        return self._read_nodes(source.node, [each.name for each in source.output], scope)

    def _read_nodes(self, nodes: Any, outputs: Sequence[str], scope: _Scope) -> list[str]:
        for each in nodes:
            if next(self._seen) > MOST_NODES:
                raise _TooLargeError(
                    f"with its functions expanded, it passes the limit of {MOST_NODES:,} nodes"
                )
            name = str(each.name) if scope.is_users else ""
            name = "/".join(filter(None, (scope.caller, name)))
            try:
                self._read_node(each, name, scope)
            except _TooLargeError:
                raise
            except ModelError as error:
                self.faults.append(
                    f"the {ModelNode(kind_of(each), (), tuple(each.output), name=name)} {error}"
                )
                scope.names |= {x: f"{x}{scope.suffix}" for x in each.output if x not in scope.names}
        self.faults += [f"nothing computes its output {x!r}" for x in outputs if not scope.names.get(x)]
        return [scope.names.get(name, "") for name in outputs]

    def _read_node(self, source: Any, name: str, scope: _Scope) -> None:
        if not any(source.output):
            raise ModelError("has no output")
        if (missing := next((each for each in source.input if each not in scope.names), None)) is not None:
            raise ModelError(f"reads {missing!r}, which nothing before it computes")
        inputs = [scope.names[each] for each in source.input]
        while inputs and not inputs[-1]:
            inputs.pop()
        outer = replace(scope, names=dict(scope.names)) if kind_of(source) in _CONTROL else scope
        node = ModelNode(kind_of(source), tuple(inputs), tuple(map(scope.define, source.output)), name=name)
        given = {
            x.name: scope.attributes.get(x.ref_attr_name) if x.ref_attr_name else x for x in source.attribute
        }
        attributes = {key: each for key, each in given.items() if each is not None}

        if (function := self.functions.get((source.domain, source.op_type, source.overload))) is not None:
            return self._call(node, function, attributes, scope, True)
        if node.kind in _CONTROL and (node.kind != "Scan" or self.graph.opset >= 9):
            return _CONTROL[node.kind](self, node, attributes, outer)
        if node.kind == "Constant" and len(attributes) == len(node.outputs) == 1:
            ((key, entry),) = attributes.items()
            if key == "value":
                try:
                    return self._keep(node.outputs[0], entry.t)
                except ModelError as error:
                    raise ModelError(f"has a bad value: {error}") from None
            if (array := listed_constant(key, entry)) is not None:
                self.graph.constants[node.outputs[0]], self.types[node.outputs[0]] = array, array.dtype.name
                return None
        node.attributes.update({key: attribute_of(entry, self.path) for key, entry in attributes.items()})
        definition = OPERATORS.get(node.kind)
        if definition is None or (
            definition.has_function and any(node_problems(node, self.graph, Counter(node.outputs)))
        ):
            version = self.versions.get("" if source.domain in OWN_DOMAINS else source.domain, 1)
            if function := defined_function(source, attributes, [*map(self._described, inputs)], version):
                return self._call(node, function, attributes, scope, False)
        return self._add(node)

    def _add(self, node: ModelNode) -> None:
        self.graph.nodes.append(node)
        if (definition := OPERATORS.get(node.kind)) is not None:
            self.types |= definition.result_types(node, self.types)

    def _keep(self, name: str, tensor: Any) -> None:
        dtype = self.types[name] = type_name(tensor.data_type) if hasattr(tensor, "data_type") else "sparse"
        if dtype in HOST_TYPES:
            self.graph.constants[name] = read_tensor(tensor, self.path)
        else:
            self.graph.unreadable[name] = dtype

    def _described(self, name: str) -> ValueInfo | None:
        array = self.graph.constants.get(name)
        shape = self.shapes.get(name) if array is None else [*array.shape]
        return ValueInfo(name, self.types.get(name, "undefined"), shape) if name else None

    def _inside(self, scope: _Scope, word: str, names: Mapping[str, str], **changes: Any) -> _Scope:
        if scope.depth >= MOST_DEPTH:
            raise _TooLargeError(
                f"its subgraphs and functions are nested more than {MOST_DEPTH} deep, which is the limit"
            )
        fresh: dict[str, Any] = {"suffix": f" ({word} {next(self._scopes)})", "results": {}, "own": set()}
        return replace(scope, names={**names, "": ""}, depth=scope.depth + 1, **fresh | changes)

    def _call(
        self, node: ModelNode, function: Any, attributes: Mapping[str, Any], scope: _Scope, is_users: bool
    ) -> None:
        if len(node.inputs) > len(function.input) or any(node.outputs[len(function.output) :]):
            raise ModelError("has more inputs or outputs than its function")
        inner = self._inside(
            scope,
            "call",
            dict(itertools.zip_longest(function.input, node.inputs, fillvalue="")),
            attributes={**{each.name: each for each in function.attribute_proto}, **attributes},
            caller=node.label,
            is_users=is_users,
            results=dict(zip(function.output, node.outputs, strict=False)),
        )
        wanted = [(formal, name) for formal, name in zip(function.output, node.outputs, strict=False) if name]
        found = self._read_nodes(function.node, [formal for formal, _ in wanted], inner)
        for result, (_, name) in zip(found, wanted, strict=True):
            if result != name:
                self._add(ModelNode("Identity", (result,), (name,), name=node.label))

    def _if(self, node: ModelNode, attributes: Mapping[str, Any], scope: _Scope) -> None:
        graphs = [attributes[name].g for name in ("then_branch", "else_branch") if name in attributes]
        if len(node.inputs) != 1 or [len(each.output) for each in graphs] != [len(node.outputs)] * 2:
            raise ModelError(f"needs a condition, and two branches that have its {len(node.outputs)} outputs")
        branches = [self.read(each, self._inside(scope, "branch", scope.names)) for each in graphs]
        for output, *choices in zip(node.outputs, *branches, strict=True):
            if output:
                self._add(replace(node, inputs=(*node.inputs, *choices), outputs=(output,), name=node.label))

    def _loop(self, node: ModelNode, attributes: Mapping[str, Any], scope: _Scope) -> None:
        inputs, body = (*node.inputs, "", "")[: max(2, len(node.inputs))], _body(attributes)
        if len(body.input) != len(inputs) or not all(inputs[2:]):
            raise ModelError(f"has {len(inputs)} inputs, so its body must have as many")
        if len(body.output) != 1 + len(node.outputs) or len(node.outputs) < len(inputs) - 2:
            raise ModelError(
                "needs a body that gives a condition, the values that it carries, and any others"
            )
        inner = self._inside(scope, "loop", scope.names)
        given = tuple(inner.define(each.name) for each in body.input)
        ranks = tuple(len(info_of(each).shape or ()) for each in body.input[:2])
        self._add(ModelNode(LOOP_START, inputs, given, {"ranks": ranks}, node.label))
        self._end(node, given, self.read(body, inner), node.outputs, body.output[len(inputs) - 1 :])

    def _scan(self, node: ModelNode, attributes: Mapping[str, Any], scope: _Scope) -> None:
        """As a loop that picks its own inputs."""
        body, numbers = _body(attributes), {key: attribute_of(each, None) for key, each in attributes.items()}
        count = numbers.get("num_scan_inputs")
        if not isinstance(count, int) or not 0 < count <= len(node.inputs) == len(body.input):
            raise ModelError(
                "needs a body with as many inputs as it has, and num_scan_inputs of them to scan"
            )
        states = len(node.inputs) - count
        if not states <= len(node.outputs) == len(body.output):
            raise ModelError("needs a body with as many outputs as it has, the states among them")
        inner = self._inside(scope, "loop", scope.names)

        def new(kind: str, *inputs: str, output: str = "", **given: Any) -> str:
            output = output or f"{len(self.graph.nodes)}{inner.suffix}."
            self._add(ModelNode(kind, inputs, (output,), given, node.label))
            return output

        def ways(side: str, names: Sequence[str]) -> list[tuple[str, int, int]]:
            lists = [numbers.get(f"scan_{side}_{key}") or (0,) * len(names) for key in ("axes", "directions")]
            if not all(isinstance(each, tuple) and len(each) == len(names) for each in lists):
                raise ModelError(f"needs an axis and a direction for each {side} that it scans")
            return list(zip(names, *lists, strict=True))

        scanned = [
            new("acl.AxisFirst", x, axis=axis, flips=flips)
            for x, axis, flips in ways("input", node.inputs[states:])
        ]
        names = [inner.define(each.name) for each in body.input]
        given = (f"counter{inner.suffix}.", f"condition{inner.suffix}.", *names[:states])
        first = new("acl.Steps", *scanned), "", *node.inputs[:states]
        self._add(ModelNode(LOOP_START, first, given, {"ranks": (0, 0)}, node.label))
        for whole, name in zip(scanned, names[states:], strict=True):
            new("Gather", whole, given[0], output=name)
        stacked = [f"{place}{inner.suffix}.." for place in range(states, len(node.outputs))]
        results = [given[1], *self.read(body, inner)]
        self._end(node, given, results, (*node.outputs[:states], *stacked), body.output[states:])
        for whole, (name, axis, flips) in zip(stacked, ways("output", node.outputs[states:]), strict=True):
            new("acl.AxisBack", whole, output=name, axis=axis, flips=flips)

    def _end(
        self,
        node: ModelNode,
        given: Sequence[str],
        results: Sequence[str],
        outputs: tuple[str, ...],
        stacked: Any,
    ) -> None:
        for before, after in zip(given[1:], results, strict=False):
            if len(types := {self.types.get(before), self.types.get(after)} - {None}) > 1:
                raise ModelError(
                    f"has a body in which {before!r} is both {' and '.join(sorted(map(str, types)))}"
                )
        shapes = (info_of(each).shape or () for each in stacked)
        empty = tuple((0, *(n if isinstance(n, int) else 0 for n in shape)) for shape in shapes)
        self._add(ModelNode(LOOP_END, (given[0], *results), outputs, {"empty_shapes": empty}, node.label))


def _body(attributes: Mapping[str, Any]) -> Any:
    if "body" not in attributes:
        raise ModelError("has no body")
    return attributes["body"].g


_CONTROL = {"If": _Reader._if, "Loop": _Reader._loop, "Scan": _Reader._scan}
