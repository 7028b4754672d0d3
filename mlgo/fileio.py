"""Reading text in any usual encoding, and replacing a file in one step. acl uses these too."""

import math
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


def decoded(data: bytes) -> str:
    """The text, in the encoding that fits best. Its start decides, since tables look unlike prose."""
    from charset_normalizer import from_bytes

    return str(from_bytes(data, steps=1, chunk_size=12, threshold=math.inf, cp_isolation=_ENCODINGS).best())


@contextmanager
def replacing(path: str | os.PathLike[str], *, cached: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block succeeds, so that no reader ever sees a part.

    Only a killed process leaves it behind, as `<stem>.<random>.tmp`. Links and permissions are kept, and the
    data is on the disk first. A `cached` file needs none of that, and its folder is made if it is missing.
    """
    target, mode = os.fspath(path) if cached else os.path.realpath(path), None
    folder, name = os.path.split(target)
    stem = os.fsdecode(os.fsencode(name.partition(".")[0])[:64])
    temporary = os.path.join(folder, f"{stem}.{os.urandom(8).hex()}.tmp")
    try:
        if cached:
            os.makedirs(folder, exist_ok=True)
        elif os.path.lexists(target) and not stat.S_ISREG(mode := os.stat(target).st_mode):
            raise OSError("it is not a regular file")
        with open(temporary, "xb") as file:
            if mode is not None:
                os.chmod(temporary, stat.S_IMODE(mode))
            yield file
            if not cached:  # or a power cut could leave the new name on an empty file
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno and error.filename in (None, temporary):
            error.filename = os.fspath(path)
        raise
