"""From a file, bytes or a ModelProto to a ModelGraph."""

import importlib.util
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from acl.core import ArgumentTypeError, UnsupportedConfigError
from acl.onnx._errors import ModelError
from acl.onnx._flattening import flattened
from acl.onnx._graph import ModelGraph
from acl.onnx._tensors import external_record

ModelLike: TypeAlias = str | os.PathLike[str] | bytes | Any  # or an onnx.ModelProto

_MOST_BYTES = 1 << 31
_TOO_LARGE = "it passes ONNX's limit of 2 GB; a larger model keeps its weights as external data"


def label_of(model: ModelLike) -> str:
    return os.fsdecode(model) if isinstance(model, str | os.PathLike) else "the model"


def read_model(model: ModelLike) -> ModelGraph:
    if isinstance(model, ModelGraph):  # which the caller gives up
        return model
    path = Path(os.fsdecode(model)) if isinstance(model, str | os.PathLike) else None
    try:
        if path is not None:
            model = _parse(_contents(path))
        elif isinstance(model, bytes | bytearray | memoryview):
            if memoryview(model).nbytes >= _MOST_BYTES:
                raise ModelError(_TOO_LARGE)
            model = _parse(bytes(model))
        elif type(model).__name__ != "ModelProto":
            raise ArgumentTypeError(f"a model is a path, bytes or a ModelProto, not {type(model).__name__}")
        return flattened(model, path)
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
    raise ModelError(_TOO_LARGE)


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
