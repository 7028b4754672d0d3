"""An operator's attributes: read from text, and turned from C's order of dimensions to NumPy's."""

import re
from typing import Any

from acl import InvalidArgumentError
from acl.core import mapped

from ._dims import from_c

MAX_BYTES = 4096

_ATOM = r"[\w.+-]+"
_FLAT = rf"\{{\s*(?:{_ATOM}\s*(?:,\s*{_ATOM}\s*)*)?\}}"
_ITEM = rf"(?:{_ATOM}|{_FLAT})"
_VALUE = rf"{_ITEM}|\{{\s*{_ITEM}\s*(?:,\s*{_ITEM}\s*)*\}}"
_ATTRIBUTE = re.compile(rf"(\w+)\s*=\s*({_VALUE})\s*(?:,\s*|\Z)", re.ASCII)

_BY_DIMENSION = ("shape", "size", "stride", "dilation", "padding", "scale")


def parse(text: str) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    rest = text.strip()
    while rest:
        if not (found := _ATTRIBUTE.match(rest)):
            raise InvalidArgumentError(
                f"cannot read the attributes at {rest[:40]!r}; expected name=value, with commas between, "
                "where a value is a number, a word or a list in braces"
            )
        if found[1] in attributes:
            raise InvalidArgumentError(f"the attribute {found[1]} is given twice")
        attributes[found[1]], rest = _value(found[2]), rest[found.end() :]
    return attributes


def _value(text: str) -> Any:
    if text.startswith("{"):
        return [_value(item) for item in re.findall(_ITEM, text[1:-1])]
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)


def to_numpy_order(operator: str, arguments: dict[str, Any], rank: int) -> None:
    """Change the arguments of a function of acl.ops, whose first tensor has `rank` dimensions."""
    if operator == "slice" and arguments.get("axes") is None:
        starts = arguments["starts"]
        arguments["axes"] = list(range(len(starts) if isinstance(starts, list) else 1))
    for name, value in arguments.items():
        if name in ("axis", "axes"):
            arguments[name] = value = numpy_axes(value, rank)
        if name in ("shape", "size"):
            arguments[name] = value = mapped(value, lambda n: from_c(n) if isinstance(n, int) else n)
        if isinstance(value, list) and (
            name in _BY_DIMENSION
            or (operator, name) == ("transpose", "axes")
            or (name == "widths" and all(isinstance(each, list) for each in value))
        ):
            arguments[name] = value[::-1]


def numpy_axes(value: Any, rank: int) -> Any:
    """What is no axis is left for the operator to refuse."""
    if isinstance(value, list):
        return [numpy_axes(each, rank) for each in value]
    if not isinstance(value, int):
        return value
    if not -rank <= value < rank:
        raise InvalidArgumentError(f"axis {value} is out of range for {rank} dimensions")
    return -1 - value
