"""Views: changes of index that move no data, and chains of them.

A chain lists views in the order in which they apply. The chain of a use says how a value reaches the index
space of the kernel that uses it.
"""

import operator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from acl.core import InvalidArgumentError, TensorDescriptor, same, views

Shape: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Reshape:
    source: Shape
    shape: Shape


@dataclass(frozen=True)
class Broadcast:
    source: Shape
    shape: Shape


@dataclass(frozen=True)
class Permute:
    source: Shape
    axes: tuple[int, ...]

    @property
    def shape(self) -> Shape:
        return tuple(self.source[axis] for axis in self.axes)


@dataclass(frozen=True)
class Slice:
    source: Shape
    shape: Shape
    starts: tuple[int, ...]
    steps: tuple[int, ...]


@dataclass(frozen=True)
class Through:
    """In the chain of a use only: an operator, rather than a view, lies between the value and the kernel.

    An `index` reads each element about once, a `window` many times, and a `fold` is a reduction.
    """

    kind: Literal["index", "window", "fold", "memory"]
    which: object = None
    repeats: float = 1  # how often it reads each element, on average


View: TypeAlias = Reshape | Broadcast | Permute | Slice
Chain: TypeAlias = tuple[View, ...]
Path: TypeAlias = tuple[View | Through, ...]


def is_identity(view: View) -> bool:
    if isinstance(view, Permute):
        return view.axes == tuple(range(len(view.axes)))
    if isinstance(view, Slice) and any(step != 1 for step in view.steps):
        return False
    return same(view.source, view.shape)


def prepend(view: View, rest: Path) -> Path:
    """`view` and then `rest`, with neighbours of one kind joined, so that equal routes compare equal."""
    following = rest[0] if rest else None
    if isinstance(view, Permute) and isinstance(following, Permute):
        view, rest = Permute(view.source, tuple(view.axes[axis] for axis in following.axes)), rest[1:]
    elif isinstance(view, Reshape | Broadcast) and isinstance(following, type(view)):
        view, rest = replace(view, shape=following.shape), rest[1:]
    elif isinstance(view, Slice) and isinstance(following, Slice):
        skipped = map(operator.mul, following.starts, view.steps)
        starts = tuple(map(operator.add, view.starts, skipped))
        steps = zip(following.shape, view.steps, following.steps, strict=True)
        joined = tuple(first * second if extent > 1 else 1 for extent, first, second in steps)
        view, rest = Slice(view.source, following.shape, starts, joined), rest[1:]
    elif isinstance(view, Reshape) and isinstance(following, Broadcast):
        # Leading axes of length 1 that the broadcast puts back, as in x - x.mean(0).
        dropped = len(view.source) - len(view.shape)
        if same(view.source, (1,) * dropped + view.shape) and len(view.source) <= len(following.shape):
            view, rest = Broadcast(view.source, following.shape), rest[1:]
    return rest if is_identity(view) else (view, *rest)


def join(first: Path, second: Path) -> Chain:
    for view in reversed(first):
        assert not isinstance(view, Through)
        second = prepend(view, second)
    return second  # type: ignore[return-value]


def is_invertible(path: Path) -> bool:
    return all(isinstance(view, Reshape | Permute) for view in path)


def inverse(path: Path) -> Chain:
    views: list[View] = []
    for view in reversed(path):
        if isinstance(view, Permute):
            views.append(Permute(view.shape, tuple(map(view.axes.index, range(len(view.axes))))))
        else:
            assert isinstance(view, Reshape)
            views.append(Reshape(view.shape, view.source))
    return tuple(views)


@dataclass(frozen=True)
class Memory:
    """A strided view of a named buffer. `start` is in bytes."""

    buffer: str
    descriptor: TensorDescriptor
    start: int = 0

    def viewed(self, chain: Chain) -> "Memory | None":
        """The same memory through the views, if strides can express them."""
        descriptor, start = self.descriptor, self.start
        for view in chain:
            if isinstance(view, Permute):
                descriptor = views.permute(descriptor, view.axes)
            elif isinstance(view, Broadcast):
                descriptor = views.broadcast(descriptor, view.shape)
            elif isinstance(view, Slice):
                start += sum(map(operator.mul, view.starts, descriptor.strides))
                strides = list(map(operator.mul, view.steps, descriptor.strides))
                descriptor = TensorDescriptor(view.shape, descriptor.dtype, strides)
            else:
                try:
                    descriptor = views.reshape(descriptor, view.shape)
                except InvalidArgumentError:
                    return None
        return Memory(self.buffer, descriptor, start)
