"""Dim: a size that is bound at run time.

Arithmetic on Dims gives Dims, so the compiler handles them as it does integers. A question that their bounds
do not settle, such as `size > 8` or `range(size)`, is answered for the sizes at hand, and the answer becomes
a condition of the `Assumptions` that are open. So whatever is made under them is right for all sizes that
meet their conditions. `_sizes.py` has the questions that add no condition, or only a wide one.
"""

import math
import operator
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, TypeAlias
from weakref import WeakValueDictionary

from acl.core._errors import ArgumentTypeError, InvalidArgumentError
from acl.core._polynomial import Atom, Terms, added, divided, extremes, multiplied, rank

MAX_SIZE = 1 << 56
OPERATIONS: dict[str, Callable[..., int]] = {
    "//": operator.floordiv,
    "%": operator.mod,
    "<<": operator.lshift,
    "min": min,
    "max": max,
    "bits": operator.methodcaller("bit_length"),
}

Sizes: TypeAlias = tuple[tuple[Atom, int], ...]  # a value for each symbol
Relation: TypeAlias = Literal["== 0", "!= 0", ">= 0"]

_current: ContextVar["Assumptions | None"] = ContextVar("acl sizes", default=None)
_dims: WeakValueDictionary[object, "Dim"] = WeakValueDictionary()
_making = threading.Lock()

if TYPE_CHECKING:  # a Dim goes wherever a size does
    _Size = int
else:
    _Size = object


def _binary(function: Callable[[Any, Any], Any], reflected: bool = False) -> Any:
    """Beside anything but an integer, such as a float, a Dim is its present value."""

    def method(self: "Dim", other: Any) -> Any:
        if type(other) is not Dim and type(other) is not int:
            if not hasattr(other, "__index__") or getattr(other, "ndim", 0) != 0:
                if not isinstance(other, float):
                    return NotImplemented
                return function(other, int(self)) if reflected else function(int(self), other)
            other = operator.index(other)
        return function(other, self) if reflected else function(self, other)

    return method


def _terms(size: int) -> Terms:
    return size._terms if isinstance(size, Dim) else {(): size} if size else {}


def _size(terms: Terms) -> int:
    """Equal polynomials give one object, and a constant gives an int."""
    if not any(terms):
        return terms.get((), 0)
    with _making:
        if (dim := _dims.get(key := frozenset(terms.items()))) is None:
            dim = _dims[key] = object.__new__(Dim)
            dim._terms = terms
    return dim


def _atom(kind: str, *operands: Any) -> int:
    return _size({(Atom(kind, *operands),): 1})


def _either(
    plain: Callable[[Any, Any], Any],
) -> Callable[[Callable[[int, int], Any]], Callable[[Any, Any], Any]]:
    def choose(symbolic: Callable[[int, int], Any]) -> Callable[[Any, Any], Any]:
        return lambda a, b: symbolic(a, b) if type(a) is Dim or type(b) is Dim else plain(a, b)

    return choose


@_either(operator.add)
@lru_cache(1 << 14)
def _add(a: int, b: int) -> int:
    return _size(added(_terms(a), _terms(b)))


@_either(operator.sub)
@lru_cache(1 << 14)
def _subtract(a: int, b: int) -> int:
    return _size(added(_terms(a), _terms(b), -1))


@_either(operator.mul)
@lru_cache(1 << 14)
def _multiply(a: int, b: int) -> int:
    return _size(multiplied(_terms(a), _terms(b)))


@_either(operator.floordiv)
def _divide(a: int, b: int) -> int:
    if not b:
        raise ZeroDivisionError(f"cannot divide {a} by 0")
    return _quotient(a, b)


