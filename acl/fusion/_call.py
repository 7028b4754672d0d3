"""Call: the arguments of one call, sorted into tensors, plain values and other objects."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from acl.core import MAX_NESTING, NESTS, ArgumentTypeError, InvalidArgumentError, TensorDescriptor, mapped
from acl.fusion._surroundings import atom_key, is_atom
from acl.runtime import Body, ClTensor, Context, QuantizedTensor, body_of

_TENSORS, _NONE = {ClTensor, QuantizedTensor}, atom_key(None)  # asking isinstance about an ABC is slow


@dataclass(frozen=True)
class Position:
    position: int


class Call:
    """`key` is equal for calls which trace alike, if their `objects` do not differ either.

    `form` is all of that but the `layouts` of the tensors. With `described`, descriptors stand for tensors.
    """

    def __init__(
        self, arguments: tuple[Any, ...], keywords: Mapping[str, Any], described: bool = False
    ) -> None:
        if described:
            arguments, keywords = mapped((arguments, keywords), _stand_in)
        self.arguments, self.keywords = arguments, keywords
        self.context: Context | None = None
        self.bodies: list[Body] = []
        self.layouts: list[object] = []
        self.positions: dict[Body, int] = {}  # a tensor that is passed twice is one input
        self.objects: list[object] = []
        self.form = (
            *self._keys(arguments, 1),
            (*keywords, *self._keys(keywords.values(), 1)) if keywords else None,
        )
        self.key = self.form, *self.layouts

    def without_tensors(self) -> "Call":
        """The call with a Position for each tensor, so that it keeps none alive."""
        blank = copy(self)
        blank.arguments, blank.keywords = self.replaced(Position)
        blank.context, blank.bodies, blank.positions = None, [], {}
        return blank

    def with_tensors(self, context: Context, bodies: list[Body]) -> "Call":
        filled = Call.__new__(Call)
        filled.__dict__ = {**self.__dict__, "context": context, "bodies": bodies}
        filled.layouts = [part for body in bodies for part in (body.descriptor._key, is_constant(body))]
        filled.key = self.form, *filled.layouts
        return filled

    def replaced(self, stand_in: Callable[[int], Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments and keywords, with what `stand_in` gives for the position of each tensor."""

        def replace(value: Any) -> Any:
            if isinstance(value, ClTensor | Body):
                return stand_in(self.positions[value if isinstance(value, Body) else value._body])
            return stand_in(value.position) if isinstance(value, Position) else value

        return mapped(self.arguments, replace), mapped(self.keywords, replace)

    def _keys(self, values: Iterable[Any], depth: int) -> list[Any]:
        """This runs at every call, so it treats tensors, the usual case, without calling anything."""
        keys, context, positions = [], self.context, self.positions
        for value in values:
            if type(value) not in _TENSORS:
                if value is None:
                    keys.append(_NONE)
                    continue
                if isinstance(value, NESTS) or not isinstance(value, ClTensor):
                    keys.append(self._key(value, depth))
                    context = self.context
                    continue
            if context is None:
                context = self.context = value._context or value.context
            body = value._body if value._context is context else body_of(value, "a tensor", context)
            if body not in positions:
                positions[body] = len(positions)
                self.bodies.append(body)
                self.layouts += body.descriptor._key, body.place is not None and body.storage.is_constant
            keys.append(positions[body])
        return keys

    def _key(self, value: Any, depth: int) -> Any:
        if isinstance(value, NESTS):
            if depth >= MAX_NESTING:
                raise InvalidArgumentError(f"arguments nest at most {MAX_NESTING} deep")
            if type(value) not in NESTS:  # its methods may read anything
                self.objects.append(type(value))
            items = value.items() if isinstance(value, dict) else value
            return type(value), *self._keys(items, depth + 1)
        if is_atom(value):
            return atom_key(value)
        if isinstance(value, Body):
            self.positions[value] = len(self.bodies)
            self.bodies.append(value)
            self.layouts += value.descriptor._key, False
            return self.positions[value]
        if isinstance(value, slice):
            return slice, *self._keys((value.start, value.stop, value.step), depth + 1)
        if isinstance(value, np.ndarray):
            raise ArgumentTypeError("cannot take a ndarray as an argument; ctx.tensor() makes a tensor of it")
        self.objects.append(value)
        return None


def _stand_in(value: Any) -> Any:
    return Body(value) if isinstance(value, TensorDescriptor) else value


def is_constant(body: Body) -> bool:
    return body.place is not None and body.storage.is_constant


def argument_names(count: int) -> list[str]:
    return [f"tensor argument {position}" for position in range(count)]
