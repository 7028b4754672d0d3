"""Writing a command's files, with no harm to those that it reads or to earlier results."""

import errno
import itertools
import os
from collections.abc import Hashable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import BinaryIO

from acl.core import InvalidArgumentError
from acl.heuristics import built_in_files
from mlgo import fileio

_Name = str | os.PathLike[str]


class _Rehearsed(Exception):
    """Abandons a write that has shown that it can begin."""


def check_outputs(outputs: Mapping[str, str | None], inputs: Iterable[_Name | None]) -> None:
    """Refuse an output that is an input or another output, or that cannot be written.

    Call it before any work. `outputs` gives the path for each option, or None where that was left out.
    """
    given = {option: path for option, path in outputs.items() if path is not None}
    files = {option: path for option, path in given.items() if not is_stream(path)}
    if not files:
        return
    every_input = (*inputs, *built_in_files(), os.environ.get("ACL_RECORD_SHAPES"))
    read = {identity(path): os.fspath(path) for path in every_input if path}
    written: dict[Hashable, str] = {}
    for option, path in files.items():
        file = identity(path)
        if file in read:
            alias = f", being the same file as {read[file]}" * (read[file] != path)
            raise InvalidArgumentError(f"{path} is both read and written{alias}; give {option} another name")
        if (other := written.setdefault(file, option)) != option:
            raise InvalidArgumentError(
                f"{other} and {option} both write {path}; they must be different files"
            )
    for path in files.values():
        with suppress(_Rehearsed), fileio.replacing(path):
            raise _Rehearsed


def identity(path: _Name) -> Hashable:
    """What every name of one file has in common, through links and mounts, even before the file is made."""
    real = Path(os.path.realpath(path))
    for place in (real, *real.parents):
        if os.path.exists(place):
            status = place.stat()
            return status.st_dev, status.st_ino, real.relative_to(place)
    return real


def spare_name(path: str, label: str) -> str:
    """`path` if writing there loses nothing, and otherwise an unused name such as `results.label.json`."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        return path
    stem, suffix = os.path.splitext(path)
    names = (f"{stem}.{label}{f'-{number}' * (number > 1)}{suffix}" for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def replacing(path: str) -> AbstractContextManager[BinaryIO]:
    """A file that takes the place of `path` if the block succeeds, or the device or pipe of that name.

    Do only the writing in the block: a process that is killed there leaves the temporary file behind.
    """
    return open(path, "wb") if is_stream(path) else fileio.replacing(path)


def is_stream(path: str) -> bool:
    """Whether it is a device or a pipe, which renaming would destroy. A folder is refused."""
    if os.path.isdir(path) or path.endswith(os.sep) or not path:
        raise IsADirectoryError(errno.EISDIR, "expected the name of a file, not of a folder", path)
    # realpath passes over a missing folder before "..", and would so name a file that `path` does not.
    if not os.path.isdir(os.path.dirname(path) or os.curdir):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return os.path.exists(path) and not os.path.isfile(path)
