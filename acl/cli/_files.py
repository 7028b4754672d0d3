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


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block succeeds. A bad path fails before the block."""
    if os.path.isdir(path) or path.endswith(os.sep) or not path:
        raise IsADirectoryError(errno.EISDIR, "expected the name of a file, not of a folder", path)
    if os.path.exists(path) and not os.path.isfile(path):  # renaming would destroy a device or a pipe
        with open(path, "wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".acl-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            yield file
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = path
        raise
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()
