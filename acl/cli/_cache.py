"""`acl cache`: describe and clear the cache of compiled programs."""

import typer

from acl.cl._cache import MAX_BYTES, DiskCache
from acl.cli import _options
from acl.cli._output import print_fields, print_json, print_line, size_text

app = typer.Typer(help="Describe or clear the cache of compiled programs.", no_args_is_help=True)


@app.command()
def info(as_json: _options.Json = False) -> None:
    """Print where the cache is, and what it holds. ACL_CACHE_DIR moves it."""
    cache = DiskCache()
    programs, size = _contents(cache)
    if as_json:
        print_json({"folder": str(cache.root), "programs": programs, "bytes": size, "max_bytes": MAX_BYTES})
    else:
        used = f"{size_text(size)} of at most {size_text(MAX_BYTES)}"
        print_fields([("Folder", cache.root), ("Programs", programs), ("Size", used)])


@app.command()
def clear(as_json: _options.Json = False) -> None:
    """Remove the cached programs. Other files in the folder stay."""
    cache = DiskCache()
    programs, size = _contents(cache)
    cache.clear()
    if as_json:
        print_json({"folder": str(cache.root), "programs": programs, "bytes": size})
    else:
        print_line(f"Removed {programs} program{'s' * (programs != 1)} ({size_text(size)}) from {cache.root}")


def _contents(cache: DiskCache) -> tuple[int, int]:
    """The number of programs, and the bytes in all of the cache's files."""
    files = cache.files()
    return sum(path.suffix == ".bin" for path in files), sum(stat.st_size for stat in files.values())
