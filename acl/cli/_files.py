"""Writing a command's output file."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from acl.core._errors import InvalidArgumentError


def refuse_overwriting(output: str, inputs: Iterable[str | None]) -> None:
    if os.path.realpath(output) in map(os.path.realpath, filter(None, inputs)):
        raise InvalidArgumentError(f"{output} is both read and written; choose another name")


def require_writable(path: str) -> None:
    """Fail now if `replacing` would, rather than after the work."""
    if not _is_stream(path):
        with _temporary_beside(path) as temporary:
            temporary.touch(exist_ok=False)


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block succeeds.

    Do only the writing in the block: a process that is killed there leaves the temporary file behind.
    """
    if _is_stream(path):
        with open(path, "wb") as file:
            yield file
        return
    with _temporary_beside(path) as temporary:
        with temporary.open("xb") as file:
            yield file
        if os.path.exists(path):
            shutil.copymode(path, temporary)
        temporary.replace(os.path.realpath(path))


def _is_stream(path: str) -> bool:
    """Whether it is a device or a pipe, which renaming would destroy. A folder is refused."""
    if os.path.isdir(path) or path.endswith(os.sep) or not path:
        raise IsADirectoryError(errno.EISDIR, "expected the name of a file, not of a folder", path)
    return os.path.exists(path) and not os.path.isfile(path)


@contextmanager
def _temporary_beside(path: str) -> Iterator[Path]:
    """An unused name, whose file is removed afterwards. Errors about it name `path`."""
    temporary = Path(os.path.realpath(path)).with_name(f".acl-{secrets.token_hex(8)}.tmp")
    try:
        yield temporary
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = path
        raise
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()
