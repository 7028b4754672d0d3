"""`acl cache`: describe and clear the cache of compiled programs and of what queues have tuned."""

from typing import Annotated

import typer

from acl.cli import _options
from acl.cli._output import print_fields, print_json, print_line, size_text
from acl.runtime import MAX_BYTES, DiskCache, tuned_files

app = typer.Typer(help="Describe or clear the cache of compiled programs.", no_args_is_help=True)


@app.command()
def info(as_json: _options.Json = False) -> None:
    """Print where the cache is, and what it holds. ACL_CACHE_DIR moves it."""
    cache = DiskCache()
    (programs, size), tuned = _contents(cache), len(tuned_files(cache.root))
    if as_json:
        sizes = {"programs": programs, "bytes": size, "max_bytes": MAX_BYTES, "tuned": tuned}
        print_json({"folder": str(cache.root), **sizes})
    else:
        used = f"{size_text(size)} of at most {size_text(MAX_BYTES)}"
        print_fields([("Folder", cache.root), ("Programs", programs), ("Size", used), ("Tuned", tuned)])


@app.command()
def clear(
    tuned: Annotated[bool, typer.Option("--tuned", help="Also forget what queues have tuned.")] = False,
    as_json: _options.Json = False,
) -> None:
    """Remove the cached programs. Results of tuning stay unless --tuned is given, and so do other files."""
    cache = DiskCache()
    programs, size = _contents(cache)
    cache.clear()
    results = tuned_files(cache.root)
    for path in results if tuned else ():
        path.unlink(missing_ok=True)
    if as_json:
        print_json(
            {"folder": str(cache.root), "programs": programs, "bytes": size, "tuned": len(results) * tuned}
        )
    else:
        print_line(f"Removed {programs} program{'s' * (programs != 1)} ({size_text(size)}) from {cache.root}")
        if results:
            count = f"{len(results)} result{'s' * (len(results) != 1)} of tuning"
            print_line(f"Removed {count}" if tuned else f"Kept {count}; --tuned removes those too")


def _contents(cache: DiskCache) -> tuple[int, int]:
    """The number of programs, and the bytes in all of the cache's files."""
    files = cache.files()
    return sum(path.suffix == ".bin" for path in files), sum(stat.st_size for stat in files.values())
