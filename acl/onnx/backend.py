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

__all__ = ["PreparedModel", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

Inputs = Array | Sequence[Any] | Mapping[str, Any]


class PreparedModel(base.BackendRep):
    def __init__(self, session: Session) -> None:
        self.session = session
        self._outputs = base.namedtupledict("Outputs", [each.name for each in session.get_outputs()])

    def run(self, inputs: Inputs, **kwargs: Any) -> tuple[Any, ...]:
        """The inputs are by name, or in the model's order. The result takes a position or a name."""
        if not isinstance(inputs, Mapping):
            inputs = _named([each.name for each in self.session.get_inputs()], inputs)
        return self._outputs(*self.session.run(None, inputs))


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
    return PreparedModel(Session(model, **options))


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
