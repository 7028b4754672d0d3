"""Reads the header of a GGUF file.

The gguf package's reader makes arrays for every token, which takes seconds, and trusts the file's counts.
"""

import mmap
import struct
from pathlib import Path
from typing import Any

from gguf import GGML_QUANT_SIZES, GGUF_DEFAULT_ALIGNMENT, GGMLQuantizationType, GGUFValueType

from acl import InvalidArgumentError, UnsupportedConfigError
from acl.llm._checkpoint import FLOAT_TYPES, QUANTIZED_TYPES, Stored, positive, require_known

MOST_ENTRIES = 1 << 22  # in a list, such as of tokens or tensors
_MOST_NESTING, _MOST_AXES = 4, 4
_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))  # by value type
_LENGTH = struct.Struct("<Q").unpack_from


def read_header(file: Path) -> tuple[dict[str, Any], dict[str, Stored]]:
    """The file's values and its tensors, by name."""
    with file.open("rb") as stream:
        if stream.read(4) != b"GGUF":
            raise InvalidArgumentError(f"{file} is not a GGUF file; give one, or a folder of safetensors")
        with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                return _Reader(file, data).header()
            except (struct.error, OverflowError):
                raise InvalidArgumentError(f"{file} is cut short: it ends inside its header") from None


class _Reader:
    def __init__(self, file: Path, data: mmap.mmap) -> None:
        self._file, self._data, self._at = file, data, 4

    def header(self) -> tuple[dict[str, Any], dict[str, Stored]]:
        file = self._file
        require_known("version of GGUF", self._numbers("I")[0], (2, 3), file)
        tensors, entries = self._count("tensors", 24), self._count("values", 13)
        values = {self._texts(1)[0]: self._values(self._numbers("I")[0], 1, 0)[0] for _ in range(entries)}
        listed = [self._tensor() for _ in range(tensors)]
        start = self._at + -self._at % positive(values, "general.alignment", file, GGUF_DEFAULT_ALIGNMENT)
        stored = {name: Stored(file, start + offset, shape, type) for name, shape, type, offset in listed}
        if len(stored) < len(listed):
            raise InvalidArgumentError(f"{file} lists a tensor twice")
        if (end := max((each.offset + each.nbytes for each in stored.values()), default=0)) > len(self._data):
            raise InvalidArgumentError(
                f"{file} is cut short: it has {len(self._data):,} bytes, and its tensors need {end:,}"
            )
        return values, stored

    def _tensor(self) -> tuple[str, tuple[int, ...], str, int]:
        (name,), (axes,) = self._texts(1), self._numbers("I")
        if not 1 <= axes <= _MOST_AXES:
            raise InvalidArgumentError(
                f"{self._file}: {name!r:.80} has {axes:,} axes; expected 1 to {_MOST_AXES}"
            )
        *sizes, number, offset = self._numbers(f"{axes}QIQ")
        type = next((each.name.lower() for each in GGMLQuantizationType if each == number), number)
        require_known(f"type of {name!r:.80}", type, (*FLOAT_TYPES, *QUANTIZED_TYPES), self._file)
        if sizes[0] % (block := GGML_QUANT_SIZES[number][0]):
            raise InvalidArgumentError(
                f"{self._file}: {name!r:.80} has rows of {sizes[0]}, and {type} has blocks of {block}"
            )
        return name, tuple(reversed(sizes)), type, offset

    def _values(self, type: int, count: int, depth: int) -> list[Any]:
        if type in _NUMBERS:
            return list(self._numbers(f"{count}{_NUMBERS[type]}"))
        if type == GGUFValueType.STRING:
            return self._texts(count)
        if type != GGUFValueType.ARRAY:
            raise InvalidArgumentError(
                f"{self._file} has a value of the unknown type {type}, at byte {self._at:,}"
            )
        if depth >= _MOST_NESTING:
            raise UnsupportedConfigError(f"{self._file} nests lists more than {_MOST_NESTING} deep")
        return [self._values(self._numbers("I")[0], self._count("items", 1), depth + 1) for _ in range(count)]

    def _count(self, what: str, least_bytes: int) -> int:
        count: int = self._numbers("Q")[0]
        if count * least_bytes > len(self._data) - self._at:
            raise InvalidArgumentError(
                f"{self._file} is cut short or damaged: it counts {count:,} {what}, "
                f"which its {len(self._data):,} bytes cannot hold"
            )
        if count > MOST_ENTRIES:
            raise UnsupportedConfigError(
                f"{self._file} counts {count:,} {what}; the limit is {MOST_ENTRIES:,}"
            )
        return count

    def _numbers(self, format: str) -> tuple[Any, ...]:
        numbers = struct.unpack_from(f"<{format}", self._data, self._at)
        self._at += struct.calcsize(f"<{format}")
        return numbers

    def _texts(self, count: int) -> list[str]:
        data, at, size, texts = self._data, self._at, len(self._data), []
        for _ in range(count):
            start = at + 8
            if (at := start + _LENGTH(data, at)[0]) > size:
                raise struct.error
            texts.append(data[start:at].decode(errors="replace"))
        self._at = at
        return texts
