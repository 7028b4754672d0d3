"""Whether computing a node inside the kernel that uses it is faster than storing it.

Fusing saves a launch and the node's trip through memory. It can cost more than that in three ways: the node
is worked out many times over, or a window loses the kernel that shares its loads, or memory is walked across
its rows.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from acl.core import DeviceInfo, present, typical
from acl.graph import (
    Broadcast,
    Chain,
    Concat,
    Elementwise,
    Gather,
    Group,
    Input,
    Node,
    Pad,
    Path,
    Permute,
    Product,
    Reduce,
    Resample,
    Slide,
    Through,
    is_invertible,
    unviewed,
)
from acl.kernels import Rates, operations

_LONGEST_KEPT_ROW = 8192  # elements; each pass along a longer row works its values out again
_LONGEST_WINDOWED_ROW = 1024  # a longer one is split among launches, so fusing saves none
_WINDOW_WAIT = 3e-8  # seconds for each operation, since one work item takes all the taps in turn
_ALONG, _ACROSS = 1, 2  # as bits: which way through memory the last axis goes
_STRIDED_TRIPS = 5  # a walk across rows takes as long as so many along them
# A window takes so many times longer inside another kernel, on a GPU and on a CPU.
_UNSHARED_LOADS = {False: 6.0, True: 4.0}


@dataclass(frozen=True)
class _Chain:
    """A node with all before it that would share its kernel."""

    operations: int = 0  # for one element, on the costliest way
    source: Node | None = None  # a product, window or reduction of its size, whose kernel could end with it
    follows_rows: bool = False  # it needs a reduction's result, as the second half of a softmax does
    ways: int = _ALONG


class Costs:
    def __init__(self, device: DeviceInfo, nodes: Iterable[Node]) -> None:
        self._rates, self._is_cpu = Rates.of(device), device.is_cpu
        self._chains: dict[Node, _Chain] = {}
        for node in nodes:
            self._chains[node] = self._chain(node)

    def needs_a_kernel(self, node: Node) -> bool:
        """Whether a kernel is there in any case, which could store the node at no cost."""
        base, views = unviewed(node)
        return is_invertible(views) and self._chains[base].source is not None

    def objection(self, host: Group, node: Node, path: Path) -> str | None:
        """Why the node is better stored than computed in `host`, if it is."""
        if (chain := self._chains.get(node)) is None or isinstance(node, Product | Reduce):
            return None
        if (
            isinstance(node, Elementwise)
            and node.formula == "copy"
            and node.inputs[0].is_half
            and not node.is_half
        ):
            return None  # its input meets the same objection, and is half the size
        source, rates = chain.source, self._rates
        spread = Broadcast(node.shape, source.inputs[0].shape) if isinstance(source, Reduce) else None
        if path[:1] == (spread,) and host.product is None:  # it is worked out once for each row
            return None
        if source and chain.operations and any(getattr(step, "kind", "") == "index" for step in path):
            return "it can end the kernel before, which its user could not take in"
        repeats = math.prod(map(_repeats, path))
        passes = 1
        if host.rows and not chain.follows_rows and _row_length(host) > _LONGEST_KEPT_ROW:
            passes = len(host.reductions) + (present(host.root.size) >= present(math.prod(host.rows[0])))

        losses = {}  # in seconds for each element
        if repeats * passes > 1:
            if repeats > 1 and source is not None and chain.operations:
                return f"it would be worked out {repeats:.3g} times"
            extra = (repeats * passes - 1) * chain.operations
            losses[f"it would be worked out {repeats * passes:.3g} times"] = extra / rates.operations
        strided = _STRIDED_TRIPS * node.dtype.itemsize / rates.bandwidth
        if isinstance(source, Slide):
            if host.rows or host.has_window or not is_invertible(path):
                slower = repeats * passes * _UNSHARED_LOADS[self._is_cpu]
                lost = operations(source) * (slower - 1) / rates.operations
                lost = max(lost, self._waiting(host, source) / typical(node.size))
                losses["its windows share their loads only in a kernel of their own"] = lost
            if _turns(path) and node.shape == source.shape:
                lanes = operations(source) * 8 / rates.operations if host.rows or host.has_window else 0
                losses["its channels would not be neighbours"] = strided + lanes
        if host.rows and chain.ways == _ALONG | _ACROSS and not chain.follows_rows:
            losses["the reduction would read one input across its rows"] = strided * passes
        if (loss := sum(losses.values()) - 2 * node.dtype.itemsize / rates.bandwidth) <= 0:
            return None
        return max(losses, key=losses.__getitem__) if loss * typical(node.size) > rates.launch else None

    def _waiting(self, host: Group, window: Slide) -> float:
        """The seconds that a GPU loses on windows among rows, however few they are."""
        if self._is_cpu or not host.rows:
            return 0
        is_split = _row_length(host) > _LONGEST_WINDOWED_ROW
        return 2 * self._rates.launch if is_split else operations(window) * _WINDOW_WAIT

    def _chain(self, node: Node) -> _Chain:
        if isinstance(node, Input):
            strides, shape = node.descriptor.strides, node.shape
            is_across = (
                len(shape) > 1 and present(shape[-1]) > 1 and present(strides[-1]) > node.dtype.itemsize
            )
            return _Chain(ways=_ACROSS if is_across else _ALONG)
        if isinstance(node, Product | Reduce):
            return _Chain(source=node)
        if isinstance(node, Slide | Resample):
            return _Chain(operations(node), node if isinstance(node, Slide) else None)
        if not isinstance(node, Elementwise | Pad | Concat | Gather):
            return _Chain()
        most, source, ways = 0, None, 0
        rows: Node | None = None
        for base, views in map(unviewed, node.inputs):
            chain = self._chains[base]
            if any(isinstance(view, Broadcast) for view in views):
                rows = chain.source if isinstance(chain.source, Reduce) else rows
                continue
            most = max(most, chain.operations)
            ways |= (
                {_ALONG: _ACROSS, _ACROSS: _ALONG}.get(chain.ways, chain.ways)
                if _turns(views)
                else chain.ways
            )
            if isinstance(node, Elementwise) and is_invertible(views):
                source, rows = source or chain.source, chain.source if chain.follows_rows else rows
        return _Chain(most + operations(node), rows or source, rows is not None, ways)


def _repeats(step: object) -> float:
    if isinstance(step, Through):
        return step.repeats
    if isinstance(step, Permute):
        return 1
    return present(math.prod(step.shape)) / max(1, present(math.prod(step.source)))  # type: ignore[attr-defined]


def _row_length(host: Group) -> int:
    assert host.rows is not None
    return present(math.prod(host.rows[0][axis] for axis in host.rows[1]))


def _turns(path: Path | Chain) -> bool:
    """Whether it moves the last axis."""
    turns = [each for each in path if isinstance(each, Permute) and each.axes[-1] != len(each.axes) - 1]
    return sum(present(each.source[-1]) > 1 for each in turns) == 1
