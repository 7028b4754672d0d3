"""Checks of users' arguments, with errors that name the argument."""

import numbers
import operator
import re
from enum import Enum
from typing import Any, TypeVar

from acl.core._errors import ArgumentTypeError, InvalidArgumentError

T = TypeVar("T")
E = TypeVar("E", bound=Enum)


def instance(name: str, value: object, kind: type[T], advice: str = "") -> T:
    if not isinstance(value, kind):
        given = "None" if value is None else type(value).__name__
        raise ArgumentTypeError(f"{name} must be a {kind.__name__}, not {given}{advice and '; ' + advice}")
    return value


def integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{name} must be an integer, not {value!r}") from None


def integers(name: str, values: Any) -> tuple[int, ...]:
    """One integer or a sequence of them, as NumPy takes a shape."""
    try:
        return tuple(map(operator.index, values if hasattr(values, "__iter__") else (values,)))
    except TypeError:
        raise ArgumentTypeError(f"{name} must be integers, not {values!r}") from None


def real(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise ArgumentTypeError(f"{name} must be a real number, not {value!r}")
    return float(value)


def member(name: str, value: object, kind: type[E]) -> E:
    """A member of an enum, given as itself, its number or its name in any case."""
    if isinstance(value, str):
        found = kind.__members__.get(re.sub("[- ]", "_", value).upper())
    else:
        found = next((each for each in kind if each == value), None)
    if found is None:
        names = ", ".join(each.name.lower() for each in kind)
        raise InvalidArgumentError(f"{name} is {value!r}; expected one of {names}")
    return found
