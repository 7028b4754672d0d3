"""What a graph needs that acl lacks, and what can be said of its values without knowing shapes."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from types import NoneType
from typing import get_args

from acl.core import MAX_DIMENSIONS
from acl.onnx._errors import UnsupportedModelError
from acl.onnx._graph import DRAWS, LOOP_START, ModelGraph, ModelNode, ValueInfo
from acl.onnx._operators import OPERATORS, READ_ONLY_SHAPES
from acl.onnx._tensors import DEVICE_TYPES, HOST_TYPES

OLDEST_OPSET, NEWEST_OPSET = 7, 29
MOST_IN_A_SETTING = 64
_ON_HOST = {
    *(
        "Shape",
        "Size",
        "Cast",
        "CastLike",
        "Identity",
        "Reshape",
        "Squeeze",
        "Unsqueeze",
        "Concat",
        "Gather",
        "Slice",
    ),
    *(
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Mod",
        "Neg",
        "Abs",
        "Sqrt",
        "Floor",
        "Ceil",
        "Round",
        "Min",
        "Max",
        "Clip",
        "Pow",
    ),
    *("Reciprocal", "Exp", "Log", "Equal", "Less", "Greater", "Where", "Range", "ReduceProd"),
}
_ALIKE = {"Add", "Sub", "Mul", "Div", "Min", "Max", "Sum", "Concat", "MatMul", "Equal", "Less", "Greater"}


def value_types(graph: ModelGraph) -> dict[str, str]:
    """The element type of each value, except those that come from unsupported nodes."""
    types = {each.name: each.dtype for each in graph.inputs} | graph.unreadable | {DRAWS: "uint64"}
    types |= {name: array.dtype.name for name, array in graph.constants.items()}
    for node in graph.nodes:
        if (definition := OPERATORS.get(node.kind)) is not None:
            types |= definition.result_types(node, types)
    return types


def is_setting(value: ValueInfo) -> bool:
    """Whether it is a float64 input that is short enough to stay on the host, as a constant would."""
    extents = [None] if value.shape is None else value.shape
    is_short = all(isinstance(extent, int) and extent <= MOST_IN_A_SETTING for extent in extents)
    return value.dtype == "float64" and len(extents) <= 1 and is_short


def _host_values(graph: ModelGraph) -> set[str]:
    """Those that follow from constants, settings and shapes alone."""
    found = {"", *graph.constants, *(each.name for each in graph.inputs if is_setting(each))}
    for node in graph.nodes:
        if node.kind in READ_ONLY_SHAPES or (node.kind != LOOP_START and found.issuperset(node.inputs)):
            found.update(node.outputs if node.kind in _ON_HOST else ())
    return found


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
        if (
            required
            and NoneType not in get_args(each.annotation)
            and name not in given
            and name not in node.attributes
        ):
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
    places: defaultdict[str, dict[str, None]] = defaultdict(dict)
    on_host = _host_values(graph)
    for node in graph.nodes:
        for problem in list(node_problems(node, graph, used)) or _type_problems(node, types, on_host):
            places[problem][repr(node.label)] = None
    found = [f"{problem}, in {', '.join(names)}" for problem, names in places.items()]
    for each in graph.inputs:
        if each.dtype not in DEVICE_TYPES and not is_setting(each):
            found.append(f"the type {each.dtype}, of the input {each.name!r}")
        elif (rank := len(each.shape or ())) > MAX_DIMENSIONS:
            found.append(f"{rank} dimensions (supported: {MAX_DIMENSIONS}), of the input {each.name!r}")
    for each in graph.outputs:
        if (dtype := types.get(each.name, "bool")) not in DEVICE_TYPES:
            found.append(f"the type {dtype}, of the output {each.name!r}")
    if found:
        lines = "".join(f"\n  - {problem}" for problem in found)
        raise UnsupportedModelError(f"{label} needs what acl does not support:{lines}", found)


def _type_problems(node: ModelNode, types: Mapping[str, str], on_host: Collection[str]) -> list[str]:
    definition = OPERATORS[node.kind]
    is_folded = all(name in on_host for name in node.outputs)
    refused = set()
    for place, name in enumerate(node.inputs):
        stays = name in on_host and (is_folded or place in definition.known or node.kind == "CastLike")
        if name in types and not (stays and types[name] == "float64"):
            refused |= {types[name]} - set(DEVICE_TYPES if place else definition.types)
    refused |= {types[name] for name in node.outputs if name in types} - (
        HOST_TYPES if is_folded else DEVICE_TYPES
    )
    problems = [f"{node.kind} of {dtype}" for dtype in sorted(refused)]
    alike = node.inputs[1:] if node.kind in ("Where", "If") else node.inputs if node.kind in _ALIKE else ()
    if len(mixed := sorted({types[name] for name in alike if name in types})) > 1:
        problems.append(f"{node.kind} of both {' and '.join(mixed)}")
    return problems
