"""Lays out the `native` folder: the libraries, headers, and files by which build systems find them."""

import io
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from ._headers import Headers

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = ROOT / "include"
SHIM = ROOT / "bindings" / "shim"
PROVIDER = ROOT / "bindings" / "provider"
IN_PLACE = ROOT / "bindings" / "python" / "native"

_TEMPLATES = {
    "aclcompute.pc": "lib/pkgconfig",
    "AclComputeConfig.cmake": "lib/cmake/AclCompute",
    "AclComputeConfigVersion.cmake": "lib/cmake/AclCompute",
}


class _Obstacle(Exception):
    """The library cannot be built on this machine."""


def build(native: Path, release: str, *, editable: bool) -> str | None:
    """Fill `native` afresh. If the library cannot be built, leave the reason there and return it."""
    with tempfile.TemporaryDirectory() as temporary:
        staged = Path(temporary, "native")
        staged.mkdir()
        try:
            _fill(staged, release, editable)
            reason = None
        except _Obstacle as obstacle:
            reason = str(obstacle)
            shutil.rmtree(staged)
            staged.mkdir()
            (staged / "missing.txt").write_text(f"{reason}\n", encoding="utf-8")
        shutil.rmtree(native, ignore_errors=True)
        shutil.copytree(staged, native)
    return reason


def _fill(native: Path, release: str, editable: bool) -> None:
    headers = Headers(INCLUDE, SHIM)
    _compile_shim(headers, native / "lib" / "libaclcompute.so", release)
    beside = f"-L{native / 'lib'}", "-Wl,-rpath,$ORIGIN", "-laclcompute"
    _compile(PROVIDER, native / "lib" / "libaclprovider.so", release, beside)
    (native / "declarations.py").write_text(_cffi_module(headers), encoding="utf-8")
    shutil.copytree(INCLUDE, native / "include")
    for name, folder in _TEMPLATES.items():
        text = Path(__file__).with_name(f"{name}.in").read_text(encoding="utf-8")
        (native / folder).mkdir(parents=True, exist_ok=True)
        (native / folder / name).write_text(text.replace("@RELEASE@", release), encoding="utf-8")
    if editable:
        (native / "editable.cfg").write_bytes(b"python = " + os.fsencode(sys.executable) + b"\n")


def _cffi_module(headers: Headers) -> str:
    """The declarations, parsed now so that start-up need not."""
    try:
        import cffi  # type: ignore[import-untyped]
    except ImportError:
        raise _Obstacle("the Python package cffi was missing from the build environment") from None
    ffi, source = cffi.FFI(), io.StringIO()
    ffi.cdef(headers.declarations)
    ffi.set_source("declarations", None)
    with redirect_stdout(io.StringIO()):  # where cffi announces each file
        ffi.emit_python_code(source)
    return f'{source.getvalue()}digest = b"{headers.digest}"\n'


def _compiler() -> list[str]:
    chosen = os.environ.get("CC")
    candidates = [chosen] if chosen else [sysconfig.get_config_var("CC") or "cc", "cc", "gcc", "clang"]
    for command in map(shlex.split, candidates):
        if command and shutil.which(command[0]):
            return command
    raise _Obstacle(f"there was no C compiler ({chosen or 'cc, gcc or clang'})")


def _compile_shim(headers: Headers, library: Path, release: str) -> None:
    if sys.platform != "linux" or sys.maxsize < 1 << 32:
        raise _Obstacle("the system was not 64-bit Linux")
    _compiler()  # its absence is the first thing to mend
    python_headers = sysconfig.get_path("include")
    if not Path(python_headers, "Python.h").is_file():
        raise _Obstacle(f"there was no Python.h in {python_headers} (Debian and Ubuntu: python3-dev)")
    flags = (
        f'-DACL_PYTHON_VERSION="{sysconfig.get_python_version()}"',
        f'-DACL_PYTHON_LDVERSION="{sysconfig.get_config_var("LDVERSION")}"',
        *("-isystem", python_headers, "-x", "c", "-"),
    )
    library.parent.mkdir()
    _compile(SHIM, library, release, flags, headers.stubs)


def _compile(folder: Path, library: Path, release: str, flags: Sequence[str], stdin: str = "") -> None:
    compiler = _compiler()
    command = [
        *compiler,
        *("-std=gnu11", "-O2", "-Wall", "-Wextra", "-fPIC", "-shared", "-pthread", "-D_GNU_SOURCE=1"),
        *(f'-DACL_RELEASE="{release}"', f"-I{INCLUDE}", f"-I{SHIM}"),
        *shlex.split(os.environ.get("CFLAGS", "")),
        *map(str, sorted(folder.glob("*.c"))),
        *(*flags, "-o", str(library)),
        # nodelete: Python, the handlers for exit, fork and signals, and sessions outlive any dlclose.
        *(f"-Wl,-soname,{library.name}", "-Wl,-z,nodelete", "-Wl,-z,defs"),
        f"-Wl,--version-script={folder / 'exports.map'}",
        *shlex.split(os.environ.get("LDFLAGS", "")),
        *("-ldl", "-lm"),
    ]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, errors="replace")
    if result.returncode or not library.is_file():
        raise _Obstacle(f"the C compiler ({compiler[0]}) failed\n{result.stderr}".strip())
    sys.stderr.write(result.stderr)
