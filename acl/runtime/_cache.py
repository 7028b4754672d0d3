"""The persistent cache of program binaries.

An entry is one file, `programs/<SHA-256 of its key>.bin`:

    8 bytes  "ACLCACHE"      4 bytes  format version, little-endian
    32 bytes SHA-256 of the key      32 bytes  SHA-256 of the payload      the payload

Entries are written by rename, so readers need no lock. One that fails any check counts as missing and
is written again. A folder that cannot be written costs only speed. Past MAX_BYTES the entries that were
used longest ago are removed.
"""

import hashlib
import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import platformdirs

from acl.core import logger
from mlgo.fileio import replacing

FORMAT_VERSION = 1
MAX_BYTES = 256 << 20

_HEADER = b"ACLCACHE" + FORMAT_VERSION.to_bytes(4, "little")
_OUR_FILES = re.compile(r"[0-9a-f]{64}\.(bin|cl|\w+\.tmp)")
_ABANDONED_SECONDS = 3600


def digest(parts: Sequence[str | bytes]) -> bytes:
    state = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        state.update(len(data).to_bytes(8, "little") + data)
    return state.digest()


class DiskCache:
    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        root = root or os.environ.get("ACL_CACHE_DIR") or platformdirs.user_cache_dir("acl")
        self.root = Path(os.path.abspath(os.path.expanduser(root)))
        self._folder = self.root / "programs"

    def has(self, key: bytes) -> bool:
        return os.path.exists(self._folder / f"{key.hex()}.bin")

    def load(self, key: bytes) -> bytes | None:
        path = self._folder / f"{key.hex()}.bin"
        try:
            with path.open("rb") as file:
                header, checksum, payload = file.read(len(_HEADER) + 32), file.read(32), file.read(MAX_BYTES)
        except OSError:
            return None
        if header != _HEADER + key or checksum != hashlib.sha256(payload).digest():
            logger.info("the cache entry %s is damaged or stale, so will be rebuilt", path)
            return None
        with suppress(OSError):
            os.utime(path)
        return payload

    def store(self, key: bytes, payload: bytes) -> None:
        self._write(key, "bin", _HEADER + key + hashlib.sha256(payload).digest() + payload)

    def save_source(self, key: bytes, source: str) -> Path | None:
        """Keep the source of a failed build where the user can read it."""
        return self._write(key, "cl", source.encode(errors="replace"))

    def files(self) -> dict[Path, os.stat_result]:
        """The cache's own files. Anything else in the folder is never touched."""
        found = {}
        with suppress(OSError):
            for path in self._folder.iterdir():
                with suppress(OSError):
                    if _OUR_FILES.fullmatch(path.name):
                        found[path] = path.stat()
        return found

    def clear(self) -> None:
        for path in self.files():
            path.unlink(missing_ok=True)

    def _write(self, key: bytes, suffix: str, data: bytes) -> Path | None:
        path = self._folder / f"{key.hex()}.{suffix}"
        try:
            with replacing(path, cached=True) as file:
                file.write(data)
        except OSError as error:
            logger.info("cannot write to the cache in %s: %s", self.root, error)
            return None
        self._evict()
        return path

    def _evict(self) -> None:
        files = sorted(self.files().items(), key=lambda item: item[1].st_mtime)
        excess = sum(stat.st_size for _, stat in files) - MAX_BYTES
        for path, stat in files:
            if excess > 0 or (path.suffix == ".tmp" and stat.st_mtime < time.time() - _ABANDONED_SECONDS):
                excess -= stat.st_size
                with suppress(OSError):
                    path.unlink()
