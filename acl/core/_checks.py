"""Checks of users' arguments, with errors that name the argument."""

import math
import numbers
import operator
import os
import re
from contextlib import suppress
from enum import Enum
from typing import Any, TypeVar

import numpy as np

from acl.core._dim import Dim
from acl.core._errors import ArgumentTypeError, InvalidArgumentError

T = TypeVar("T")
E = TypeVar("E", bound=Enum)

_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


def instance(name: str, value: object, kind: type[T], advice: str = "") -> T:
    if not isinstance(value, kind):
        given = "None" if value is None else type(value).__name__
        wanted = f"{'an' if kind.__name__[0] in 'AEIOU' else 'a'} {kind.__name__}"
        raise ArgumentTypeError(f"{name} must be {wanted}, not {given}{advice and '; ' + advice}")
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


def extents(name: str, values: Any) -> tuple[int, ...]:
    """As `integers`, but Dims stay as they are."""
    given = tuple(values) if isinstance(values, tuple | list) else (values,)
    if Dim not in map(type, given):
        return integers(name, values)
    return tuple([each if type(each) is Dim else integer(name, each) for each in given])


def real(name: str, value: object) -> float:
    """A number that a kernel takes as a float."""
    if not isinstance(value, float | Dim | numbers.Real):
        raise ArgumentTypeError(f"{name} must be a real number, not {value!r}")
    with suppress(OverflowError):
        if not _FLOAT32_OVERFLOW <= abs(number := float(value)) < math.inf:
            return number
    raise InvalidArgumentError(f"{name} is too large for float32")


def flag(name: str, value: object) -> bool:
    if not isinstance(value, int | np.integer | np.bool_):
        raise ArgumentTypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def path(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ArgumentTypeError(f"{name} must be a path, not {type(value).__name__}")
    if "\0" in (text := os.fsdecode(value)):
        raise InvalidArgumentError(f"{name} has a null character: {text!r}")
    return text


def member(name: str, value: object, kind: type[E]) -> E:
    """A member of an enum, given as itself, its number or its name in any case."""
    if isinstance(value, str):
        found = kind.__members__.get(re.sub("[- ]", "_", value).upper())
    elif isinstance(value, numbers.Integral) and not isinstance(value, bool):
        found = next((each for each in kind if each.value == value), None)
    else:
        found = None
    if found is None:
        names = ", ".join(each.name.lower() for each in kind)
        raise InvalidArgumentError(f"{name} is {value!r}; expected one of {names}")
    return found
