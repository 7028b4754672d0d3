"""From a file, bytes or a ModelProto to a Graph."""

import importlib.util
import os
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from acl.core._dtypes import Array
from acl.core._errors import ArgumentTypeError, UnsupportedConfigError
from acl.onnx._errors import ModelError
from acl.onnx._graph import Graph, Node, ValueInfo
from acl.onnx._tensors import HOST_TYPES, read_tensor, type_name

ModelLike: TypeAlias = str | os.PathLike[str] | bytes | Any  # or an onnx.ModelProto

_DOMAINS = ("", "ai.onnx")
_FLOAT, _INT, _STRING, _TENSOR, _FLOATS, _INTS = 1, 2, 3, 4, 6, 7
_CONSTANT_TYPES = {"value_float": "f4", "value_floats": "f4", "value_int": "i8", "value_ints": "i8"}


def label_of(model: ModelLike) -> str:
    return os.fsdecode(model) if isinstance(model, str | os.PathLike) else "the model"


def read_model(model: ModelLike) -> Graph:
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


def _contents(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise ModelError(getattr(error, "strerror", None) or str(error)) from None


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


def _graph(model: Any, path: Path | None) -> Graph:
    source = model.graph
    constants: dict[str, Array] = {}
    unreadable = {each.values.name: "sparse" for each in source.sparse_initializer}

    def keep(name: str, tensor: Any) -> None:
        if (dtype := type_name(tensor.data_type)) in HOST_TYPES:
            constants[name] = read_tensor(tensor, path)
        else:
            unreadable[name] = dtype

    for tensor in source.initializer:
        keep(tensor.name, tensor)
    inputs = [_info(each) for each in source.input if each.name not in constants.keys() | unreadable.keys()]
    defined, nodes = {"", *constants, *unreadable, *(each.name for each in inputs)}, []
    for each in source.node:
        node = Node(kind := _kind(each), _trimmed(each.input), tuple(each.output), name=str(each.name))
        _define(node, defined)
        sole = (
            each.attribute[0] if kind == "Constant" and len(each.attribute) == len(each.output) == 1 else None
        )
        if sole is not None and sole.name == "value":
            keep(each.output[0], sole.t)
        elif (
            sole is not None and sole.name in _CONSTANT_TYPES and sole.type in (_FLOAT, _INT, _FLOATS, _INTS)
        ):
            constants[each.output[0]] = np.array(_attribute(sole, path), _CONSTANT_TYPES[sole.name])
        else:
            node.attributes.update({entry.name: _attribute(entry, path) for entry in each.attribute})
            nodes.append(node)
    if not source.output:
        raise ModelError("it has no outputs")
    for each in source.output:
        if each.name not in defined or not each.name:
            raise ModelError(f"nothing computes its output {each.name!r}")
    opset = max((each.version for each in model.opset_import if each.domain in _DOMAINS), default=1)
    return Graph(nodes, constants, inputs, [_info(each) for each in source.output], opset, unreadable)


def _kind(node: Any) -> str:
    """ONNX's own operators go by their bare names. Nothing in a file gets the name of one of the passes'."""
    kind = str(node.op_type if node.domain in _DOMAINS else f"{node.domain}.{node.op_type}")
    return repr(kind) if kind.startswith("acl.") else kind


def _define(node: Node, defined: set[str]) -> None:
    if not any(node.outputs):
        raise ModelError(f"the {node} has no output")
    for name in node.inputs:
        if name not in defined:
            raise ModelError(f"the {node} reads {name!r}, which nothing before it computes")
    for name in filter(None, node.outputs):
        if name in defined:
            raise ModelError(f"the {node} computes {name!r}, which already has a value")
        defined.add(name)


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
    }.get(entry.type)
