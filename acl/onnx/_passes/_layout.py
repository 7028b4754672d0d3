"""Puts each weight in the order in which kernels read it, and at an address where a CPU device can.

Only strides change, so the graph keeps ONNX's shapes. Activations move to NHWC as they are lowered.
"""

from collections import defaultdict

import numpy as np

from acl.core import Array
from acl.onnx._allowance import affords, counted
from acl.onnx._graph import ModelGraph
from acl.onnx._tensors import aligned

_LEAST_BYTES = 4096
_FILTERS = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3}  # which input


def lay_out_weights(graph: ModelGraph) -> None:
    filters = {
        node.inputs[_FILTERS[node.kind]]: node.attributes.get("group", 1)
        for node in graph.nodes
        if node.kind in _FILTERS
    }
    held = {_place(array) for array in graph.constants.values()}
    aliases: defaultdict[object, list[tuple[str, tuple[int, ...]]]] = defaultdict(
        list
    )  # tied weights stay one
    for name, array in graph.constants.items():
        order = tuple(range(array.ndim))
        if name in filters and array.ndim > 2:
            depthwise = filters[name] != 1 and array.shape[1] == 1
            order = (*order[1:], 0) if depthwise else (0, *order[2:], 1)
        elif array.nbytes < _LEAST_BYTES or 0 in array.strides:
            continue
        elif array.ndim == 2 and array.T.flags.c_contiguous and _place(array.T) in held:
            order = (1, 0)  # such as the output layer that is a table of embeddings, transposed
        aliases[_place(array.transpose(order))].append((name, order))
    for uses in aliases.values():
        first, order = uses[0]
        if affords(graph.constants[first].nbytes):
            array = counted(aligned(graph.constants[first].transpose(order)))
            views = {each: array.transpose(np.argsort(each)) for _, each in uses}
            graph.constants |= {name: views[each] for name, each in uses}


def _place(array: Array) -> object:
    """Equal for views that see the same memory in the same way."""
    return array.ctypes.data, array.shape, array.strides, array.dtype
