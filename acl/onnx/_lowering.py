"""Lowers nodes to Values, and decides which of those are stored as f16."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from acl.core import AclError, InvalidArgumentError
from acl.onnx._allowance import allowance
from acl.onnx._graph import ModelNode, release_inputs
from acl.onnx._operators import OPERATORS, Site
from acl.onnx._value import Value

_MOST_KNOWN = 1 << 16  # elements in a list of extents, axes or the like


@allowance()
def lower_graph(
    nodes: Iterable[ModelNode],
    values: dict[str, Value],
    uses: Counter[str],
    types: Mapping[str, str],
    opset: int,
    halved: Collection[ModelNode],
) -> dict[str, AclError]:
    """Add to `values`, and return why each of the others failed. That is no fault in a branch not taken.

    A value is dropped after the last of its `uses`.
    """
    failures: dict[str, AclError] = {}
    for node in nodes:
        names = node.inputs
        if node.kind == "If" and (condition := values.get(names[0])) is not None and condition.is_known:
            names = names[0], *[names[1 if condition.array.any() else 2]] * 2
        error = next((failures[name] for name in names if name in failures), None)
        if error is None:
            try:
                inputs = [values[name] if name else None for name in names]
                values |= lower_node(node, inputs, types, opset, node in halved)
            except AclError as raised:
                error = type(raised)(str(raised))  # without its traceback, which would hold the sketch
        if error is not None:
            failures |= dict.fromkeys(filter(None, node.outputs), error)
        release_inputs(node, uses, values)
    return failures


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
    for place, (name, each) in enumerate(zip(node.inputs, inputs, strict=True)):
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
