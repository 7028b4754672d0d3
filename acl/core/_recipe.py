"""What a generator hands to the runtime: kernel sources, launch sizes and arguments, as plain data.

Buffers are named. A name is one of the operator's tensors, or is declared by the recipe itself. Counts of
work-groups, offsets, scratch sizes and `Size` arguments may be Dims, which are worked out for each run.
"""

from bisect import insort
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal, NamedTuple, TypeAlias

from acl.core._descriptor import TensorDescriptor
from acl.core._device import Extra
from acl.core._sizes import greater, is_fixed, present, round_up

# Kernels may assume this much alignment of a tensor's first element unless they are told less.
FULL_ALIGNMENT = 16


@dataclass(frozen=True)
class Pointer:
    """The buffer that holds a tensor."""

    buffer: str


@dataclass(frozen=True)
class Image(Pointer):
    """A read-only RGBA image over the start of that buffer, where the tensor starts too. Never scratch."""

    channel_type: int  # OpenCL's number for it
    width: int  # in pixels; rows are dense
    height: int = 0  # 0 for a 1D image

    HALF_FLOAT, UNSIGNED_INT16, UNSIGNED_INT32 = 0x10DD, 0x10DB, 0x10DC


@dataclass(frozen=True)
class Offset:
    """Where in its buffer a tensor starts: a `long`, in elements, known only at run time."""

    buffer: str
    itemsize: int
    start: int = 0  # bytes from the tensor's element 0 to that of the view which the kernel reads


@dataclass(frozen=True)
class Size:
    """A scalar that depends on the sizes of a run. `format` is that of the module struct."""

    format: str
    value: int


@dataclass(frozen=True)
class Fault:
    """Something wrong that only a kernel can see. As an argument, the `uint` that reports it."""

    kind: Literal["index", "range"]
    message: str


class StatusWord(Enum):
    """Where a kernel reports a fault: a buffer of `uint`, and an `int` that says which is this run's."""

    TABLE = auto()
    SLOT = auto()


class Joined(Enum):
    """Among a launch's arguments, it says that those after it are the fields of one struct."""

    REST = auto()


# A scalar that is fixed is its bytes.
Argument: TypeAlias = Pointer | Offset | Size | Fault | StatusWord | Joined | bytes


@dataclass(frozen=True)
class Launch:
    """One kernel launch over a one-dimensional range."""

    name: str
    source: str
    work_groups: int
    work_group_size: int
    arguments: tuple[Argument, ...]
    ptx_target: str | None = None  # build by way of PTX, and load it for this target
    options: str = ""  # for the driver's compiler
    on_rebind: bool = False  # fills a `state` buffer: in the first run, and after a buffer has moved
    users_own: bool = False  # from the kernel writer, so it may hold any OpenCL C
    extras: tuple[Extra, ...] = ()  # those that its source uses

    @property
    def program(self) -> object:
        """Equal for launches that a device takes or refuses alike."""
        return self.source, self.work_group_size

    @property
    def argument_bytes(self) -> int:
        """With the padding that aligns each, which drivers count against their limit."""
        return argument_offsets(self.arguments)[-1]


def argument_offsets(arguments: Sequence[Argument]) -> list[int]:
    """Where each would lie in a struct of them all, and last the size of that."""
    offsets, total, widest = [], 0, 1
    for each in arguments:
        word = isinstance(each, Fault) or each is StatusWord.SLOT or getattr(each, "format", "q") in "iIf"
        size = len(each) if isinstance(each, bytes) else 4 if word else 8
        offsets.append(total := total + -total % size)
        total, widest = total + size * (each is not Joined.REST), max(widest, size)
    return [*offsets, total + -total % widest]


@dataclass(frozen=True)
class Recipe:
    """The launches of one run, in order, and the sizes of the buffers between them."""

    launches: tuple[Launch, ...] = ()
    scratch: tuple[tuple[str, int], ...] = ()  # holds nothing from one run to the next
    state: tuple[tuple[str, int], ...] = ()  # kept from one run to the next
    offsets: tuple[tuple[str, int], ...] = ()  # of each scratch buffer within one allocation
    scratch_bytes: int = 0  # of that allocation


def renamed(launch: Launch, places: Mapping[str, tuple[str, int]]) -> Launch:
    """The launch with each of its buffers replaced by a place: another buffer, and bytes into that."""

    def moved(argument: Argument) -> Argument:
        if not isinstance(argument, Pointer | Offset):
            return argument
        buffer, start = places[argument.buffer]
        if isinstance(argument, Pointer):
            return replace(argument, buffer=buffer)
        return Offset(buffer, argument.itemsize, start)

    return replace(launch, arguments=tuple(map(moved, launch.arguments)))


def lifetimes(launches: Sequence[Launch]) -> dict[str, range]:
    """A buffer lives from the first launch that names it to the last."""
    lives: dict[str, range] = {}
    for time, launch in enumerate(launches):
        for argument in launch.arguments:
            if isinstance(argument, Pointer):
                lives[argument.buffer] = range(lives.get(argument.buffer, (time,))[0], time + 1)
    return lives


def laid_out(recipe: Recipe) -> Recipe:
    """With its scratch buffers placed in one allocation.

    Largest first, each takes the lowest gap among the buffers that live beside it. At other sizes it stays
    above the same ones.
    """
    lives = lifetimes(recipe.launches)
    sizes = {name: round_up(size, 256) for name, size in recipe.scratch}
    taken: list[tuple[int, int, int, int, str]] = []  # start and end in memory, then in time; kept in order
    for name in sorted(sizes, key=lambda name: -present(sizes[name])):
        life, offset, size = lives.get(name, range(0)), 0, present(sizes[name])
        born, gone = life.start, life.stop
        for start, end, first, last, _ in taken:
            if start >= offset + size:
                break
            if end > offset and first < gone and born < last:
                offset = end
        insort(taken, (offset, offset + size, born, gone, name))

    offsets = {name: start for start, _, _, _, name in taken}
    if not is_fixed(*sizes.values()):
        ends: list[tuple[int, int, int]] = []
        for _, _, born, gone, name in taken:
            offsets[name] = greater(0, *{end: 0 for end, first, last in ends if first < gone and born < last})
            ends.append((offsets[name] + sizes[name], born, gone))
    total = greater(0, *{offsets[name] + size: 0 for name, size in sizes.items()})
    return replace(recipe, offsets=tuple(offsets.items()), scratch_bytes=total)


class Layout(NamedTuple):
    """All about a tensor that a kernel's code can depend on."""

    descriptor: TensorDescriptor
    alignment: int = FULL_ALIGNMENT
