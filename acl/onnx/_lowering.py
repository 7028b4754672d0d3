"""Lowers nodes to Values, and decides which of those are stored as f16."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from acl.core import AclError, InvalidArgumentError
from acl.onnx._graph import ModelNode
from acl.onnx._operators import OPERATORS, Site
from acl.onnx._value import Value

_MOST_KNOWN = 1 << 16  # elements in a list of extents, axes or the like


def lower_node(
    node: ModelNode, inputs: Sequence[Value | None], types: Mapping[str, str], opset: int, half: bool = False
) -> dict[str, Value]:
    """The node's outputs by name. An error names the node and its operands."""
    given = [each for each in inputs if each is not None]
    try:
        return _lower(node, inputs, types, opset, half)
    except (AclError, ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
        operands = ", ".join(f"{each.dtype} {each.shape}" for each in given[:6])
        kind = type(error) if isinstance(error, AclError) else InvalidArgumentError
        raise kind(f"the {node} cannot take {operands}: {error}") from error


def _lower(
    node: ModelNode, inputs: Sequence[Value | None], types: Mapping[str, str], opset: int, half: bool
) -> dict[str, Value]:
    definition, given = OPERATORS[node.kind], [each for each in inputs if each is not None]
    wide = definition.wide or (node.kind == "Mul" and node.inputs[0] == node.inputs[1])
    arguments: list[Any] = list(inputs)
    keywords = dict(node.attributes)
    is_double = any(types.get(name) == "float64" for name in (*node.inputs, *node.outputs))
    for place, (name, each) in enumerate(zip(node.inputs, inputs, strict=True)):
        if is_double and each is not None and each.has_dims:  # only the host has that type
            arguments[place] = each.known(each.array)
        is_kept = not half and types.get(name) == "float32"
        if each is not None and each.dtype == "float16" and (is_kept or (wide and place == 0)):
            arguments[place] = each.stored_as("float32")
    for place, name in definition.known.items():
        if name in keywords:
            keywords[name] = np.asarray(keywords[name])
        elif place < len(inputs) and arguments[place] is not None:
            if (size := arguments[place].size) > _MOST_KNOWN:
                raise InvalidArgumentError(f"its {name} has {size:,} elements; the limit is {_MOST_KNOWN:,}")
            arguments[place] = (
                arguments[place].extents if definition.takes_dims(place) else arguments[place].array
            )
    if "site" in definition.parameters:
        dtype = next(types[name] for name in node.outputs if name in types)
        keywords["site"] = Site(opset, len(node.outputs), dtype, half, given[0])
    results = definition.lower(*arguments, **keywords)

    outputs = {}
    for name, result in zip(node.outputs, [results] if isinstance(results, Value) else results, strict=False):
        if name:
            dtype = types[name]
            if half and dtype == "float32" and not result.is_known and not wide:
                stays = result.dtype == "float16" or (name == node.outputs[0] and _is_bounded(given))
                dtype = "float16" if stays else dtype
            outputs[name] = (result if result.builder else given[0].known(result.data)).stored_as(dtype)
    return outputs


def _is_bounded(operands: Sequence[Value]) -> bool:
    """Whether all the activations are f16, and no constant is beyond it. Masks so remain in f32."""
    operands = [each.spread_from or each for each in operands]
    activations = {each.dtype for each in operands if each.is_float and not each.is_known}
    return activations == {"float16"} and all(each.fits_half for each in operands)
