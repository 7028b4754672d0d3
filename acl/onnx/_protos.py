"""The small parts of a ModelProto as plain data."""

from pathlib import Path
from typing import Any

import numpy as np

from acl.core import Array
from acl.onnx._graph import ModelMetadata, ValueInfo
from acl.onnx._tensors import HOST_TYPES, read_tensor, type_name

OWN_DOMAINS = ("", "ai.onnx")
_FLOAT, _INT, _STRING, _TENSOR, _FLOATS, _INTS, _STRINGS = 1, 2, 3, 4, 6, 7, 8
_CONSTANT_TYPES = {
    "value_float": (_FLOAT, "f4"),
    "value_floats": (_FLOATS, "f4"),
    "value_int": (_INT, "i8"),
    "value_ints": (_INTS, "i8"),
}


def kind_of(node: Any) -> str:
    """ONNX's own operators go by their bare names. Nothing in a file gets the name of one of acl's."""
    kind = str(node.op_type if node.domain in OWN_DOMAINS else f"{node.domain}.{node.op_type}")
    return repr(kind) if kind.startswith("acl.") else kind


def info_of(value: Any) -> ValueInfo:
    kind, tensor = value.type.WhichOneof("value") or "undefined", value.type.tensor_type
    if kind != "tensor_type":
        return ValueInfo(value.name, kind.removesuffix("_type"), None)
    shape = [
        each.dim_value if each.HasField("dim_value") and each.dim_value >= 0 else each.dim_param or None
        for each in tensor.shape.dim
    ]
    return ValueInfo(value.name, type_name(tensor.elem_type), shape if tensor.HasField("shape") else None)


def metadata_of(model: Any) -> ModelMetadata:
    texts = model.producer_name, model.graph.name, model.domain, model.doc_string, model.graph.doc_string
    producer, name, domain, description, graph_description = map(str, texts)
    custom = {str(each.key): str(each.value) for each in model.metadata_props}
    return ModelMetadata(producer, name, domain, description, graph_description, model.model_version, custom)


def attribute_of(entry: Any, path: Path | None) -> Any:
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


def listed_constant(name: str, entry: Any) -> Array | None:
    """The value of a Constant node whose attribute is a number or a list."""
    code, dtype = _CONSTANT_TYPES.get(name, (None, ""))
    return np.array(attribute_of(entry, None), dtype) if code == entry.type else None
