"""The bodies by which ONNX defines some of its operators. Only this needs all of the onnx package."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from acl.onnx._graph import ValueInfo
from acl.onnx._tensors import HOST_TYPES, numpy_type

_LEFT_OUT = {"Bernoulli"}  # ONNX's tests of it expect the very numbers that NumPy draws


def defined_function(
    node: Any, attributes: Mapping[str, Any], inputs: Sequence[ValueInfo | None], version: int
) -> Any:
    """A FunctionProto with the operator's defaults, or None if ONNX has none for a node like this."""
    onnx = import_module("onnx")
    if node.op_type in _LEFT_OUT or not all(x is None or x.dtype in HOST_TYPES for x in inputs):
        return None
    try:
        schema = onnx.defs.get_schema(
            node.op_type, version, node.domain.removeprefix("ai.onnx") and node.domain
        )
    except (onnx.defs.SchemaError, TypeError):
        return None
    required = {name for name, each in schema.attributes.items() if each.required}
    if not required <= attributes.keys() <= schema.attributes.keys():
        return None
    if not schema.min_input <= len(inputs) <= schema.max_input or len(node.output) > schema.max_output:
        return None
    if any(attributes[name].type != int(schema.attributes[name].type) for name in attributes):
        return None
    if None in inputs[: schema.min_input]:
        return None
    try:
        if schema.has_context_dependent_function:
            call = onnx.NodeProto(op_type=node.op_type, domain=node.domain, output=node.output)
            call.input.extend(f"input{place}" if each else "" for place, each in enumerate(inputs))
            for name, entry in attributes.items():
                call.attribute.add().ParseFromString(entry.SerializeToString())
                call.attribute[-1].name = name
            data = schema.get_context_dependent_function_with_opset_version(
                _nearest(schema.context_dependent_function_opset_versions, version),
                call.SerializeToString(),
                [_type(onnx, each) for each in inputs],
            )
        elif schema.has_function:
            data = schema.get_function_with_opset_version(_nearest(schema.function_opset_versions, version))
        else:
            return None
    except (RuntimeError, ValueError, onnx.shape_inference.InferenceError):
        return None
    function = onnx.FunctionProto.FromString(data)
    function.attribute_proto.extend(
        x.default_value for x in schema.attributes.values() if x.default_value.type
    )
    return function if function.node else None


def _nearest(versions: Sequence[int], version: int) -> int:
    return max((each for each in versions if each <= version), default=min(versions))


def _type(onnx: Any, value: ValueInfo | None) -> bytes:
    if value is None:
        return b""
    code = onnx.helper.np_dtype_to_tensor_dtype(numpy_type(value.dtype))
    return bytes(onnx.helper.make_tensor_type_proto(code, value.shape).SerializeToString())