@lru_cache(1 << 14)
def _quotient(a: int, b: int) -> int:
    if (exact := divided(_terms(a), _terms(b))) is not None:
        return _size(exact)
    if isinstance(b, Dim):
        return _atom("//", a, b)
    if b < 0:
        return _quotient(-a, -b)
    whole = {
        key: factor // b for key, factor in _terms(a).items() if factor // b and not (key and factor % b)
    }
    rest = added(_terms(a), whole, -b)
    if not any(rest):
        return _size(whole)
    common = math.gcd(b, *(factor for key, factor in rest.items() if key))
    top, b = _size({key: factor // common for key, factor in rest.items() if factor // common}), b // common
    (first, *others), shift = filter(None, rest), _terms(top).get((), 0)
    if not others and _terms(top)[first] == len(first) == 1 and first[0].kind == "//":
        inner, step = first[0].operands
        if not isinstance(step, Dim):  # as when one strided layer follows another
            return _size(whole) + (inner + shift * step) // (step * b)  # type: ignore[no-any-return]
    return _size(whole) + _atom("//", top, b)


@_either(operator.mod)
def _remainder(a: int, b: int) -> int:
    if not b:
        raise ZeroDivisionError(f"cannot divide {a} by 0")
    if not isinstance(b, Dim):
        a = _size({key: factor % b for key, factor in _terms(a).items() if factor % b})
        return 0 if current().factor(a) % b == 0 else _atom("%", a, b) if isinstance(a, Dim) else a
    return _atom("%", a, b) if divided(_terms(a), _terms(b)) is None else 0


@_either(operator.ge)
def _at_least(a: int, b: int) -> bool:
    low, high = bounds(difference := a - b)
    if low >= 0 or high < 0:
        return low >= 0
    known = assumptions_for("whether {!r} is at least {!r}", a, b)
    holds = known.value(difference) >= 0
    known.require(difference if holds else -difference - 1, ">= 0")
    return holds


@_either(operator.eq)
def _equal(a: int, b: int) -> bool:
    low, high = bounds(difference := a - b)
    if low > 0 or high < 0 or low == high or (known := _current.get()) is None:
        return low == high == 0
    holds = known.value(difference) == 0
    known.require(difference, "== 0" if holds else "!= 0")
    return holds


def _ratio(a: float, b: float) -> float:
    return float(a) / float(b)


class Dim(_Size):
    """A size from `min` to `max`, which each run takes from its tensors.

    `+`, `-`, `*` and `//` with integers and other Dims give Dims. Two with one name and bounds are the same.
    """

    __array_ufunc__ = None
    _terms: Terms

    def __new__(cls, name: str, *, max: int, min: int = 1) -> "Dim":
        if not isinstance(name, str) or not name:
            raise ArgumentTypeError(f"a Dim's name must be some text, not {name!r}")
        if not all(hasattr(each, "__index__") and not isinstance(each, Dim | bool) for each in (min, max)):
            raise ArgumentTypeError(f"the bounds of {name} must be integers, not {min!r} and {max!r}")
        if not 0 <= min <= max <= MAX_SIZE:
            raise InvalidArgumentError(f"{name} runs from {min} to {max}; expected 0 <= min <= max <= 2^56")
        return _atom("symbol", name, int(min), int(max))  # type: ignore[return-value]

    @property
    def name(self) -> str:
        """For one that was computed, its formula."""
        return repr(self) if (symbol := symbol_of(self)) is None else str(symbol.operands[0])

    @property
    def min(self) -> int:
        return _DECLARED.bounds(self)[0]

    @property
    def max(self) -> int:
        return _DECLARED.bounds(self)[1]

    def __repr__(self) -> str:
        return formula_of(self, _shown)

    def __str__(self) -> str:
        """Under assumptions it prints as a number would, so its name never reaches a kernel's source."""
        return repr(self) if _current.get() is None else str(int(self))

    def __format__(self, spec: str) -> str:
        return repr(self) if _current.get() is None else format(int(self), spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return _size, (dict(self._terms),)

    __hash__ = object.__hash__
    __add__, __radd__ = _binary(_add), _binary(_add, True)
    __sub__, __rsub__ = _binary(_subtract), _binary(_subtract, True)
    __mul__, __rmul__ = _binary(_multiply), _binary(_multiply, True)
    __floordiv__, __rfloordiv__ = _binary(_divide), _binary(_divide, True)
    __mod__, __rmod__ = _binary(_remainder), _binary(_remainder, True)
    __ge__, __le__ = _binary(_at_least), _binary(_at_least, True)
    __gt__, __lt__ = _binary(lambda a, b: not b >= a), _binary(lambda a, b: not a >= b)
    __eq__, __ne__ = _binary(_equal), _binary(lambda a, b: not _equal(a, b))
    __truediv__, __rtruediv__ = _binary(_ratio), _binary(_ratio, True)
    __rshift__ = _binary(lambda a, b: a // (1 << b))
    __lshift__ = _binary(lambda a, b: a * (1 << b))
    __rlshift__ = _binary(lambda a, b: _atom("<<", a, b), True)
    __pow__ = _binary(lambda a, b: math.prod([a] * b) if type(b) is int and 0 <= b <= 8 else int(a) ** b)

    def __neg__(self) -> int:
        return _multiply(self, -1)  # type: ignore[no-any-return]

    def __abs__(self) -> int:
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        return not _equal(self, 0)

    def __index__(self) -> int:
        low, high = bounds(self)
        if low == high:
            return low
        known = assumptions_for("the value of {!r}", self)
        known.require(self - (value := known.value(self)), "== 0")
        return value

    def bit_length(self) -> int:
        return _atom("bits", self)


class Assumptions:
    """What is known of some symbols, while something is made for these `sizes` of them."""

    def __init__(self, sizes: Sizes = (), known: "Assumptions | None" = None) -> None:
        self.sizes = sizes
        self.ranges: dict[Atom, tuple[int, int]] = dict(known.ranges) if known else {}
        self.steps: dict[Atom, int] = dict(known.steps) if known else {}  # each divides its atom
        self.conditions: dict[tuple[int, Relation], None] = dict(known.conditions) if known else {}
        self._bounds: dict[object, tuple[int, int]] = {}
        self._values: dict[Atom, int] = dict(sizes)

    @contextmanager
    def opened(self) -> Iterator["Assumptions"]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)

    def value(self, size: int) -> int:
        if not isinstance(size, Dim):
            return size
        return sum(factor * math.prod(map(self._value, key)) for key, factor in size._terms.items())

    def bounds(self, size: int) -> tuple[int, int]:
        if not isinstance(size, Dim):
            return size, size
        if self is _DECLARED:  # it lasts, so keeps nothing
            return extremes(size._terms, self._atom_bounds)
        if size not in self._bounds:
            self._bounds[size] = extremes(size._terms, self._atom_bounds)
        return self._bounds[size]

    def factor(self, size: int) -> int:
        """The greatest number that is sure to divide it."""

        def of(atom: Atom) -> int:
            low, high = self._atom_bounds(atom)
            return low if low == high else self.steps.get(atom, 1)

        return math.gcd(*(factor * math.prod(map(of, key)) for key, factor in _terms(size).items()))

    def require_multiple(self, size: int, step: int) -> None:
        """Assume of each term what would make it a multiple of `step`, if that holds now."""
        for key, factor in _terms(size).items():
            if len(key) == 1 and self._value(key[0]) % (needed := step // math.gcd(step, factor)) == 0:
                self.conditions[_atom("%", _size({key: 1}), needed), "== 0"] = None
                self.steps[key[0]] = math.lcm(self.steps.get(key[0], 1), needed)

    def require(self, size: Any, relation: Relation) -> None:
        """Add a condition. One on a single symbol, perhaps divided by a number, becomes its range."""
        (key, factor), *others = ((key, each) for key, each in size._terms.items() if key)
        if not others and len(key) == 1 and (key[0].kind == "symbol" or _is_scaled(key[0])):
            (low, high), shift = self._atom_bounds(key[0]), size._terms.get((), 0)
            below, above = -shift // factor, -(shift // factor)  # the root, rounded each way
            if relation == "== 0":
                return self.narrow(key[0], below, below)
            if relation == ">= 0":
                return self.narrow(key[0], *((above, high) if factor > 0 else (low, below)))
            if below != above or below in (low, high):
                return self.narrow(key[0], low + (below == above == low), high - (below == above == high))
        self.conditions[size, relation] = None
        return None

    def narrow(self, atom: Atom, low: int, high: int) -> None:
        old = self._atom_bounds(atom)
        if _is_scaled(atom):
            inner, step = atom.operands
            for size in (inner - low * step, high * step + step - 1 - inner):
                if self.bounds(size)[0] < 0:
                    self.require(size, ">= 0")
        elif (new := (max(low, old[0]), min(high, old[1]))) != old:
            self.ranges[atom], self._bounds = new, {}

    def _value(self, atom: Atom) -> int:
        if atom not in self._values:
            if atom.kind == "symbol":
                raise InvalidArgumentError(f"no tensor gives the size {atom.operands[0]} a value")
            self._values[atom] = OPERATIONS[atom.kind](*map(self.value, atom.operands))
        return self._values[atom]

    def _atom_bounds(self, atom: Atom) -> tuple[int, int]:
        if atom.kind == "symbol":
            return self.ranges.get(atom) or atom.operands[1:]
        operands = [self.bounds(each) for each in atom.operands]
        if all(low == high for low, high in operands):
            return (OPERATIONS[atom.kind](*(low for low, _ in operands)),) * 2
        (low, high), (least, most) = operands[0], operands[-1]
        if atom.kind == "bits":
            return 0 if low < 0 else low.bit_length(), max(-low, high).bit_length()
        if atom.kind == "%":
            return min(0, least + 1), max(0, most - 1)
        if atom.kind == "//" and least <= 0 <= most:
            return -max(-low, high), max(-low, high)
        if atom.kind == "<<":
            least = max(least, 0)
        corners = [OPERATIONS[atom.kind](a, b) for a in (low, high) for b in (least, most)]
        return min(corners), max(corners)


_DECLARED = Assumptions()


def _is_scaled(atom: Atom) -> bool:
    return atom.kind == "//" and not isinstance(atom.operands[1], Dim) and len(atoms_in(atom.operands)) == 1


def current() -> Assumptions:
    return _current.get() or _DECLARED


def bounds(size: int) -> tuple[int, int]:
    """The least and the greatest value that the size can have, or wider."""
    return current().bounds(size) if isinstance(size, Dim) else (size, size)


def assumptions_for(question: str, *sizes: int) -> Assumptions:
    if (known := _current.get()) is None:
        raise ArgumentTypeError(f"{question.format(*sizes)} is known only at run time")
    return known


def symbol_of(size: int) -> Atom | None:
    """The symbol that the size is, if it is just one."""
    (key, factor), *others = _terms(size).items() or [((), 0)]
    return key[0] if factor == len(key) == 1 and not others and key[0].kind == "symbol" else None


def atoms_in(sizes: Iterable[int]) -> list[Atom]:
    """Each comes after those that it is made of."""
    found, stack = set[Atom](), list(sizes)
    while stack:
        for atom in {atom for key in _terms(stack.pop()) for atom in key} - found:
            found.add(atom)
            stack += atom.operands if atom.kind != "symbol" else ()
    return sorted(found)


def symbols_in(sizes: Iterable[int]) -> list[Atom]:
    return [atom for atom in atoms_in(sizes) if atom.kind == "symbol"]


def extreme(kind: str, a: int, b: int) -> int:
    """The "min" or "max" of two, which is an atom unless their bounds decide."""
    low, high = bounds(a - b)
    if low >= 0 or high <= 0:
        return a if (low >= 0) == (kind == "max") else b
    return _atom(kind, a, b)


def formula_of(size: int, name: Callable[[Atom], str]) -> str:
    """As Python, given a name for each atom."""
    terms = sorted(_terms(size).items(), key=lambda term: (term[1] > 0, rank(term[0])), reverse=True)
    texts = [
        ("- " if factor < 0 else "+ ")
        + " * ".join([str(abs(factor))] * (abs(factor) != 1 or not key) + [*map(name, key)])
        for key, factor in terms
    ]
    return " ".join(texts).removeprefix("+ ") or "0"


def operation_of(atom: Atom, text: Callable[[int], str]) -> str:
    """As Python, given the text of each operand."""
    operands = [text(each) for each in atom.operands]
    if atom.kind.isalpha():
        return f"{atom.kind}({', '.join(operands)})"
    return "(" + f" {atom.kind} ".join(each if each.isalnum() else f"({each})" for each in operands) + ")"


def _shown(atom: Atom) -> str:
    if atom.kind != "symbol":
        return operation_of(atom, repr)
    return str(name) if (name := atom.operands[0]).isidentifier() else repr(name)


def substituted(size: int, values: Mapping[Atom, int]) -> int:
    """With integers or Dims in the place of some symbols."""

    def replaced(atom: Atom) -> int:
        if atom.kind == "symbol":
            return values.get(atom, _size({(atom,): 1}))
        operands = [substituted(each, values) for each in atom.operands]
        return (
            extreme(atom.kind, *operands) if atom.kind in ("min", "max") else OPERATIONS[atom.kind](*operands)
        )

    return sum(factor * math.prod(map(replaced, key)) for key, factor in _terms(size).items())
