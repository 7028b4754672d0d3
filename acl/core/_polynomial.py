"""Polynomials with integer factors, in one form for each: the algebra behind `Dim`."""

import itertools
import math
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

_serials = itertools.count()
_atoms: WeakValueDictionary[object, "Atom"] = WeakValueDictionary()
_making = threading.Lock()


class Atom:
    """A factor of a term: a symbol, or an operation that is no polynomial. Equal ones are one object.

    A symbol's operands are its name and bounds. Those of the others are integers and Dims.
    """

    __slots__ = ("__weakref__", "kind", "operands", "serial")
    kind: str
    operands: tuple[Any, ...]
    serial: int

    def __new__(cls, kind: str, *operands: Any) -> "Atom":
        with _making:
            if (atom := _atoms.get((kind, *operands))) is None:
                atom = _atoms[kind, *operands] = super().__new__(cls)
                atom.kind, atom.operands, atom.serial = kind, operands, next(_serials)
        return atom

    def __lt__(self, other: "Atom") -> bool:
        return self.serial < other.serial

    def __reduce__(self) -> tuple[Any, ...]:
        return Atom, (self.kind, *self.operands)


Monomial: TypeAlias = tuple[Atom, ...]  # in order, with a power as repeats
Terms: TypeAlias = Mapping[Monomial, int]  # no factor is 0


def added(left: Terms, right: Terms, times: int = 1) -> Terms:
    total = dict(left)
    for monomial, factor in right.items():
        total[monomial] = total.get(monomial, 0) + times * factor
    return {monomial: factor for monomial, factor in total.items() if factor}


def multiplied(left: Terms, right: Terms) -> Terms:
    total: dict[Monomial, int] = {}
    for (first, one), (second, other) in itertools.product(left.items(), right.items()):
        monomial = tuple(sorted(first + second))
        total[monomial] = total.get(monomial, 0) + one * other
    return {monomial: factor for monomial, factor in total.items() if factor}


def divided(rest: Terms, divisor: Terms) -> Terms | None:
    """The quotient, if nothing remains."""
    lead, quotient = max(divisor, key=rank), dict[Monomial, int]()
    while rest:
        atoms = list(first := max(rest, key=rank))
        for atom in lead:
            if atom not in atoms:
                return None
            atoms.remove(atom)
        if rest[first] % divisor[lead]:
            return None
        quotient |= (step := {tuple(atoms): rest[first] // divisor[lead]})
        rest = added(rest, multiplied(step, divisor), -1)
    return quotient


def rank(monomial: Monomial) -> tuple[int, list[int]]:
    """An order that multiplying keeps."""
    return len(monomial), [-atom.serial for atom in monomial]


def extremes(terms: Terms, bounds: Callable[[Atom], tuple[int, int]]) -> tuple[int, int]:
    """Its bounds. Counting each atom from its least value shows that a * b - a is not below 0."""
    shifted: Terms = {}
    for monomial, factor in terms.items():
        term: Terms = {(): factor}
        for atom in monomial:
            term = multiplied(term, {(): bounds(atom)[0], (atom,): 1})
        shifted = added(shifted, term)
    spans = [
        factor * math.prod(bounds(atom)[1] - bounds(atom)[0] for atom in monomial)
        for monomial, factor in shifted.items()
        if monomial
    ]
    start = shifted.get((), 0)
    return start + sum(each for each in spans if each < 0), start + sum(each for each in spans if each > 0)
