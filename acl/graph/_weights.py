"""Quantised weights in a graph: inputs that have no elements in memory.

Only a formula or the right side of a product may read one. All else that wants its elements from memory has
a formula in between, which can be stored.
"""

from acl.core import QuantizedDescriptor, TensorDescriptor
from acl.graph._nodes import Elementwise, Input, Node, Viewed
from acl.graph._views import Chain, Memory, join


def quantized(node: Node) -> QuantizedDescriptor | None:
    """The node's layout, if it is quantised weights."""
    found = node.descriptor if isinstance(node, Input) else None
    return found if isinstance(found, QuantizedDescriptor) else None


def readable(node: Node) -> Node:
    """A node of the same value that any operator may take."""
    return Elementwise(node.shape, node.dtype, (node,), formula="copy") if quantized(node) else node


def weights_behind(node: Node) -> Node | None:
    """The node as views of quantised weights, with no copy between, if it is that and strides can say so."""
    views: Chain = ()
    while isinstance(node, Viewed) or (type(node) is Elementwise and node.formula == "copy"):
        views, node = ((node.view, *views) if isinstance(node, Viewed) else views), node.inputs[0]
    if (layout := quantized(node)) is None:
        return None
    views = join(views, ())
    if Memory("", TensorDescriptor(layout.shape, layout.dtype, layout.strides)).viewed(views) is None:
        return None
    for view in views:
        node = Viewed(view.shape, node.dtype, (node,), view=view)
    return node
