"""What a generator hands to the runtime: kernel sources, launch sizes and arguments, as plain data.

Buffers are named. A name is one of the operator's tensors, or is declared by the recipe itself.
"""

from dataclasses import dataclass
from typing import TypeAlias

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


# A scalar argument is its bytes.
Argument: TypeAlias = Pointer | Offset | bytes


@dataclass(frozen=True)
class Launch:
    """One kernel launch over a one-dimensional range."""

    name: str
    source: str
    work_groups: int
    work_group_size: int
    arguments: tuple[Argument, ...]
    ptx_target: str | None = None  # build by way of PTX, and load it for this target
    on_rebind: bool = False  # fills a `state` buffer, so runs only when one of its tensors has moved
    cluster: int = 1  # work-groups that are scheduled together; needs a ptx_target


@dataclass(frozen=True)
class Recipe:
    """The launches of one run, in order, and the sizes of the buffers between them."""

    launches: tuple[Launch, ...] = ()
    scratch: tuple[tuple[str, int], ...] = ()  # holds nothing from one run to the next
    state: tuple[tuple[str, int], ...] = ()  # kept from one run to the next


def lay_out(recipe: Recipe) -> tuple[dict[str, int], int]:
    """An offset for each scratch buffer within one allocation, and the size of that."""
    offsets, end = {}, 0
    for name, size in recipe.scratch:
        offsets[name] = end
        end += -(-size // 256) * 256
    return offsets, end
