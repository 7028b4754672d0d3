"""Resolves #include lines here rather than in the driver.

The cache key then covers the headers' text, and a path never becomes a build option.
"""

import os
import re
from pathlib import Path

from acl.core import InvalidArgumentError

MAX_DEPTH = 64
MAX_CHARACTERS = 16 << 20

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n\0]+)[">]', re.MULTILINE)
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)


def inline_includes(source: str, folder: Path) -> str:
    """Replace each include of a file under `folder`, or beside the including file, by that file's text."""
    once: set[Path] = set()
    total = len(source)

    def expand(text: str, within: tuple[Path, ...]) -> str:
        def replace(match: re.Match[str]) -> str:
            nonlocal total
            places = [each.parent / match[1] for each in within[-1:]] + [folder / match[1]]
            path = next((place.resolve() for place in places if os.path.isfile(place)), None)
            commented = text.rfind("/*", 0, match.start()) > text.rfind("*/", 0, match.start())
            if path is None or commented:
                return match[0]
            if path in within or path in once:
                return ""
            try:
                total += path.stat().st_size + 1024  # so that many empty files reach the limit too
                if len(within) >= MAX_DEPTH or total > MAX_CHARACTERS:
                    raise InvalidArgumentError(f"includes pass {MAX_DEPTH} levels or 16 MB at {path}")
                header, pragmas = _ONCE.subn("", path.read_text(encoding="utf-8-sig", errors="replace"))
            except OSError as error:
                raise InvalidArgumentError(f"cannot read the header {path}: {error.strerror}") from None
            if pragmas:
                once.add(path)
            return expand(header, (*within, path)) + "\n"

        return INCLUDE.sub(replace, text)

    return expand(source, ())
