"""What a generator hands to the runtime: kernel sources, launch sizes and arguments, as plain data.

Buffers are named. A name is one of the operator's tensors, or is declared by the recipe itself.
"""

from bisect import insort
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal, NamedTuple, TypeAlias

from acl.core._descriptor import TensorDescriptor

# Kernels may assume this much alignment of a tensor's first element unless they are told less.
FULL_ALIGNMENT = 16


@dataclass(frozen=True)
class Pointer:
    """The buffer that holds a tensor."""

    buffer: str


@dataclass(frozen=True)
class Offset:
    """Where in its buffer a tensor starts: a `long`, in elements, known only at run time."""

    buffer: str
    itemsize: int
    start: int = 0  # bytes from the tensor's element 0 to that of the view which the kernel reads


@dataclass(frozen=True)
class Fault:
    """Something wrong that only a kernel can see. As an argument, the `uint` that reports it."""

    kind: Literal["index", "range"]
    message: str


class StatusWord(Enum):
    """Where a kernel reports a fault: a buffer of `uint`, and an `int` that says which is this run's."""

    TABLE = auto()
    SLOT = auto()


# A scalar argument is its bytes.
Argument: TypeAlias = Pointer | Offset | Fault | StatusWord | bytes


@dataclass(frozen=True)
class Launch:
    """One kernel launch over a one-dimensional range."""

    name: str
    source: str
    work_groups: int
    work_group_size: int
    arguments: tuple[Argument, ...]
    ptx_target: str | None = None  # build by way of PTX, and load it for this target
    on_rebind: bool = False  # fills a `state` buffer: in the first run, and after a buffer has moved
    users_own: bool = False  # from the kernel writer, so it may hold any OpenCL C

    @property
    def argument_bytes(self) -> int:
        """With the padding that aligns each, which drivers count against their limit."""
        total = 0
        for each in self.arguments:
            word = isinstance(each, Fault) or each is StatusWord.SLOT
            size = len(each) if isinstance(each, bytes) else 4 if word else 8
            total += -total % size + size
        return total


@dataclass(frozen=True)
class Recipe:
    """The launches of one run, in order, and the sizes of the buffers between them."""

    launches: tuple[Launch, ...] = ()
    scratch: tuple[tuple[str, int], ...] = ()  # holds nothing from one run to the next
    state: tuple[tuple[str, int], ...] = ()  # kept from one run to the next


def renamed(launch: Launch, places: Mapping[str, tuple[str, int]]) -> Launch:
    """The launch with each of its buffers replaced by a place: another buffer, and bytes into that."""

    def moved(argument: Argument) -> Argument:
        if not isinstance(argument, Pointer | Offset):
            return argument
        buffer, start = places[argument.buffer]
        return Pointer(buffer) if isinstance(argument, Pointer) else Offset(buffer, argument.itemsize, start)

    return replace(launch, arguments=tuple(map(moved, launch.arguments)))


def lay_out(recipe: Recipe) -> tuple[dict[str, int], int]:
    """An offset for each scratch buffer within one allocation, and the size of that.

    A buffer lives from the first launch that names it to the last. Largest first, each takes the lowest
    gap among the buffers that live beside it.
    """
    lives: dict[str, range] = {}
    for time, launch in enumerate(recipe.launches):
        for argument in launch.arguments:
            if isinstance(argument, Pointer):
                lives[argument.buffer] = range(lives.get(argument.buffer, (time,))[0], time + 1)
    taken: list[tuple[int, int, int, int]] = []  # start and end in memory, then in time; kept in order
    offsets, total = {}, 0
    for name, size in sorted(recipe.scratch, key=lambda each: -each[1]):
        life, offset, size = lives.get(name, range(0)), 0, -(-size // 256) * 256
        born, gone = life.start, life.stop
        for start, end, first, last in taken:
            if start >= offset + size:
                break
            if end > offset and first < gone and born < last:
                offset = end
        insort(taken, (offset, offset + size, born, gone))
        offsets[name], total = offset, max(total, offset + size)
    return offsets, total


class Layout(NamedTuple):
    """All about a tensor that a kernel's code can depend on."""

    descriptor: TensorDescriptor
    alignment: int = FULL_ALIGNMENT
