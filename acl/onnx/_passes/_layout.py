"""Puts each weight in the order in which kernels read it, and at an address where a CPU device can.

Only strides change, so the graph keeps ONNX's shapes. Activations move to NHWC as they are lowered.
"""

from collections import defaultdict

import numpy as np

from acl.onnx._allowance import affords, counted
from acl.onnx._graph import ModelGraph
from acl.onnx._tensors import aligned

_LEAST_BYTES = 4096


def lay_out_weights(graph: ModelGraph) -> None:
    filters = {node.inputs[1]: node.attributes.get("group", 1) for node in graph.nodes if node.kind == "Conv"}
    aliases: defaultdict[tuple[int, tuple[int, ...]], list[str]] = defaultdict(list)  # tied weights stay one
    for name, array in graph.constants.items():
        order = tuple(range(array.ndim))
        if name in filters and array.ndim > 2:
            depthwise = filters[name] != 1 and array.shape[1] == 1
            order = (*order[1:], 0) if depthwise else (0, *order[2:], 1)
        elif array.nbytes < _LEAST_BYTES or 0 in array.strides:
            continue
        aliases[id(array), order].append(name)
    for (_, order), names in aliases.items():
        if affords(graph.constants[names[0]].nbytes):
            array = counted(aligned(graph.constants[names[0]].transpose(order)))
            graph.constants |= dict.fromkeys(names, array.transpose(np.argsort(order)))
