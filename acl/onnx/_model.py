"""Model: a graph that is checked and optimised, and the rules for what may be fed to it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from acl.core import Dim, InvalidArgumentError, TensorDescriptor, UnsupportedConfigError, warn
from acl.onnx._allowance import allowance
from acl.onnx._errors import ModelError
from acl.onnx._graph import ModelGraph, ValueInfo
from acl.onnx._passes import fold_constants, optimise, widen_nibbles
from acl.onnx._pictures import Picture, take_pictures
from acl.onnx._precision import halved_nodes
from acl.onnx._reader import ModelLike, label_of, read_model
from acl.onnx._rewrites import apply_rewrites
from acl.onnx._sequences import remove_sequences
from acl.onnx._support import NEWEST_OPSET, is_setting, require_opset, require_support, value_types
from acl.onnx._tensors import numpy_type

_MOST_EXTENT = 1 << 40
_MOST_VARIANTS = 8


def supported_graph(source: ModelLike) -> ModelGraph:
    graph = read_model(source)
    with allowance(graph.stored_bytes):
        _fold_and_check(graph, label_of(source))
    return graph


def _fold_and_check(graph: ModelGraph, label: str) -> None:
    require_opset(graph, label)
    try:
        widen_nibbles(graph)
        remove_sequences(graph)
        fold_constants(graph)
        require_support(graph, label)
        if apply_rewrites(graph):
            fold_constants(graph)
    except UnsupportedConfigError:
        raise
    except (ValueError, TypeError, LookupError) as error:
        raise ModelError(f"cannot load {label}: {error}") from error


class Model:
    """An initializer that is also an input is a constant here. `taking` gives a model that is fed it."""

    pictures: frozenset[str] = frozenset()  # the inputs that are those

    def __init__(self, graph: ModelGraph, label: str, half: bool, keep_f32: Iterable[str]) -> None:
        self.graph, self._label, self._half = graph, label, half
        self._keep_f32 = tuple(keep_f32) if isinstance(keep_f32, Iterator) else keep_f32
        self.overridable = {each.name: each for each in graph.overridable}
        self._as_read = graph.with_inputs(()) if self.overridable else None
        self._variants: dict[frozenset[str], Model] = {}
        with allowance(graph.stored_bytes):
            _fold_and_check(graph, label)
            original = list(graph.nodes)
            try:
                optimise(graph)
            except (TypeError, ValueError, LookupError) as error:
                raise ModelError(f"cannot load {label}: a node is malformed: {error}") from error
        halved = halved_nodes(original, graph, self._keep_f32)
        self.halved = halved if half else set()
        self.types = value_types(graph)
        self.settings = [each.name for each in graph.inputs if is_setting(each)]
        self.inputs = {each.name: each for each in graph.inputs}
        self.outputs = {
            each.name: ValueInfo(each.name, self.types[each.name], each.shape) for each in graph.outputs
        }
        self.output_names = graph.output_names
        self.dtypes = {name: numpy_type(each.dtype) for name, each in self.inputs.items()}

    @classmethod
    def load(
        cls,
        source: ModelLike,
        half: bool = False,
        keep_f32: Iterable[str] = (),
        pictures: Mapping[str, Picture] | None = None,
    ) -> "Model":
        graph, label = read_model(source), label_of(source)
        names = take_pictures(graph, pictures)
        model = cls(graph, label, half, keep_f32)
        model.pictures = names
        if model.graph.opset > NEWEST_OPSET:
            warn(f"{label} has opset {model.graph.opset}, and is read as opset {NEWEST_OPSET}")
        return model

    def taking(self, names: Iterable[str]) -> "Model":
        """The model for a feed with these names. It is optimised anew if they override initializers."""
        if self._as_read is None or not (fed := frozenset(filter(self.overridable.__contains__, names))):
            return self
        if (variant := self._variants.get(fed)) is None:
            label = f"{self._label} with {', '.join(map(repr, sorted(fed)))} fed"
            variant = Model(self._as_read.with_inputs(fed), label, self._half, self._keep_f32)
            variant.pictures = self.pictures
            # Replaced whole, since other threads may be reading it.
            self._variants = dict([*self._variants.items(), (fed, variant)][-_MOST_VARIANTS:])
        return variant

    def fixed_shapes(self) -> dict[str, Sequence[int]]:
        """Those of the inputs that have no free extent."""
        return {
            name: [extent for extent in each.shape if isinstance(extent, int)]
            for name, each in self.inputs.items()
            if each.shape is not None and all(isinstance(extent, int) for extent in each.shape)
        }

    def layout_of(self, name: str, given: Sequence[int] | TensorDescriptor) -> TensorDescriptor:
        declared = self.inputs[name]
        if not isinstance(given, TensorDescriptor):
            return TensorDescriptor(given, declared.dtype)
        is_picture = name in self.pictures
        if given != TensorDescriptor(given.shape, declared.dtype, given.strides if is_picture else None):
            expected = f"{'dense ' * (not is_picture)}{declared}"
            raise InvalidArgumentError(f"the input {name!r} is {given}; expected {expected}")
        return given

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

    def general_shapes(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int | str, ...]]:
        """With a name for each free extent. Equal ones that the model gives one name share it."""
        names: dict[object, str] = {}

        def general(extent: int, declared: int | str | None, place: object) -> int | str:
            if isinstance(declared, int):
                return extent
            if (name := names.get(key := (declared or place, extent))) is None:
                name = declared or "size"
                name = names[key] = f"{name}_{len(names)}" if name in names.values() else name
            return name

        return {
            name: tuple(
                map(
                    general,
                    shape,
                    self.inputs[name].shape or [None] * len(shape),
                    enumerate([name] * len(shape)),
                )
            )
            for name, shape in shapes.items()
        }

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


def as_dims(shape: Sequence[int | str]) -> list[int]:
    return [Dim(each, min=0, max=_MOST_EXTENT) if isinstance(each, str) else each for each in shape]
