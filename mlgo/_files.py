"""Bytes in and out: the size limit, encodings, and replacing a file in one step."""

import codecs
import contextlib
import os
import stat

from mlgo._errors import MlgoError
from mlgo._heuristics import Heuristics
from mlgo._reader import read
from mlgo._scanner import position
from mlgo._vocabulary import MAX_BYTES
from mlgo._writer import dumps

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
        text = _decode(text, name)
    return read(text.removeprefix(_BOM), name)


def dump(heuristics: Heuristics, path: str | os.PathLike[str]) -> None:
    """Write a file by rename, so that a reader sees the old content or the new and never a part."""
    name = os.fsdecode(path)
    data = dumps(heuristics).encode("utf-8", "surrogateescape")
    _check_size(len(data), name)
    try:
        _replace(os.path.realpath(name), data)
    except (OSError, ValueError) as error:
        raise MlgoError(f"cannot write the file: {_reason(error)}", name) from error


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise MlgoError(f"the file is larger than the limit of {MAX_BYTES >> 20} MB", name)


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _decode(data: bytes, name: str) -> str:
    # A valid file starts with an ASCII character, so a zero among its first two bytes means UTF-16.
    if data.startswith((codecs.BOM_UTF16_BE, b"\0")):
        encoding = "utf-16-be"
    elif data.startswith(codecs.BOM_UTF16_LE) or data[1:2] == b"\0":
        encoding = "utf-16-le"
    else:
        # Upstream takes any bytes as a name, so those that are not UTF-8 are kept as they are.
        return data.decode("utf-8", "surrogateescape")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        valid = data[: error.start].decode(encoding).removeprefix(_BOM)
        cause = f"the file starts as UTF-16 text but is not: {error.reason}"
        raise MlgoError(cause, name, *position(valid, len(valid))) from None


def _replace(path: str, data: bytes) -> None:
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):
        raise OSError("it is not a regular file")
    temporary = os.path.join(os.path.dirname(path), f".mlgo-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if mode is not None:
                os.chmod(temporary, stat.S_IMODE(mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
