"""Offer: a graph that onnxruntime offers, as bindings/provider/describe.c writes it."""

import ctypes
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from acl.core import Array
from acl.onnx._graph import ModelGraph
from acl.onnx._reader import _parse, read_model
from acl.onnx._tensors import DEVICE_TYPES, numpy_type, type_name
from acl.onnx.provider._memory import array_at

_SMALL = 1024  # bytes. A larger constant is a weight, and not a list of axes or the like


class Offer:
    """Nodes go by their places, and each comes after those that it reads. It is of use only in the call."""

    def __init__(self, model: Any, graph: Any, outer_constants: Mapping[str, Any]) -> None:
        self._model, self.nodes = model, list(graph.node)
        self.reads = [list(dict.fromkeys(_read_by(node))) for node in self.nodes]
        self.producers = {
            name: place for place, node in enumerate(self.nodes) for name in node.output if name
        }
        self._values = {each.name: each for each in graph.value_info}
        hidden = {*self.producers, *(each.name for each in graph.input)}
        self._constants = {name: each for name, each in outer_constants.items() if name not in hidden}
        self._constants |= {each.name: each for each in graph.initializer}
        self._readers: defaultdict[str, set[int | None]] = defaultdict(set)
        for place, names in enumerate(self.reads):
            for name in names:
                self._readers[name].add(place)
        for each in graph.output:
            self._readers[each.name].add(None)

    @classmethod
    def parse(cls, data: bytes) -> "Offer":
        return cls(model := _parse(data), model.graph, {})

    def label(self, place: int) -> str:
        node = self.nodes[place]
        return f"{node.op_type} node {node.name or next(iter(node.output), '')!r}"

    def has_subgraphs(self, place: int) -> bool:
        return next(_subgraphs(self.nodes[place]), None) is not None

    def inside(self, place: int) -> list["Offer"]:
        return [Offer(self._model, each, self._constants) for each in _subgraphs(self.nodes[place])]

    def graph(self, places: Sequence[int], copies: bool) -> ModelGraph:
        """These nodes alone. Unless it has `copies` of its weights, it too is of use only in the call."""
        model, inside = type(self._model)(ir_version=self._model.ir_version), set(places)
        model.opset_import.extend(self._model.opset_import)
        source, weights = model.graph, {}
        source.node.extend(self.nodes[place] for place in places)
        for name in (name for place in places for name in self.nodes[place].output if name):
            (source.value_info if self._readers[name] <= inside else source.output).append(self._values[name])
        for name in dict.fromkeys(name for place in places for name in self.reads[place]):
            if self.producers.get(name) in inside:
                continue
            if (tensor := self._constants.get(name)) is None:
                source.input.append(self._values[name])
            elif (weight := _weight(tensor)) is None:
                source.initializer.append(tensor)
            else:  # it is read as an input, which spares two copies
                source.input.append(self._values[name])
                weights[name] = weight.copy() if copies else weight
        _fill_initializers(source)
        graph = read_model(model)
        inputs = [each for each in graph.inputs if each.name not in weights]
        return replace(graph, inputs=inputs, constants=graph.constants | weights)

    def likeness(self, place: int) -> object:
        """Equal for nodes that differ only in names and weights, as those of a model's layers do."""
        node = self.nodes[place]
        if self.has_subgraphs(place):  # it is offered again for each of them, with its weights elsewhere
            inside = (each.likeness(inner) for each in self.inside(place) for inner in range(len(each.nodes)))
            return node.op_type, *node.output, *map(self._type, self.reads[place]), *inside
        return (
            (node.domain, node.op_type, frozenset(each.SerializeToString() for each in node.attribute)),
            tuple(name and (self._type(name), self._contents(name)) for name in node.input),
            tuple(name and (self._type(name), bool(self._readers[name])) for name in node.output),
        )

    def _type(self, name: str) -> object:
        tensor = self._values[name].type.tensor_type
        extents = [each.dim_value if each.HasField("dim_value") else None for each in tensor.shape.dim]
        return tensor.elem_type, tensor.HasField("shape"), *extents

    def _contents(self, name: str) -> bytes | None:
        if (tensor := self._constants.get(name)) is None:
            return None
        address, size = _memory_of(tensor)
        return ctypes.string_at(address, size) if size <= _SMALL else b""


def _subgraphs(node: Any) -> Iterator[Any]:
    return (each.g for each in node.attribute if each.HasField("g"))


def _read_by(node: Any) -> Iterator[str]:
    """Its inputs, and the values around it that its subgraphs read."""
    yield from filter(None, node.input)
    for graph in _subgraphs(node):
        own = {each.name for each in (*graph.input, *graph.initializer)}
        for inner in graph.node:
            yield from (name for name in _read_by(inner) if name not in own)
            own.update(inner.output)
        yield from (each.name for each in graph.output if each.name not in own)


def _memory_of(tensor: Any) -> tuple[int, int]:
    record = {each.key: int(each.value) for each in tensor.external_data}
    return record.get("address", 0), record.get("length", 0)


def _weight(tensor: Any) -> Array | None:
    """Where it lies, if it is large and NumPy stores its type as ONNX does."""
    (address, size), dtype = _memory_of(tensor), type_name(tensor.data_type)
    if size <= _SMALL or dtype not in DEVICE_TYPES:
        return None
    weight = array_at(address, tuple(tensor.dims), numpy_type(dtype))
    weight.flags.writeable = False
    return weight


def _fill_initializers(graph: Any) -> None:
    for tensor in graph.initializer:
        address, size = _memory_of(tensor)
        tensor.raw_data = array_at(address, [size], numpy_type("uint8")).tobytes()
        tensor.ClearField("external_data")
    for node in graph.node:
        for inner in _subgraphs(node):
            _fill_initializers(inner)
