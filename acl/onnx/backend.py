"""ONNX's backend interface, for its own test suite and for tools that take a backend.

The module itself is the backend: `onnx.backend.test.BackendTest(acl.onnx.backend)`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from acl.core import Array, InvalidArgumentError
from acl.onnx._errors import ModelError, UnsupportedModelError
from acl.onnx._model import supported_graph
from acl.onnx._session import Session
from acl.onnx._support import NEWEST_OPSET
from acl.onnx._tensors import NIBBLE_TYPES, numpy_type, type_name

__all__ = ["PreparedModel", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

Inputs = Array | Sequence[Any] | Mapping[str, Any]


class PreparedModel(base.BackendRep):
    def __init__(self, session: Session, nibbles: Mapping[str, str] | None = None) -> None:
        """`nibbles` has the types of the inputs and outputs of 4 bits, which a session has in 8."""
        self.session, self._nibbles = session, nibbles or {}
        self._outputs = base.namedtupledict("Outputs", [each.name for each in session.get_outputs()])

    def run(self, inputs: Inputs, **kwargs: Any) -> tuple[Any, ...]:
        """The inputs are by name, or in the model's order. The result takes a position or a name."""
        if not isinstance(inputs, Mapping):
            inputs = _named([each.name for each in self.session.get_inputs()], inputs)
        feed = {
            name: np.asarray(each).astype(NIBBLE_TYPES[self._nibbles[name]])
            if name in self._nibbles
            else each
            for name, each in inputs.items()
        }
        results = zip(self.session.get_outputs(), self.session.run(None, feed), strict=True)
        return self._outputs(
            *(
                y.astype(numpy_type(self._nibbles[x.name])) if x.name in self._nibbles else y
                for x, y in results
            )
        )


def supports_device(device: str) -> bool:
    """ONNX knows only CPU and CUDA. CPU stands for arrays on the host; the context says where they run."""
    return device.partition(":")[0] == "CPU"


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **options: Any) -> bool:
    """Whether the model's operators, attributes and types are supported. No device is opened."""
    try:
        supported_graph(model)
    except (ModelError, UnsupportedModelError):
        return False
    return supports_device(device)


def prepare(model: onnx.ModelProto, device: str = "CPU", **options: Any) -> PreparedModel:
    """`options` are those of Session."""
    if not supports_device(device):
        raise InvalidArgumentError(f"device is {device!r}; expected 'CPU', and choose a GPU with context=")
    ends = (*model.graph.input, *model.graph.output) if isinstance(model, onnx.ModelProto) else ()
    types = {each.name: type_name(each.type.tensor_type.elem_type) for each in ends}
    return PreparedModel(
        Session(model, **options), {name: x for name, x in types.items() if x in NIBBLE_TYPES}
    )


def run_model(model: onnx.ModelProto, inputs: Inputs, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Inputs,
    device: str = "CPU",
    outputs_info: object = None,
    *,
    opset_version: int = NEWEST_OPSET,
    **options: Any,
) -> tuple[Any, ...]:
    """Run one operator. The outputs' types and shapes are worked out, so `outputs_info` is not needed."""
    given = inputs if isinstance(inputs, Mapping) else _named([*filter(None, node.input)], inputs)
    arrays = {name: np.asarray(each) for name, each in given.items()}
    infos = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in arrays.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = helper.make_graph([node], node.op_type, infos, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset_version)])
    return run_model(model, arrays, device, **options)


def _named(names: Sequence[str], inputs: Array | Sequence[Any]) -> dict[str, Any]:
    given = [inputs] if isinstance(inputs, np.ndarray) else inputs
    if len(given) != len(names):
        raise InvalidArgumentError(f"{len(given)} inputs were given; expected {len(names)}: {list(names)}")
    return dict(zip(names, given, strict=True))
