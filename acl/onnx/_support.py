"""What a graph needs that acl lacks, and what can be said of its values without knowing shapes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

from acl.core import MAX_DIMENSIONS
from acl.onnx._errors import UnsupportedModelError
from acl.onnx._graph import ModelGraph, ModelNode
from acl.onnx._operators import OPERATORS, READ_ONLY_SHAPES
from acl.onnx._tensors import DEVICE_TYPES, HOST_TYPES

OLDEST_OPSET, NEWEST_OPSET = 7, 29
MOST_PLANNED_ELEMENTS = 64  # in an input that decides a shape


def value_types(graph: ModelGraph) -> dict[str, str]:
    """The element type of each value, except those that come from unsupported nodes."""
    types = {each.name: each.dtype for each in graph.inputs} | graph.unreadable
    types |= {name: array.dtype.name for name, array in graph.constants.items()}
    for node in graph.nodes:
        if (definition := OPERATORS.get(node.kind)) is not None:
            types |= definition.result_types(node, types)
    return types


def planned_inputs(graph: ModelGraph) -> set[str]:
    """The model's inputs whose contents, and not just their shapes, decide some shape."""
    needed = [
        name
        for node in graph.nodes
        if node.kind in OPERATORS
        for place, name in enumerate(node.inputs)
        if place in OPERATORS[node.kind].known
    ]
    return graph.needed_for(needed, READ_ONLY_SHAPES)[1] & {each.name for each in graph.inputs}


def node_problems(node: ModelNode, graph: ModelGraph, used: Mapping[str, int]) -> Iterator[str]:
    """Why the node cannot be lowered, whatever its types."""
    if (definition := OPERATORS.get(node.kind)) is None:
        yield f"the operator {node.kind}"
        return
    problems = []
    for name, value in node.attributes.items():
        if name not in definition.attributes or value is None:
            problems.append(f"the attribute {name}")
        elif (choices := definition.choices(name)) is not None and repr(value) not in map(repr, choices):
            problems.append(f"{name}={value!r} (supported: {', '.join(map(repr, choices))})")
    given = {each.name for each, name in zip(definition.inputs, node.inputs, strict=False) if name}
    for name, each in definition.parameters.items():
        required = each.default is each.empty and each.kind is not each.VAR_POSITIONAL and name != "site"
        if required and name not in given and name not in node.attributes:
            problems.append(f"no {name}")
    variadic = any(each.kind is each.VAR_POSITIONAL for each in definition.inputs)
    if len(node.inputs) > len(definition.inputs) and not variadic:
        problems.append(f"{len(node.inputs)} inputs (supported: {len(definition.inputs)})")
    if definition.outputs and any(name and used[name] for name in node.outputs[definition.outputs :]):
        problems.append(f"{len(node.outputs)} outputs (supported: {definition.outputs})")
    if not problems and definition.check is not None and (problem := definition.check(node, graph)):
        problems.append(problem)
    yield from (f"{node.kind} with {problem}" for problem in problems)


def require_opset(graph: ModelGraph, label: str) -> None:
    """Older operators broadcast by other rules, and some train unless they are told not to."""
    if graph.opset < OLDEST_OPSET:
        problem = f"opset {graph.opset} (supported: {OLDEST_OPSET} to {NEWEST_OPSET})"
        raise UnsupportedModelError(
            f"{label} has {problem}; convert it with onnx.version_converter", [problem]
        )


def require_support(graph: ModelGraph, label: str) -> None:
    """Raise one error that lists every problem, each with the nodes that have it."""
    types, used = value_types(graph), graph.use_counts()
    places: defaultdict[str, list[str]] = defaultdict(list)
    for node in graph.nodes:
        problems = list(node_problems(node, graph, used)) or _type_problems(node, types)
        for problem in problems:
            places[problem].append(node.name or next(iter(node.outputs), ""))
    found = [
        f"{problem}, in {names[0]!r}" + f" and {len(names) - 1} more" * (len(names) > 1)
        for problem, names in places.items()
    ]
    planned = planned_inputs(graph)
    for each in graph.inputs:
        shape = each.shape or []
        size = math.prod(extent for extent in shape if isinstance(extent, int))
        if each.dtype not in DEVICE_TYPES:
            found.append(f"the type {each.dtype}, of the input {each.name!r}")
        elif len(shape) > MAX_DIMENSIONS:
            found.append(f"{len(shape)} dimensions (supported: {MAX_DIMENSIONS}), of the input {each.name!r}")
        elif each.name in planned and (len(shape) > 1 or size > MOST_PLANNED_ELEMENTS):
            found.append(f"a shape that depends on the data in the input {each.name!r}")
    for each in graph.outputs:
        if (dtype := types.get(each.name, "bool")) not in DEVICE_TYPES:
            found.append(f"the type {dtype}, of the output {each.name!r}")
    if found:
        lines = "".join(f"\n  - {problem}" for problem in found)
        raise UnsupportedModelError(f"{label} needs what acl does not support:{lines}", found)


def _type_problems(node: ModelNode, types: Mapping[str, str]) -> list[str]:
    definition = OPERATORS[node.kind]
    refused = {
        types[name]
        for place, name in enumerate(node.inputs)
        if name in types and types[name] not in (HOST_TYPES if place in definition.known else DEVICE_TYPES)
    }
    refused |= {types[name] for name in node.inputs[:1] if name in types} - set(definition.types)
    refused |= {types[name] for name in node.outputs if name in types} - DEVICE_TYPES
    return [f"{node.kind} of {dtype}" for dtype in sorted(refused)]
