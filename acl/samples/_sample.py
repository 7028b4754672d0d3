"""A problem of any kind, as plain data."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

from acl.core import (
    CODES,
    TREE_TYPES,
    DataType,
    InvalidArgumentError,
    QuantizedDescriptor,
    TensorDescriptor,
    instance,
    product_type,
    timed_type,
)
from acl.graph import MAX_EXTENT
from acl.samples._form import Form
from acl.samples._table import TABLE

_FLOPS_FOR_A_BYTE = 8
_MOST_ELEMENTS = 1 << 48


@dataclass(frozen=True)
class Sample:
    """Work for one kind of kernel, such as Sample("reduce", "outer=8 length=4096 inner=1 passes=2").

    `form` names another function than the kind's usual one, such as "group-norm".
    """

    kind: str
    features: str
    dtype: str = "f32"
    form: str = ""
    name: str = field(default="", compare=False)
    group: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        if instance("kind", self.kind, str) not in TABLE:
            raise InvalidArgumentError(f"kind is {self.kind[:40]!r}; expected one of {', '.join(TABLE)}")
        if instance("form", self.form, str) not in (forms := TABLE[self.kind].forms):
            others = "".join(f", or {each}" for each in forms if each)
            raise InvalidArgumentError(f"form is {self.form[:40]!r}; for {self.kind}, expected none{others}")
        if self.data_type in CODES and self.kind != "gemm":
            raise InvalidArgumentError(f"only products have the type qasymm8, and this is {self.kind}")
        object.__setattr__(self, "dtype", TREE_TYPES[self.data_type])
        features = _complete(self.kind, self.form, instance("features", self.features, str))
        object.__setattr__(self, "features", _text(features))
        if max(map(math.prod, self.definition.shapes)) > _MOST_ELEMENTS:
            raise InvalidArgumentError(f"{self} has over 2^48 elements")

    @classmethod
    def from_query(cls, kind: str, dtype: str, query: Mapping[str, Any]) -> "Sample":
        return cls(kind, _text(query), dtype)

    def __str__(self) -> str:
        usual = _defaults(self.kind, self.form)
        unusual = {name: value for name, value in self.query.items() if value != usual[name]}
        return " ".join(filter(None, [self.kind, self.form, _text(unusual)]))

    @property
    def query(self) -> dict[str, int]:
        return _parsed(self.features)

    @property
    def sizes(self) -> dict[str, int]:
        """The features that must be given. The others mostly change a kernel's source."""
        return {
            name: size for name, size in self.query.items() if _defaults(self.kind, self.form)[name] is None
        }

    @property
    def data_type(self) -> DataType:
        return timed_type(self.dtype)

    @property
    def definition(self) -> Form:
        return _definition(self.kind, self.form, self.features)

    @property
    def nbytes(self) -> int:
        """Of the inputs and the result."""
        if self.definition.format:
            return sum(each.nbytes for each in self.descriptors())
        return (
            sum(map(math.prod, (*self.definition.shapes, self.definition.result))) * self.data_type.itemsize
        )

    @property
    def flops(self) -> int:
        """A rough measure of the work, in which a byte of memory traffic counts as 8 operations."""
        return max(self.definition.operations, _FLOPS_FOR_A_BYTE * self.nbytes)

    def descriptors(self) -> list[TensorDescriptor]:
        """Those of the inputs, and then the result."""
        inputs = [TensorDescriptor(each, self.data_type) for each in self.definition.shapes]
        if format := self.definition.format:
            inputs[-1] = QuantizedDescriptor(inputs[-1].shape, format, self.data_type)
        return [*inputs, TensorDescriptor(self.definition.result, product_type(self.data_type))]


def small_samples(kind: str, dtype: str) -> list[Sample]:
    """Quick ones, at sizes that fit no tile and at some that are aligned."""
    return [Sample(kind, features, dtype, form) for form, features in TABLE[kind].small]


@cache
def _defaults(kind: str, form: str) -> dict[str, int | None]:
    parameters = inspect.signature(TABLE[kind].forms[form]).parameters
    return {name: None if each.default is each.empty else each.default for name, each in parameters.items()}


@lru_cache(1024)
def _definition(kind: str, form: str, features: str) -> Form:
    return TABLE[kind].forms[form](**_parsed(features))


def _complete(kind: str, form: str, features: str) -> dict[str, int]:
    given, defaults, found = _parsed(features), _defaults(kind, form), {}
    title = f"{kind} {form}".strip()
    if unknown := given.keys() - defaults.keys():
        raise InvalidArgumentError(
            f"{title} has no feature {min(unknown)[:40]!r}; it has {', '.join(defaults)}"
        )
    for name, default in defaults.items():
        if (value := given.get(name, default)) is None:
            raise InvalidArgumentError(f"{title} needs {name}; it has {', '.join(defaults)}")
        least, most = (0, MAX_EXTENT if name == "part" else 1) if default == 0 else (1, MAX_EXTENT)
        if not least <= value <= most:
            raise InvalidArgumentError(f"{name} is {value}, but must be from {least} to {most:,}")
        found[name] = value
    return found


def _parsed(features: str) -> dict[str, int]:
    found = {}
    for word in features.split():
        name, _, number = word.partition("=")
        if not (number.isdecimal() and len(number) < 19) or name in found:
            raise InvalidArgumentError(f"{word[:40]!r} is not a new name, '=' and a whole number")
        found[name] = int(number)
    return found


def _text(features: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={int(value)}" for name, value in features.items())
