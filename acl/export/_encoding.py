"""The bytes of numbers, texts, lists, checksums and formulas. docs/export-format.md has the rules."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import reduce
from struct import pack
from typing import Any

import numpy as np

from acl.core import Array, Atom, Dim, UnsupportedConfigError

_WORDS_AT_ONCE = 1 << 18


class Raw(bytes):
    """Bytes that are written as they are, with no length before them."""


def encoded(value: Any) -> bytes:
    """A tuple is its items one after another, and a list has their count first."""
    if isinstance(value, int):
        if not -(1 << 63) <= value < 1 << 63:
            raise UnsupportedConfigError(f"the size {value} passes the 64 bits that an exported file has")
        folded, digits = value << 1 ^ value >> 63, bytearray()
        while folded > 127:
            digits.append(folded & 127 | 128)
            folded >>= 7
        return bytes([*digits, folded])
    if isinstance(value, str):
        return encoded(value.encode(errors="replace"))
    if isinstance(value, bytes):
        return value if isinstance(value, Raw) else encoded(len(value)) + value
    return (b"" if isinstance(value, tuple) else encoded(len(value))) + b"".join(map(encoded, value))


def checksum(data: bytes | Array) -> Raw:
    """The sum of the 32-bit words, and the sum of that sum as it stood after each."""
    every, plain, running = np.frombuffer(data, np.uint8), 0, 0
    for start in range(0, every.size, 4 * _WORDS_AT_ONCE):
        piece = every[start : start + 4 * _WORDS_AT_ONCE]
        sums = np.cumsum(np.pad(piece, (0, -piece.size % 4)).view("<u4"), dtype=np.uint64)
        running += plain * sums.size + int(sums.sum())
        plain += int(sums[-1])
    return Raw(pack("<QQ", plain % 2**64, running % 2**64))


class Operation(IntEnum):
    NUMBER = 0
    DIM = 1
    ADD = 2
    MULTIPLY = 3
    DIVIDE = 4
    MODULO = 5
    SHIFT = 6
    LESSER = 7
    GREATER = 8
    BITS = 9


_OF_ATOMS = dict(zip(("//", "%", "<<", "min", "max", "bits"), [*Operation][Operation.DIVIDE :], strict=True))
_ON_ARRAYS: dict[Operation, Any] = {
    Operation.ADD: np.add,
    Operation.MULTIPLY: np.multiply,
    Operation.DIVIDE: np.floor_divide,
    Operation.MODULO: np.mod,
    Operation.SHIFT: np.left_shift,
    Operation.LESSER: np.minimum,
    Operation.GREATER: np.maximum,
    Operation.BITS: lambda a, _: np.searchsorted(1 << np.arange(63), np.abs(a), "right"),
}


class Formulas:
    """Sizes as a list of operations, each on earlier ones.

    A symbol in `steps` is the size of the file's Dim over that step. Any other has one of the `meanings`.
    """

    def __init__(self, steps: Mapping[Atom, int], meanings: Mapping[Atom, int] | None = None) -> None:
        self._meanings = meanings or {}
        self._steps, self._places = steps, dict[tuple[int, ...], int]()
        self._atoms: dict[Atom, int] = {}

    @property
    def entries(self) -> list[tuple[int, ...]]:
        return list(self._places)

    def of(self, size: int) -> int:
        """The place of the formula that gives it."""
        if not isinstance(size, Dim):
            return self._place(Operation.NUMBER, int(size))
        terms = []
        for atoms, factor in size._terms.items():
            factors = [*map(self._atom, atoms), *([self.of(factor)] if factor != 1 or not atoms else [])]
            terms.append(reduce(lambda a, b: self._place(Operation.MULTIPLY, a, b), factors))
        return reduce(lambda a, b: self._place(Operation.ADD, a, b), terms)

    def values(self, sizes: Sequence[Array]) -> list[tuple[Array, Any]]:
        """Each at many sizes at once, with where it has a value. The runner does the same for one."""
        found: list[tuple[Array, Any]] = []
        for operation, *operands in self._places:
            if operation <= Operation.DIM:
                found.append((sizes[operands[0]] if operation else np.array(operands[0]), True))
                continue
            (a, has_a), (b, has_b) = (found[each] for each in operands)
            is_fit = b != 0 if operation in (Operation.DIVIDE, Operation.MODULO) else True
            is_fit = (b >= 0) & (b < 63) if operation == Operation.SHIFT else is_fit
            found.append(
                (_ON_ARRAYS[Operation(operation)](a, np.where(is_fit, b, 1)), has_a & has_b & is_fit)
            )
        return found

    def _atom(self, atom: Atom) -> int:
        if atom in self._atoms:
            return self._atoms[atom]
        if atom.kind == "symbol" and atom not in self._steps:
            place = self.of(self._meanings[atom])
        elif atom.kind == "symbol":
            place = self._place(Operation.DIM, list(self._steps).index(atom))
            if (step := self._steps[atom]) > 1:
                place = self._place(Operation.DIVIDE, place, self.of(step))
        else:
            place = self._place(_OF_ATOMS[atom.kind], self.of(atom.operands[0]), self.of(atom.operands[-1]))
        return self._atoms.setdefault(atom, place)

    def _place(self, *entry: int) -> int:
        return self._places.setdefault(entry, len(self._places))
