"""The layouts of the tensors that a kernel touches, from which it chooses how to walk them."""

from collections.abc import Iterable, Iterator, Sequence

from acl.core import dense_strides, element_strides, merge_axes
from acl.graph import (
    Chain,
    Elementwise,
    Group,
    Node,
    Positions,
    Reduce,
    Scalar,
    Scatter,
    Shape,
    Viewed,
    join,
    quantized,
)
from acl.kernels.fused._emitter import Tensors


def merged(shape: Shape, layouts: Iterable[Sequence[int] | None]) -> Shape:
    """The shape with its axes joined as far as all the layouts allow. None stands for index arithmetic."""
    apart = dense_strides([extent + 1 for extent in shape])
    return merge_axes(shape, [apart if each is None else each for each in layouts])[0] or (1,)


def strides_met(
    group: Group, tensors: Tensors, values: Iterable[tuple[Node, Chain]], stores: Iterable[tuple[Node, Chain]]
) -> Iterator[tuple[int, ...] | None]:
    """The strides, over the kernel's space, of each tensor that is read for `values` or written."""
    touched, seen, stack = list(stores), set(), list(values)
    while stack:
        node, views = each = stack.pop()
        if isinstance(node, Positions):
            yield None
        if each in seen or isinstance(node, Scalar):
            continue
        seen.add(each)
        if isinstance(node, Viewed) and (node in group.members or node not in tensors.homes):
            stack.append((node.inputs[0], join((node.view,), views)))
        elif node not in group.members:
            touched.append(each)
        elif isinstance(node, Elementwise):
            stack += [(source, views) for source in node.inputs]
        elif not isinstance(node, Reduce):
            yield None
    for node, views in touched:
        memory = None if isinstance(node, Scatter) or quantized(node) else tensors.homes[node].viewed(views)
        yield None if memory is None else element_strides(memory.descriptor)
