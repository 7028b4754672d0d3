"""Tokens, read on demand.

The caller says which kind of token comes next. That is what lets our additions (comments, exponents)
apply only where upstream would have refused the file: `1e5` is a threshold in a branch, but id 1 and
target `e5` in the table.
"""

import re
from collections.abc import Collection
from typing import NoReturn

from mlgo import _float32
from mlgo._errors import MlgoError, quote
from mlgo._vocabulary import DTYPES, MAX_INTEGER, NEWEST_VERSION, SPACE, one_of

# Every repeat is possessive, so that no input can make a match backtrack.
_DELIMITERS = f"[{SPACE},]*+"
_GAP = rf"{_DELIMITERS}(?:#[^\r\n]*+{_DELIMITERS})*+"
_FREE_TEXT = r"(?![0-9.])[^,\n\[\]]++"


def token(pattern: str) -> re.Pattern[str]:
    """A pattern for `Scanner.take`: delimiters and comments, then the token."""
    return re.compile(f"{_GAP}({pattern})")


_ANY = token(r"[\[\]]|[^,\r\n\[\]#]*+")
_INTEGER = token(r"[0-9]++(?!\.)")
_THRESHOLD = token(r"(?:[0-9]++\.?+|\.)[0-9]*+(?:[eE][+-]?[0-9]+)?")
_NAME = token(r"(?![0-9.])[^,\n\[\]#]++")
_UPSTREAM_NAME = re.compile(f"{_DELIMITERS}({_FREE_TEXT})")
_AFTER_TARGET = re.compile(f"{_DELIMITERS}[0-9]++{_DELIMITERS}(?i:{'|'.join(DTYPES)})")


def position(text: str, offset: int) -> tuple[int, int]:
    """The line and column of an offset, both from 1. Lines end in LF, CRLF or CR."""
    breaks = text.count("\n", 0, offset) + text.count("\r", 0, offset) - text.count("\r\n", 0, offset)
    return breaks + 1, offset - max(text.rfind("\n", 0, offset), text.rfind("\r", 0, offset))


class Scanner:
    def __init__(self, text: str, name: str) -> None:
        self._text = text
        self._name = name
        self._offset = 0
        self.start = 0
        """The offset of the token read last."""
        self.version = 1
        """The major version that the header declares."""

    def fail(self, cause: str, offset: int | None = None) -> NoReturn:
        """Refuse the text, at `offset` or else at the token read last."""
        line, column = position(self._text, self.start if offset is None else offset)
        raise MlgoError(cause, self._name, line, column) from None

    def fail_unknown(self, cause: str, offset: int | None = None) -> NoReturn:
        """Refuse content that a later version of the format might allow."""
        if self.version > NEWEST_VERSION:
            cause += (
                f"; the file is version {self.version} and needs a newer release "
                f"(this one reads up to version {NEWEST_VERSION})"
            )
        self.fail(cause, offset)

    def expected(self, what: str) -> NoReturn:
        """Refuse the next token."""
        found = self._word()
        cause = f"expected {what}, found {quote(found) if found else 'the end of the text'}"
        if "\xa0" in found:
            self.fail(f"{cause}; replace the no-break space with a plain one")
        self.fail_unknown(cause)

    def take(self, pattern: re.Pattern[str]) -> str | None:
        """The next token if it fits the pattern. Otherwise nothing is consumed."""
        match = pattern.match(self._text, self._offset)
        if match is None:
            return None
        self.start, self._offset = match.span(1)
        return match[1]

    def peek(self, pattern: re.Pattern[str]) -> str | None:
        """As `take`, but nothing is consumed."""
        match = pattern.match(self._text, self._offset)
        return match and match[1]

    def accept(self, word: str) -> bool:
        """Consume a keyword or bracket if it comes next. The empty word is the end of the text."""
        before = self._offset
        if self._word().lower() == word:
            return True
        self._offset = before
        return False

    def expect(self, word: str) -> None:
        if not self.accept(word):
            self.expected(repr(word))

    def keyword(self, words: Collection[str], what: str) -> str:
        before = self._offset
        word = self._word().lower()
        if word not in words:
            self._offset = before
            self.expected(f"{what} ({one_of(words)})")
        return word

    def integer(self, what: str) -> int:
        """An unsigned integer, which saturates as upstream's does."""
        digits = self.take(_INTEGER) or self.expected(what)
        # Eleven digits are already past the limit, and int() is not linear in the length.
        return min(int(digits.lstrip("0")[:11] or "0"), MAX_INTEGER)

    def threshold(self) -> float:
        text = self.take(_THRESHOLD) or self.expected("a threshold (a number with no sign)")
        return _float32.parse("0" + text)

    def target(self) -> str:
        """A target. A `#` in it starts a comment only where upstream could not read it as the name."""
        before = self._offset
        name = self.take(_UPSTREAM_NAME)
        if name is not None:
            head, mark, _ = name.partition("#")
            inside_word = head[-1:].strip(SPACE)
            if not mark or inside_word or _AFTER_TARGET.match(self._text, self._offset):
                return name.rstrip(SPACE)
            self._offset = before
        name = self.take(_NAME) or self.expected("a target (a name that starts with no digit or dot)")
        return name.rstrip(SPACE)

    def variables(self) -> tuple[str, ...]:
        """A bracketed list of names, read without comments if upstream could read it."""
        self.expect("[")
        before = self._offset
        names = self._names(_UPSTREAM_NAME)
        if not self.accept("]"):
            self._offset = before
            names = self._names(_NAME)
            if not self.accept("]"):
                self.expected("a variable's name or ']'")
        return names

    def _names(self, pattern: re.Pattern[str]) -> tuple[str, ...]:
        names = []
        while name := self.take(pattern):
            names.append(name.rstrip(SPACE))
        return tuple(names)

    def _word(self) -> str:
        return (self.take(_ANY) or "").rstrip(SPACE)
