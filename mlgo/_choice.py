"""The value of a leaf of `gemm-config` or a later kind: a kernel family and its named fields."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from mlgo._errors import MlgoError, quote
from mlgo._scanner import Scanner, token
from mlgo._vocabulary import MAX_INTEGER, SPACE, as_integer, as_tuple

_FAMILY = "[a-z0-9-]++"
_FIELD = "[A-Za-z_][A-Za-z0-9_]*+"
_ENDS = rf"(?![^{SPACE},\[\]#])"

_FAMILY_TOKEN = token(_FAMILY + _ENDS)
_WHOLE_TOKEN = token(r"[^\]#\r\n]{1,400}+\]")
_FIELD_TOKEN = token(_FIELD)
_EQUALS_TOKEN = token("=")
_VALUE_TOKEN = token("(?ai:[0-9]++|true|false)" + _ENDS)


@dataclass(frozen=True, slots=True)
class Choice:
    """A kernel family and its fields, as plain data: what they mean is up to the program that asks."""

    family: str
    fields: tuple[tuple[str, int], ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.family, str) or not re.fullmatch(_FAMILY, self.family):
            raise MlgoError(
                f"a family must be lower-case letters, digits and hyphens, not {quote(self.family)}"
            )
        fields: dict[str, int] = {}
        for pair in as_tuple(self.fields, "fields"):
            match pair:
                case (str(name), value) if re.fullmatch(_FIELD, name):
                    if name in fields:
                        raise MlgoError(f"field {quote(name)} is given twice")
                    fields[name] = as_integer(value, f"field {quote(name)}")
                case _:
                    raise MlgoError(f"a field must be a pair (identifier, integer), not {quote(pair)}")
        object.__setattr__(self, "fields", tuple(fields.items()))

    def __str__(self) -> str:
        return f"{self.family} [{', '.join(f'{name}={value}' for name, value in self.fields)}]"

    @staticmethod
    def parse(text: str) -> "Choice":
        """Read text such as `hopper [block_m=128, stages=4]`, as `str` writes it."""
        scanner = Scanner(text, "<string>")
        choice = _read_parts(scanner)
        if not scanner.accept(""):
            scanner.expected("nothing after ']'")
        return choice


def read_choice(scanner: Scanner) -> Choice:
    """Trees repeat a few answers in many leaves, so one that fills a short line is parsed only once."""
    with suppress(MlgoError):
        if text := scanner.peek(_WHOLE_TOKEN):
            choice = _parse_once(text)
            scanner.take(_WHOLE_TOKEN)
            return choice
    return _read_parts(scanner)


_parse_once = lru_cache(256)(Choice.parse)


def _read_parts(scanner: Scanner) -> Choice:
    family = scanner.take(_FAMILY_TOKEN) or scanner.expected(
        "a kernel family (lower-case letters, digits and hyphens)"
    )
    scanner.expect("[")
    fields: dict[str, int] = {}
    while name := scanner.take(_FIELD_TOKEN):
        if name in fields:
            scanner.fail(f"field {quote(name)} is given twice")
        if not scanner.take(_EQUALS_TOKEN):
            scanner.expected(f"'=' after {quote(name)}")
        fields[name] = _read_value(scanner, name)
    if not scanner.accept("]"):
        scanner.expected("a field (name=value) or ']'")
    return Choice(family, tuple(fields.items()))


def _read_value(scanner: Scanner, name: str) -> int:
    text = scanner.take(_VALUE_TOKEN) or scanner.expected(
        f"a value for {quote(name)} (an integer with no sign, true or false)"
    )
    if text.isalpha():
        return int(text.lower() == "true")
    value = int(text.lstrip("0")[:11] or "0")
    if value > MAX_INTEGER:
        scanner.fail(f"field {quote(name)} must be at most {MAX_INTEGER}")
    return value
