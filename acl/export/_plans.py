"""A recipe's launches as a plan of the file."""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from struct import calcsize, pack
from typing import Any

from acl.core import (
    Argument,
    Fault,
    Image,
    Joined,
    Launch,
    Offset,
    Pointer,
    Recipe,
    Size,
    StatusWord,
    argument_offsets,
    is_fixed,
    laid_out,
)
from acl.export._encoding import Formulas, encoded


class _Kind(IntEnum):
    SLOT = 0
    SCRATCH = 1
    STATE = 2
    STATUS = 3
    NUMBERS = 4
    IMAGE = 5


_FIELD_TYPES, _OFFSET = {"i": 0, "I": 4, "q": 1, "Q": 1, "f": 2}, 3


def given_buffers(recipe: Recipe) -> list[str]:
    """Those that it names and does not declare, in the order of their first use."""
    own = {name for name, _ in (*recipe.scratch, *recipe.state)}
    arguments = (each for launch in recipe.launches for each in launch.arguments)
    return list(
        {
            each.buffer: 0
            for each in arguments
            if isinstance(each, Pointer | Offset) and each.buffer not in own
        }
    )


class PlanWriter:
    """`slots` has the buffers that the plan is given, each with the byte at which its tensor starts there.

    That is None for a tensor which each run places anew.
    """

    def __init__(
        self,
        recipe: Recipe,
        slots: Mapping[str, int | None],
        formulas: Formulas,
        program_of: Callable[[Launch], int],
    ) -> None:
        self._recipe = recipe = laid_out(recipe) if recipe.scratch and not recipe.offsets else recipe
        self._formulas, self._program_of = formulas, program_of
        self._slots = {name: place for place, name in enumerate(slots)}
        self._state = {name: place for place, (name, _) in enumerate(recipe.state)}
        self._starts = {**slots, **dict.fromkeys(self._state, 0), **dict(recipe.offsets)}
        self._faults: dict[Fault, int] = {}

    def encoded(self) -> bytes:
        recipe = self._recipe
        launches = [*map(self._launch, sorted(recipe.launches, key=lambda each: not each.on_rebind))]
        scratch, state = self._formulas.of(recipe.scratch_bytes), [size for _, size in recipe.state]
        faults = [(each.kind == "range", each.message) for each in self._faults]
        return encoded((len(self._slots), self._formulas.entries, scratch, state, faults, launches))

    def _launch(self, launch: Launch) -> tuple[Any, ...]:
        given = launch.arguments
        at = given.index(Joined.REST) if Joined.REST in given else len(given)
        arguments = [self._buffer(each) or self._numbers([each]) for each in given[:at]]
        arguments += [self._numbers(given[at + 1 :])] if given[at:] else []
        groups = self._formulas.of(launch.work_groups)
        return self._program_of(launch), groups, launch.work_group_size, launch.on_rebind, arguments

    def _buffer(self, argument: Argument) -> tuple[int, ...] | None:
        if isinstance(argument, Image):
            assert self._starts[argument.buffer] == 0
            slot = self._slots[argument.buffer]
            return _Kind.IMAGE, slot, argument.channel_type, argument.width, argument.height
        if not isinstance(argument, Pointer):
            return (_Kind.STATUS,) if argument is StatusWord.TABLE else None
        if argument.buffer in self._slots:
            return _Kind.SLOT, self._slots[argument.buffer]
        return (
            (_Kind.STATE, self._state[argument.buffer])
            if argument.buffer in self._state
            else (_Kind.SCRATCH,)
        )

    def _numbers(self, arguments: Sequence[Argument]) -> tuple[Any, ...]:
        """A struct's bytes, and the fields that the runner fills in."""
        *offsets, size = argument_offsets(arguments)
        struct, fields = bytearray(size), list[tuple[int, ...]]()
        for at, each in zip(offsets, arguments, strict=True):
            if isinstance(each, Offset):
                if (start := self._starts[each.buffer]) is None:
                    fields.append(
                        (_OFFSET, at, self._formulas.of(each.start), self._slots[each.buffer], each.itemsize)
                    )
                    continue
                each = Size("q", (start + each.start) // each.itemsize)
            elif isinstance(each, Fault):
                each = Size("I", self._faults.setdefault(each, len(self._faults) + 1))
            elif each is StatusWord.SLOT:
                each = Size("i", 0)
            if isinstance(each, bytes):
                struct[at : at + len(each)] = each
                continue
            assert isinstance(each, Size), each
            if is_fixed(each.value):
                struct[at : at + calcsize(each.format)] = pack(f"<{each.format}", each.value)
            else:
                fields.append((_FIELD_TYPES[each.format], at, self._formulas.of(each.value)))
        return _Kind.NUMBERS, bytes(struct), fields
