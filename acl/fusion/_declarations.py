"""Which sizes of a fused function's arguments are Dims: as the user declared, or as its calls suggest."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from acl.core import (
    Atom,
    Dim,
    InvalidArgumentError,
    QuantizedDescriptor,
    Recent,
    Signature,
    Sizes,
    TensorDescriptor,
    with_fixed,
)
from acl.fusion._call import Call, argument_names, is_constant
from acl.graph import Input, input_node

_CALLS_BEFORE_GUESSING, _CALLS_REMEMBERED = 3, 8
_MOST = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Declaration:
    """`constants` says which of the tensors must be constant."""

    form: object
    signature: Signature
    constants: Sequence[bool]
    is_guessed: bool = False

    @classmethod
    def of(cls, call: Call, tensors: Sequence[TensorDescriptor], is_guessed: bool = False) -> "Declaration":
        signature = Signature(dict(zip(argument_names(len(tensors)), tensors, strict=True)))
        return cls(call.form, signature, [*map(is_constant, call.bodies)], is_guessed)

    def inputs(self, fixed: Mapping[Atom, int]) -> list[Input]:
        pairs = zip(self.signature.tensors.values(), self.constants, strict=True)
        return [input_node(with_fixed(each, fixed), constant) for each, constant in pairs]

    def fits(self, call: Call) -> bool:
        return (
            call.form == self.form
            and all(map(operator.le, self.constants, map(is_constant, call.bodies)))
            and self.signature.fits([body.descriptor for body in call.bodies])
        )


def declaration_for(declared: Sequence[Declaration], call: Call) -> tuple[Declaration, Sizes] | None:
    """The latest that serves the call. A call that is only past a user's bounds is an error."""
    refusal = None
    for each in reversed(declared):
        if each.fits(call):
            try:
                return each, each.signature.sizes([body.descriptor.shape for body in call.bodies])
            except InvalidArgumentError as error:
                refusal = refusal or (None if each.is_guessed else error)
    if refusal is not None:
        raise refusal
    return None


class SizeHistory:
    """Earlier calls that differ only in sizes. Extents that always move together share a Dim."""

    def __init__(self, limit: int) -> None:
        self._calls: Recent[object, list[tuple[TensorDescriptor, ...]]] = Recent(limit)
        self._guesses: Recent[object, Declaration] = Recent(limit)

    def guesses(self, call: Call) -> list[Declaration]:
        return [guess] if (guess := self._guesses.get(_kind(call))) else []

    def note(self, call: Call) -> tuple[Declaration, Sizes] | None:
        """Remember the call, and give a new guess for it if there have been enough."""
        kind, latest = _kind(call), tuple(body.descriptor for body in call.bodies)
        earlier = [each for each in self._calls.get(kind) or () if each != latest]
        calls = self._calls.put(kind, [*earlier[1 - _CALLS_REMEMBERED :], latest])
        if len(calls) < _CALLS_BEFORE_GUESSING:
            return None
        dims: dict[tuple[int, ...], int] = {}

        def extent(*values: int) -> int:
            if len(set(values)) == 1:
                return values[0]
            return dims.setdefault(values, Dim(f"n{len(dims)}", min=0, max=_MOST))

        tensors = [
            _general(each[-1], [*map(extent, *(x.shape for x in each))]) for each in zip(*calls, strict=True)
        ]
        if not dims:
            return None
        return declaration_for(
            [self._guesses.put(kind, Declaration.of(call, tensors, is_guessed=True))], call
        )


def _kind(call: Call) -> object:
    """Equal for calls that one guess may serve. A constant keeps its sizes, so that it can be packed."""
    return call.form, *[
        body.descriptor if is_constant(body) else (body.descriptor.ndim, body.descriptor.dtype)
        for body in call.bodies
    ]


def _general(latest: TensorDescriptor, shape: Sequence[int]) -> TensorDescriptor:
    """With strides that follow the sizes wherever the latest tensor has no gaps."""
    if isinstance(latest, QuantizedDescriptor):
        return latest
    if latest.is_dense:
        return TensorDescriptor(shape, latest.dtype)
    strides, step, general = list(latest.strides), latest.dtype.itemsize, latest.dtype.itemsize
    for axis in sorted(range(latest.ndim), key=lambda axis: abs(strides[axis])):
        if strides[axis]:
            general, step = general if strides[axis] == step else strides[axis], strides[axis]
            strides[axis], general, step = general, general * shape[axis], step * latest.shape[axis]
    return TensorDescriptor(shape, latest.dtype, strides)
