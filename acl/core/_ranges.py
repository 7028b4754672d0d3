"""Things that were made under assumptions about Dims, and finding the one that holds for a run's sizes."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

from acl.core._descriptor import TensorDescriptor
from acl.core._dim import Assumptions, Dim, Sizes, atoms_in, formula_of, operation_of
from acl.core._recent import Recent

T = TypeVar("T")


def evaluator(sizes: Sequence[int]) -> Callable[[Sizes], tuple[int, ...]]:
    """A function that gives the value of each. It is compiled, as it runs whenever sizes change."""
    atoms = atoms_in(sizes)
    names = {atom: f"a{place}" for place, atom in enumerate(atoms)}
    text = partial(formula_of, name=names.__getitem__)
    lines = ["def evaluate(sizes):", "values = dict(sizes)"]
    for place, atom in enumerate(atoms):
        lines.append(
            f"a{place} = "
            + (f"values[atoms[{place}]]" if atom.kind == "symbol" else operation_of(atom, text))
        )
    lines.append(f"return ({''.join(f'{text(each)}, ' for each in sizes)})")
    made: dict[str, Any] = {}
    exec("\n    ".join(lines), {"atoms": atoms, "bits": int.bit_length}, made)
    return made["evaluate"]  # type: ignore[no-any-return]


def at_sizes(value: T, sizes: Sizes) -> T:
    """With each Dim in it replaced by its value. It looks into tuples, descriptors and dataclasses."""
    if not sizes:
        return value
    known, descriptors = Assumptions(sizes), dict[str, TensorDescriptor]()

    def fixed(each: Any) -> Any:
        if isinstance(each, TensorDescriptor):
            if not each.is_fixed and each._key not in descriptors:  # a model's tensors are mostly alike
                descriptors[each._key] = TensorDescriptor(fixed(each.shape), each.dtype, fixed(each.strides))
            return descriptors.get(each._key, each)
        if isinstance(each, int | Dim):
            return known.value(each)
        if isinstance(each, tuple):
            return tuple(map(fixed, each))
        if is_dataclass(each) and not isinstance(each, type):
            return replace(each, **{part.name: fixed(getattr(each, part.name)) for part in fields(each)})
        return each

    return fixed(value)  # type: ignore[no-any-return]


class Range:
    """The sizes for which some assumptions hold."""

    def __init__(self, known: Assumptions) -> None:
        self._bounds = dict(known.ranges)
        open_ones = [
            (size, test) for size, test in known.conditions if test != ">= 0" or known.bounds(size)[0] < 0
        ]
        self._tests = [RELATIONS[test] for _, test in open_ones]
        self._evaluate = evaluator([size for size, _ in open_ones]) if open_ones else None

    def __contains__(self, sizes: Sizes) -> bool:
        for symbol, value in sizes:
            if (ends := self._bounds.get(symbol)) and not ends[0] <= value <= ends[1]:
                return False
        try:
            return self._evaluate is None or all(map(operator.call, self._tests, self._evaluate(sizes)))
        except (ZeroDivisionError, ValueError):  # a later condition leans on an earlier one that fails
            return False


RELATIONS: dict[str, Callable[[int], bool]] = {"== 0": (0).__eq__, "!= 0": (0).__ne__, ">= 0": (0).__le__}


class Ranged(Generic[T]):
    """A cache whose entries each hold for a key and a range of sizes. It keeps the latest `limit`."""

    def __init__(self, limit: int) -> None:
        self._entries: Recent[Range, tuple[object, T]] = Recent(limit)

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: object, sizes: Sizes) -> T | None:
        return next(self.all(key, sizes), None)

    def all(self, key: object, sizes: Sizes) -> Iterator[T]:
        """The oldest first. Each counts as used when it is given."""
        for held, (other, value) in self._entries.items():
            if other == key and sizes in held:
                self._entries.get(held)
                yield value

    def put(self, key: object, known: Assumptions, value: T) -> T:
        return self._entries.put(Range(known), (key, value))[1]

    def drop(self, value: T) -> None:
        for held, (_, other) in self._entries.items():
            if other is value:
                self._entries.drop(held)

    def values(self) -> list[T]:
        return [value for _, value in self._entries.values()]
