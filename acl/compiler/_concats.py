"""Concatenation with no copy: each part is stored straight into its place in the whole."""

from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate

from acl.core import TensorDescriptor, same
from acl.graph import Concat, Memory, Node, Slice, memory_of


def parts_of(node: Concat, is_kept: Callable[[Node], bool]) -> Iterator[Node]:
    """With the parts of inner concatenations along its axis, unless those must be kept whole."""
    for part in node.inputs:
        if isinstance(part, Concat) and part.axis == node.axis and not is_kept(part):
            yield from parts_of(part, is_kept)
        else:
            yield part


def places_of(node: Concat, parts: list[Node], whole: Memory) -> list[Memory]:
    rank, places = len(node.shape), []
    for part, start in zip(
        parts, accumulate((each.shape[node.axis] for each in parts), initial=0), strict=False
    ):
        starts = tuple(start * (axis == node.axis) for axis in range(rank))
        place = whole.viewed((Slice(node.shape, part.shape, starts, (1,) * rank),))
        assert place is not None
        places.append(place)
    return places


def found_whole(node: Concat, parts: list[Node], homes: Mapping[Node, Memory]) -> Memory | None:
    """Where it lies already, if its parts are side by side in a larger one."""
    found = [memory_of(each, homes) for each in parts]
    if (first := found[0]) is None:
        return None
    whole = Memory(
        first.buffer, TensorDescriptor(node.shape, node.dtype, first.descriptor.strides), first.start
    )
    pairs = zip(found, places_of(node, parts, whole), strict=True)
    lies_there = all(
        each
        and (each.buffer, each.descriptor) == (place.buffer, place.descriptor)
        and same(each.start, place.start)
        for each, place in pairs
    )
    return whole if lies_there else None
