"""Signature: the declared layouts of some tensors, and how their Dims follow from real ones."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

from acl.core._descriptor import TensorDescriptor
from acl.core._dim import MAX_SIZE, Assumptions, Sizes, substituted, symbol_of, symbols_in
from acl.core._errors import InvalidArgumentError
from acl.core._polynomial import Atom
from acl.core._ranges import at_sizes
from acl.core._sizes import band, is_fixed

_MOST_SAMPLES = 1024


class Signature:
    def __init__(self, tensors: Mapping[str, TensorDescriptor]) -> None:
        self.tensors = tensors
        # A symbol, the position, name and axis that give it, and the factor and the rest in that extent.
        self._equations: list[tuple[Atom, int, str, int, int, int]] = []
        places = [
            (position, name, axis, extent)
            for position, (name, each) in enumerate(tensors.items())
            for axis, extent in enumerate(() if each.is_fixed else each.shape)
        ]
        unknown = {
            *symbols_in(
                n for each in tensors.values() if not each.is_fixed for n in (*each.shape, *each.strides)
            )
        }
        while unknown:
            for *place, extent in places:
                if len(found := unknown.intersection(symbols_in([extent]))) == 1:
                    rest, once = (substituted(extent, dict.fromkeys(found, value)) for value in (0, 1))
                    if (
                        is_fixed(factor := once - rest)
                        and symbol_of((extent - rest) // (factor or 1)) in found
                    ):
                        self._equations.append((*found, *place, factor, rest))  # type: ignore[arg-type]
                        unknown -= found
                        break
            else:
                name = min(unknown).operands[0]
                raise InvalidArgumentError(
                    f"no input's shape gives {name}; it needs an extent like 2 * {name} + 1"
                )

    def sizes(self, shapes: Sequence[Sequence[int]], check: bool = True) -> Sizes:
        """What the Dims must be, within their bounds if `check`. The tensors may yet differ in other ways."""
        sizes: Sizes = ()
        for symbol, position, name, axis, factor, rest in self._equations:
            if len(shapes[position]) != self.tensors[name].ndim:
                raise InvalidArgumentError(
                    f"{name} has the shape {shapes[position]}; expected {self.tensors[name]}"
                )
            value = (shapes[position][axis] - (rest if is_fixed(rest) else at_sizes(rest, sizes))) // factor
            called, least, most = symbol.operands
            if check and not least <= value <= most:
                raise InvalidArgumentError(
                    f"{name} has the shape {shapes[position]}, so {called} is {value}, "
                    f"but it was declared to be {least} to {most}"
                )
            sizes += ((symbol, value),)
        return sizes

    def fits(self, given: Sequence[TensorDescriptor]) -> bool:
        """Whether some values of the Dims give these, whatever their bounds."""
        try:
            return at_sizes(
                tuple(self.tensors.values()), self.sizes([each.shape for each in given], False)
            ) == tuple(given)
        except (InvalidArgumentError, ZeroDivisionError):
            return False

    def assumed(self, sizes: Sizes) -> tuple[Assumptions, dict[Atom, int]]:
        """The assumptions that a graph starts from, and the symbols that it should take as fixed.

        Sizes of 0 and 1 change what operators do, as with broadcasting, so get graphs of their own.
        """
        known, fixed = Assumptions(sizes), {}
        for symbol, value in sizes:
            known.narrow(symbol, *((value, value) if value < 2 else (2, MAX_SIZE)))
            if value < 2 or symbol.operands[1] == symbol.operands[2]:
                fixed[symbol] = value
        return known, fixed

    def at_largest(self) -> AbstractContextManager[Assumptions]:
        """Assumptions under which to check the tensors, before any sizes are known."""
        return Assumptions(tuple((symbol, symbol.operands[2]) for symbol, *_ in self._equations)).opened()

    def samples(self) -> Iterator[Sizes]:
        """Sizes that between them meet nearly every plan: the middle of each band, then its ends."""
        bands: list[list[tuple[tuple[Atom, int], ...]]] = []
        for symbol, *_ in self._equations:
            _, low, most = symbol.operands
            bands.append([])
            while low <= most:
                high = min(band(low)[1], most)
                bands[-1].append(
                    tuple((symbol, n) for n in (max(low, min(high, band(low)[1] // 2)), low, high))
                )
                low = high + 1
        for choice in itertools.islice(itertools.product(*bands), _MOST_SAMPLES):
            yield from zip(*choice, strict=True) if choice else [()]


def with_fixed(descriptor: TensorDescriptor, fixed: Mapping[Atom, int]) -> TensorDescriptor:
    """The descriptor as the open assumptions have it."""
    if descriptor.is_fixed:
        return descriptor
    shape, strides = (
        [substituted(n, fixed) for n in each] for each in (descriptor.shape, descriptor.strides)
    )
    return TensorDescriptor(shape, descriptor.dtype, strides)


def require_layout(name: str, given: TensorDescriptor, expected: TensorDescriptor) -> None:
    if given != expected:
        raise InvalidArgumentError(f"{name} is {given}, but the operator was configured for {expected}")
