"""Model: a graph that is checked and optimised, and the rules for what may be fed to it."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from acl.core._dtypes import Array
from acl.core._errors import InvalidArgumentError
from acl.core._log import warn
from acl.onnx._errors import ModelError
from acl.onnx._graph import Graph, ValueInfo
from acl.onnx._passes import fold_constants, optimise
from acl.onnx._reader import ModelLike, label_of, read_model
from acl.onnx._support import NEWEST_OPSET, planned_inputs, require_support, value_types


def supported_graph(source: ModelLike) -> Graph:
    graph, label = read_model(source), label_of(source)
    try:
        fold_constants(graph)
        require_support(graph, label)
    except (InvalidArgumentError, TypeError) as error:
        raise ModelError(f"cannot load {label}: {error}") from error
    return graph


def _index_limits(graph: Graph) -> dict[str, int]:
    """For each input that picks from constant tables, as token ids do, the length of the shortest.

    Either branch of an If may be the one taken, so the more lenient counts.
    """
    lookups = {
        node: graph.constants[node.inputs[0]].shape[node.attributes.get("axis", 0)]
        for node in graph.nodes
        if node.kind == "Gather" and node.inputs[0] in graph.constants
    }

    def limit_of(ids: str) -> float:
        limits: dict[str, float] = {}  # that computing each value sets
        for node in graph.nodes:
            found = [limits.get(name, math.inf) for name in node.inputs]
            if node.kind == "If":
                found = [found[0], max(found[1:])]
            elif node in lookups and node.inputs[1] == ids:
                found.append(lookups[node])
            limits |= dict.fromkeys(filter(None, node.outputs), min(found, default=math.inf))
        return min(limits.get(name, math.inf) for name in graph.output_names)

    names = {node.inputs[1] for node in lookups} & {each.name for each in graph.inputs}
    return {name: int(limit) for name in names if (limit := limit_of(name)) < math.inf}


class Model:
    def __init__(self, source: ModelLike) -> None:
        self.graph = graph = supported_graph(source)
        if graph.opset > NEWEST_OPSET:
            warn(f"{label_of(source)} has opset {graph.opset}, and is read as opset {NEWEST_OPSET}")
        try:
            optimise(graph)
            self.index_limits = _index_limits(graph)
        except (TypeError, ValueError, LookupError) as error:
            raise ModelError(f"cannot load {label_of(source)}: a node is malformed: {error}") from error
        self.types = value_types(graph)
        self.planned = planned_inputs(graph)
        self.inputs = {each.name: each for each in graph.inputs}
        self.outputs = {
            each.name: ValueInfo(each.name, self.types[each.name], each.shape) for each in graph.outputs
        }
        self.output_names = graph.output_names

    def require_indices(self, name: str, indices: Array) -> None:
        limit = self.index_limits[name]
        # Seen as unsigned, a negative index is large too, so one pass clears the usual case.
        if not indices.size or np.maximum.reduce(indices.view(f"u{indices.itemsize}"), None) < limit:
            return
        if (worst := indices.max()) >= limit or (worst := indices.min()) < -limit:
            raise InvalidArgumentError(
                f"the input {name!r} holds {worst}, but indexes a table whose last row is {limit - 1}"
            )

    def fixed_shapes(self) -> dict[str, Sequence[int]]:
        """Those of the inputs that have no free extent."""
        return {
            name: [extent for extent in each.shape if isinstance(extent, int)]
            for name, each in self.inputs.items()
            if each.shape is not None and all(isinstance(extent, int) for extent in each.shape)
        }

    def require_inputs(self, names: Collection[str]) -> None:
        wrong = [f"the model has no input {name!r}" for name in names if name not in self.inputs]
        wrong += [f"the input {name!r} is missing" for name in self.inputs if name not in names]
        if wrong:
            expected = ", ".join(f"{name!r} as {each}" for name, each in self.inputs.items())
            raise InvalidArgumentError(f"{'; '.join(wrong)}; expected {expected or 'no inputs'}")

    def require_outputs(self, names: Sequence[str]) -> None:
        for name in names:
            if name not in self.outputs:
                expected = ", ".join(map(repr, self.outputs))
                raise InvalidArgumentError(f"the model has no output {name!r}; expected one of {expected}")

    def require_shapes(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        for name, shape in shapes.items():
            declared = self.inputs[name].shape
            if declared is not None and (
                len(declared) != len(shape)
                or any(
                    isinstance(want, int) and want != got for want, got in zip(declared, shape, strict=True)
                )
            ):
                raise InvalidArgumentError(
                    f"the input {name!r} has the shape {shape}; expected {self.inputs[name]}"
                )

    def disagreement(self, shapes: Mapping[str, tuple[int, ...]]) -> str | None:
        """A symbolic extent that is given two values. Exporters reuse names, so that alone is no error."""
        seen: dict[str, tuple[int, str]] = {}
        for name, shape in shapes.items():
            for symbol, extent in zip(self.inputs[name].shape or (), shape, strict=False):
                if (
                    isinstance(symbol, str)
                    and (first := seen.setdefault(symbol, (extent, name)))[0] != extent
                ):
                    return f"{symbol} is {first[0]} in the input {first[1]!r}, but {extent} in {name!r}"
        return None
