"""Bytes in and out: loading and dumping, within the size limit."""

import os

from mlgo._errors import MlgoError
from mlgo._heuristics import Heuristics
from mlgo._reader import read
from mlgo._vocabulary import MAX_BYTES
from mlgo._writer import dumps
from mlgo.fileio import decoded, replacing

_BOM = "\ufeff"


def load(path: str | os.PathLike[str]) -> Heuristics:
    """Read and check a file. Every failure, a missing file included, is an `MlgoError`."""
    name = os.fsdecode(path)
    try:
        with open(name, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            # A pipe reports no size, so the read is bounded as well.
            data = file.read(MAX_BYTES + 1) if size <= MAX_BYTES else b""
    except (OSError, ValueError) as error:
        raise MlgoError(f"cannot read the file: {_reason(error)}", name) from error
    _check_size(size, name)
    return loads(data, name=name)


def loads(text: str | bytes, *, name: str = "<string>") -> Heuristics:
    """Read and check a file's content. `name` stands for the path in errors."""
    _check_size(len(text), name)
    if not isinstance(text, str):
        text = decoded(text)
    return read(text.removeprefix(_BOM), name)


def dump(heuristics: Heuristics, path: str | os.PathLike[str]) -> None:
    """Write a file by rename, so that a reader sees the old content or the new and never a part."""
    name = os.fsdecode(path)
    data = dumps(heuristics).encode("utf-8", "surrogateescape")
    _check_size(len(data), name)
    try:
        with replacing(name) as file:
            file.write(data)
    except (OSError, ValueError) as error:
        raise MlgoError(f"cannot write the file: {_reason(error)}", name) from error


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise MlgoError(f"the file is larger than the limit of {MAX_BYTES >> 20} MB", name)


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
