"""From a file, bytes or a ModelProto to a ModelGraph."""

import importlib.util
import itertools
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from acl.core import ArgumentTypeError, Array, UnsupportedConfigError
from acl.onnx._errors import ModelError
from acl.onnx._graph import ModelGraph, ModelNode, ValueInfo
from acl.onnx._support import NEWEST_OPSET
from acl.onnx._tensors import HOST_TYPES, external_record, read_tensor, type_name

ModelLike: TypeAlias = str | os.PathLike[str] | bytes | Any  # or an onnx.ModelProto

_MOST_BYTES = 1 << 31
_DOMAINS = ("", "ai.onnx")
_FLOAT, _INT, _STRING, _TENSOR, _FLOATS, _INTS, _STRINGS = 1, 2, 3, 4, 6, 7, 8
_CONSTANT_TYPES = {
    "value_float": (_FLOAT, "f4"),
    "value_floats": (_FLOATS, "f4"),
    "value_int": (_INT, "i8"),
    "value_ints": (_INTS, "i8"),
}


def label_of(model: ModelLike) -> str:
    return os.fsdecode(model) if isinstance(model, str | os.PathLike) else "the model"


def read_model(model: ModelLike) -> ModelGraph:
    path = Path(os.fsdecode(model)) if isinstance(model, str | os.PathLike) else None
    try:
        if path is not None:
            model = _parse(_contents(path))
        elif isinstance(model, bytes | bytearray | memoryview):
            model = _parse(bytes(model))
        elif type(model).__name__ != "ModelProto":
            raise ArgumentTypeError(f"a model is a path, bytes or a ModelProto, not {type(model).__name__}")
        return _graph(model, path)
    except ModelError as error:
        raise ModelError(f"cannot load {path or 'the model'}: {error}") from None


def files_of(path: str | os.PathLike[str]) -> list[Path]:
    """The model's file, then each file of external data that it names, needed or not. Those are not read.

    A pipe is not read either, since it could not be read again.
    """
    file = Path(os.fsdecode(path))
    if not os.path.isfile(file):
        return [file]
    try:
        records = [external_record(tensor) or {} for tensor in _tensors_in(_parse(_contents(file)))]
    except ModelError as error:
        raise ModelError(f"cannot load {file}: {error}") from None
    names = [os.fsdecode(each.get("location", "")) for each in records]
    return list(dict.fromkeys([file, *(file.parent / name for name in names if name and "\0" not in name)]))


def _tensors_in(message: Any) -> Iterator[Any]:
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors_in(each)


