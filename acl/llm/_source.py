"""Finds a model on the disk, or fetches it from the Hugging Face hub."""

import errno
import os
import re
from pathlib import Path

from acl import InvalidArgumentError
from acl.llm._checkpoint import Checkpoint
from acl.llm._folder import FILES, read_folder
from acl.llm._gguf import PART, read_gguf

_ON_HUB = re.compile(r"(\w[\w.-]*)/(\w[\w.-]*)(?<!\.gguf)(?:/(\w[\w./-]*\.gguf))?")


def read_checkpoint(source: str | os.PathLike[str]) -> Checkpoint:
    if not isinstance(source, str | os.PathLike):
        raise InvalidArgumentError(
            f"the model is a {type(source).__name__}; expected a path, or a name on the hub"
        )
    if not (path := Path(source).expanduser()).exists():
        named = _ON_HUB.fullmatch(source) if isinstance(source, str) else None
        if not named or Path(named[1]).exists():  # a slip in a path is not sent to the hub
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
        path = _fetched(f"{named[1]}/{named[2]}", named[3])
    if path.suffix == ".safetensors":
        path = path.parent
    return read_folder(path) if path.is_dir() else read_gguf(path)


def _fetched(repository: str, file: str | None) -> Path:
    from huggingface_hub import snapshot_download

    patterns = [PART.sub("-*-of-*.gguf", file)] if file else list(FILES)
    try:
        return Path(snapshot_download(repository, allow_patterns=patterns), file or "")
    except Exception as error:  # its own, its HTTP client's, or the disk's
        reason = str(error).strip().partition("\n")[0]
        raise InvalidArgumentError(
            f"{repository} is no file or folder here, and the hub says: {reason}"
        ) from error
