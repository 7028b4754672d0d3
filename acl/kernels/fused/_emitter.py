"""Writes the code for the value of a node at an index. Views cost nothing wherever strides express them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from acl.codegen import Operand, Sampler, TemplateWriter, Vector, register_type, write_formula
from acl.core import (
    FLOATS,
    FULL_ALIGNMENT,
    DataType,
    DeviceInfo,
    Fault,
    QuantizedDescriptor,
    common_factor,
    element_strides,
)
from acl.graph import (
    Elementwise,
    Group,
    Memory,
    Node,
    Positions,
    Require,
    Scalar,
    Scatter,
    Viewed,
    join,
    quantized,
    unviewed,
)
from acl.kernels.decoding import Weights
from acl.kernels.fused import _coordinates, _faults, _indexed
from acl.kernels.fused._base import BaseEmitter, Place


class Tensors:
    """The views of memory that one kernel touches.

    They are named by their order of use, so that kernels which differ only in their buffers share a program.
    """

    def __init__(self, homes: Mapping[Node, Memory], alignments: Mapping[str, int]) -> None:
        self.homes = homes
        self.named: dict[str, Memory] = {}
        self.written: set[str] = set()
        self._alignments = alignments
        self._names: dict[Memory, str] = {}

    def alignment(self, memory: Memory) -> int:
        return common_factor(self._alignments.get(memory.buffer, 16), memory.start)

    def operand(self, memory: Memory, written: bool = False) -> Operand:
        if memory not in self._names:
            name = f"out{len(self.written)}" if written else f"in{len(self._names) - len(self.written)}"
            self._names[memory], self.named[name] = name, memory
            if written:
                self.written.add(name)
        layout = memory.descriptor
        return Operand(self._names[memory], layout.dtype, element_strides(layout), self.alignment(memory))


def _read_and_stored(group: Group) -> set[Node]:
    """The 16-bit floats that this kernel must round before it reads them, to agree with later kernels."""
    read = {unviewed(each)[0] for node in group.members for each in node.inputs}
    return {node for node in group.stored if node.is_half and node in read}


def _formula(node: Elementwise) -> str:
    """A bound that is known to be a number needs no test for NaN."""
    if node.formula in ("maximum", "minimum") and node.dtype in FLOATS:
        bound = unviewed(node.inputs[1])[0]
        if type(bound) is Scalar and isinstance(bound.value, float) and not math.isnan(bound.value):
            return "raised" if node.formula == "maximum" else "lowered"
    return node.formula


class Emitter(BaseEmitter):
    """Each value is worked out once in each scope, so an input that is used twice is loaded once."""

    def __init__(self, writer: TemplateWriter, group: Group, tensors: Tensors, device: DeviceInfo) -> None:
        super().__init__(writer, device)
        self.group, self.tensors = group, tensors
        self.bound: dict[Node, Vector] = {}  # sums and reductions, which the template has computed
        self.loads: list[tuple[Operand, Sampler]] = []
        self.recall: Callable[[object], Vector | None] = lambda key: None  # a value from an earlier pass
        self.index = (
            "long" if any(each.size >= 1 << 30 for n in group.members for each in (n, *n.inputs)) else "int"
        )
        self._rounded = _read_and_stored(group)
        self._watched = {node for node in group.stored if self._may_overflow(node)}
        self._scalars: dict[Node, Vector] = {}

    def value(self, node: Node, place: Place) -> Vector:
        while isinstance(node, Viewed) and (node in self.group.members or node not in self.tensors.homes):
            place, node = Place(place.at, join((node.view,), place.views)), node.inputs[0]
        if node in self.bound and node not in self._rounded and node not in self._watched:
            return self.bound[node]
        if type(node) is Scalar:
            return self._scalar(node)
        key = self, node, place  # another emitter may have other values bound
        if (vector := self.writer.loaded.get(key)) is None:
            vector = self.writer.loaded[key] = self.recall(key) or self._as_others_see(node, place)
        return vector

    def store_all(self, places: Sequence[tuple[Node, Place]]) -> None:
        """Every value is worked out before any is stored, as a result may replace an input."""
        for node, place in places:
            self.value(node, place)
        for node, place in places:
            self.store(node, place)

    def store(self, node: Node, place: Place, guards: tuple[str, ...] = ()) -> None:
        vector, home = self.whole(node, place), self.tensors.homes[node]

        def write(memory: Memory, at: Sampler, part: Vector) -> None:
            if isinstance(node, Scatter):
                at = _indexed.scattered(self, node, at)
            self.writer.store(
                part, self.tensors.operand(memory, True), replace(at, guards=(*at.guards, *guards))
            )

        along = node.index_axes if isinstance(node, Scatter) else None
        if along is None and (memory := home.viewed(place.views)) is not None:
            write(memory, place.at, vector)
        elif (
            (at := self._resolve(place))
            and at.width == vector.width
            and (at.width == 1 or at.axis not in (along or ()))
        ):
            write(home, at, vector)
        else:
            lanes = self.name("lanes")
            self.writer.line(f"{register_type(vector.dtype)} {lanes}[{vector.width}];")
            self.writer.line(f"vstore{vector.width}({vector.name}, 0, {lanes});")
            with self._each_lane(place.at) as (lane, one):
                write(
                    home,
                    self._resolve(Place(one, place.views)) or one,
                    Vector(f"{lanes}[{lane}]", vector.dtype, 1),
                )

    def _scalar(self, node: Scalar) -> Vector:
        if node not in self._scalars:
            ctype = "float" if node.dtype in FLOATS else "ulong" if node.dtype is DataType.UINT64 else "long"
            name = self.writer.variables.scalar(self.name("number"), ctype, node.value)
            text = name if ctype == register_type(node.dtype) else f"({register_type(node.dtype)}){name}"
            self._scalars[node] = Vector(text, node.dtype, 1)
        return self._scalars[node]

    def _as_others_see(self, node: Node, place: Place) -> Vector:
        vector = self.bound.get(node) or self._compute(node, place)
        if node in self._watched:
            self._flag_overflow(node, vector, place.at)
        if node not in self._rounded:
            return vector
        return self.writer.convert(self.name(), vector, node.dtype)

    def _may_overflow(self, node: Node) -> bool:
        return node.narrowed and _faults.can_overflow(node, self.group.members)

    def _flag_overflow(self, node: Node, vector: Vector, at: Sampler) -> None:
        failed = _faults.overflowing(self.writer, self.name("over"), vector)
        self._flag(failed, at, _faults.overflow_fault(node, self.group.members))

    def _flag(self, failed: Vector, at: Sampler, fault: Fault) -> None:
        _faults.flag_lanes(self.writer, self.name("failed"), failed, at, fault)

    def _compute(self, node: Node, place: Place) -> Vector:
        inside = node in self.group.members or isinstance(node, Positions)
        if isinstance(node, Scatter):
            return self.value(node.inputs[0], place)
        if inside and isinstance(node, Elementwise):
            vectors = [self.value(each, place) for each in node.inputs]
            if isinstance(node, Require):
                self._flag(vectors[1], place.at, _faults.required_fault(node))
                return vectors[0]
            if node.formula == "cast" and node.inputs[0].dtype in FLOATS and self._may_overflow(node):
                self._flag_overflow(node, vectors[0], place.at)
            formula = _formula(node)
            if formula == "multiply" and node.dtype in FLOATS and self.device.sm_version:
                # So that y - y.max() is 0 at the greatest y.
                picks = any(each.kind in ("max", "min", "peak") for each in self.group.reductions)
                formula = "rounded_multiply" if picks else formula
            return write_formula(self.writer, self.name(), formula, node.dtype, vectors, self.device)
        if (layout := quantized(node)) is not None:
            if place.at.width == 1 and (at := self._resolve(place)) is not None:
                return self._decode(node, layout, at)
            return self._by_lanes(node, place)
        if not inside and (memory := self.tensors.homes[node].viewed(place.views)) is not None:
            return self._load(memory, place.at)
        if (at := self._resolve(place)) is not None:
            vector = _indexed.write(self, node, at) if inside else self._load(self.tensors.homes[node], at)
            if vector is not None:
                return vector
        return self._by_lanes(node, place)

    def _by_lanes(self, node: Node, place: Place) -> Vector:
        lanes = self.name("lanes")
        self.writer.line(f"{register_type(node.dtype)} {lanes}[{place.at.width}];")
        for only in range(place.at.width) if self.device.mixes_lanes else [None]:
            with self._each_lane(place.at, only) as (lane, one):
                self.writer.line(f"{lanes}[{lane}] = {self.value(node, Place(one, place.views)).name};")
        return self.writer.declare(
            self.name(), node.dtype, place.at.width, f"vload{place.at.width}(0, {lanes})"
        )

    def _decode(self, node: Node, layout: QuantizedDescriptor, at: Sampler) -> Vector:
        weights = Weights(self.tensors.operand(self.tensors.homes[node]).buffer, layout)
        *outer, column = (at.coordinates[layout.axes.index(axis)] for axis in range(layout.ndim))
        row = outer[0] if outer else "0"
        for extent, coordinate in zip(layout.stored_shape[1:], outer[1:], strict=False):
            row = f"({row}) * {self.parameter('extent', extent)} + {coordinate}"
        inside = [*at.guards, *[f"{at.coordinates[at.axis]} < {at.limit}"] * bool(at.limit)]
        value = weights.at(self.writer, row, column, self.device)
        text = f"{' && '.join(inside)} ? {value} : 0" if inside else value
        return self.writer.declare(self.name(), node.dtype, 1, text)

    def _load(self, memory: Memory, at: Sampler) -> Vector:
        operand = self.tensors.operand(memory)
        if at.width > 1 and operand.strides[at.axis] == 0:
            at = replace(at, width=1, limit=None)
        is_dense = at.limit is None and at.width > 1 and operand.strides[at.axis] == 1
        if is_dense and at.width * operand.dtype.itemsize > FULL_ALIGNMENT and not self.device.is_cpu:
            # No load is wider than that, and one that is not known to be aligned goes element by element.
            half, far = at.width // 2, list(at.coordinates)
            far[at.axis] = f"{far[at.axis]} + {half}"
            halves = [
                self._load(memory, replace(at, width=half, coordinates=each))
                for each in (at.coordinates, tuple(far))
            ]
            text = f"({register_type(operand.dtype, at.width)})({halves[0].name}, {halves[1].name})"
            return self.writer.declare(self.name(), operand.dtype, at.width, text)
        self.loads.append((operand, at))
        return self.writer.load(self.name(), operand, at)

    @contextmanager
    def _each_lane(self, at: Sampler, only: int | None = None) -> Iterator[tuple[str, Sampler]]:
        lane, coordinates = self.name("lane"), list(at.coordinates)
        loop = f"for (int {lane} = 0; {lane} < {at.width}; {lane}++)"
        lane = lane if only is None else str(only)
        with self.block(loop if only is None else ""):
            here = coordinates[at.axis] = self.let("at", f"{coordinates[at.axis]} + {lane}")
            guards = at.guards if at.limit is None else (*at.guards, f"{here} < {at.limit}")
            yield lane, Sampler(tuple(coordinates), guards=guards)

    def _resolve(self, place: Place) -> Sampler | None:
        """The place in the value's own coordinates, or None if its lanes are no neighbours there."""
        return _coordinates.resolve(self, place.at, place.views)