def _contents(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            if size < _MOST_BYTES and len(data := file.read(size or _MOST_BYTES)) < _MOST_BYTES:
                return data
    except (OSError, ValueError) as error:
        raise ModelError(getattr(error, "strerror", None) or str(error)) from None
    raise ModelError("it passes ONNX's limit of 2 GB; a larger model keeps its weights as external data")


@cache
def _model_class() -> Any:
    """onnx's ModelProto, from its generated module alone: importing the package takes up to a second."""
    package = importlib.util.find_spec("onnx")
    if package is None or package.origin is None:
        raise UnsupportedConfigError("ONNX models need the onnx package: pip install 'acl-runtime[onnx]'")
    file = Path(package.origin).with_name("onnx_ml_pb2.py")
    spec = importlib.util.spec_from_file_location("onnx.onnx_ml_pb2", file)
    if spec is None or spec.loader is None or not file.is_file():
        return importlib.import_module("onnx").ModelProto
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.ModelProto


def _parse(data: bytes) -> Any:
    model = _model_class()()
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

    try:
        model.ParseFromString(data)
        if model.HasField("graph") and model.opset_import:
            return model
    except DecodeError:
        pass
    if not data:
        raise ModelError("the file is empty")
    if data.startswith(b"version https://git-lfs"):
        raise ModelError("this is a Git LFS pointer, not an ONNX model; fetch the file with 'git lfs pull'")
    if data[0] == 8 and data[1:2] < b"\x40":  # a model opens with its IR version
        raise ModelError(f"the file is truncated or damaged: its {len(data):,} bytes are not a whole model")
    raise ModelError("this is not an ONNX model")


def _graph(model: Any, path: Path | None) -> ModelGraph:
    source, reader = model.graph, _Reader(path)
    given = {each.name for each in source.initializer} | {x.values.name for x in source.sparse_initializer}
    inputs = [_info(each) for each in source.input if each.name not in given]
    if not source.output:
        raise ModelError("it has no outputs")
    reader.read(source, {each.name: each.name for each in inputs})
    versions = [each.version for each in model.opset_import if each.domain in _DOMAINS]
    is_foreign = all(each.domain not in _DOMAINS for each in source.node)
    opset = max(versions, default=NEWEST_OPSET if is_foreign else 1)
    outputs = [_info(each) for each in source.output]
    overridable = [_info(each) for each in source.input if each.name in given]
    return ModelGraph(reader.nodes, reader.constants, inputs, outputs, opset, reader.unreadable, overridable)


class _Reader:
    """Makes one list of nodes. Both branches of an If join it, followed by a choice for each output."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.nodes: list[ModelNode] = []
        self.constants: dict[str, Array] = {}
        self.unreadable: dict[str, str] = {}
        self._branches = itertools.count(1)

    def read(self, source: Any, outer: Mapping[str, str], suffix: str = "") -> list[str]:
        """The graph's outputs. `outer` gives what the values around it are called, and `suffix` its own."""
        scope, own = {**outer, "": ""}, set()

        def define(name: str, what: str) -> str:
            if name in own or (name in outer and not suffix):
                raise ModelError(f"{what} gives {name!r}, which already has a value")
            if name:
                own.add(name)
                scope[name] = f"{name}{suffix}"
            return scope[name]

        for tensor in source.sparse_initializer:
            self.unreadable[define(tensor.values.name, "an initializer")] = "sparse"
        for tensor in source.initializer:
            self._keep(define(tensor.name, "an initializer"), tensor)
        for each in source.node:
            kind, names = _kind(each), _trimmed(each.input)
            what = f"the {ModelNode(kind, (), tuple(each.output), name=str(each.name))}"
            if not any(each.output):
                raise ModelError(f"{what} has no output")
            if (missing := next((name for name in names if name not in scope), None)) is not None:
                raise ModelError(f"{what} reads {missing!r}, which nothing before it computes")
            inputs = tuple(scope[name] for name in names)
            branches = self._branches_of(each, scope) if kind == "If" and len(inputs) == 1 else None
            node = ModelNode(
                kind, inputs, tuple(define(name, what) for name in each.output), name=str(each.name)
            )
            if branches is None:
                self._add(node, each.attribute)
            else:
                self.nodes += [
                    replace(node, inputs=(*inputs, *choices), outputs=(output,))
                    for output, *choices in zip(node.outputs, *branches, strict=True)
                    if output
                ]
        for each in source.output:
            if not scope.get(each.name):
                raise ModelError(f"nothing computes its output {each.name!r}")
        return [scope[each.name] for each in source.output]

    def _branches_of(self, node: Any, scope: Mapping[str, str]) -> list[list[str]]:
        graphs = {entry.name: entry.g for entry in node.attribute}
        branches = [graphs.get(name) for name in ("then_branch", "else_branch")]
        if any(each is None or len(each.output) != len(node.output) for each in branches):
            raise ModelError(f"an If needs two branches that have its {len(node.output)} outputs")
        return [self.read(each, scope, f" (branch {next(self._branches)})") for each in branches]

    def _add(self, node: ModelNode, attributes: Any) -> None:
        is_constant = node.kind == "Constant" and len(attributes) == len(node.outputs) == 1
        if is_constant and (sole := attributes[0]).name == "value":
            self._keep(node.outputs[0], sole.t)
        elif is_constant and _CONSTANT_TYPES.get(sole.name, (None,))[0] == sole.type:
            self.constants[node.outputs[0]] = np.array(_attribute(sole, None), _CONSTANT_TYPES[sole.name][1])
        else:
            node.attributes.update({entry.name: _attribute(entry, self.path) for entry in attributes})
            self.nodes.append(node)

    def _keep(self, name: str, tensor: Any) -> None:
        if (dtype := type_name(tensor.data_type)) in HOST_TYPES:
            self.constants[name] = read_tensor(tensor, self.path)
        else:
            self.unreadable[name] = dtype


def _kind(node: Any) -> str:
    """ONNX's own operators go by their bare names. Nothing in a file gets the name of one of the passes'."""
    kind = str(node.op_type if node.domain in _DOMAINS else f"{node.domain}.{node.op_type}")
    return repr(kind) if kind.startswith("acl.") else kind


def _trimmed(names: Any) -> tuple[str, ...]:
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return tuple(kept)


def _info(value: Any) -> ValueInfo:
    kind, tensor = value.type.WhichOneof("value") or "undefined", value.type.tensor_type
    if kind != "tensor_type":
        return ValueInfo(value.name, kind.removesuffix("_type"), None)
    shape = [
        each.dim_value if each.HasField("dim_value") and each.dim_value >= 0 else each.dim_param or None
        for each in tensor.shape.dim
    ]
    return ValueInfo(value.name, type_name(tensor.elem_type), shape if tensor.HasField("shape") else None)


def _attribute(entry: Any, path: Path | None) -> Any:
    """None for a kind that no supported operator takes, such as a graph."""
    if entry.type == _TENSOR and type_name(entry.t.data_type) in HOST_TYPES:
        return read_tensor(entry.t, path)
    return {
        _FLOAT: entry.f,
        _INT: entry.i,
        _STRING: entry.s.decode(errors="replace"),
        _FLOATS: tuple(entry.floats),
        _INTS: tuple(entry.ints),
        _STRINGS: tuple(each.decode(errors="replace") for each in entry.strings),
    }.get(entry.type)
