"""`acl config`: what a compiler needs in order to use the C library."""

import os
import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from acl.cli._options import Json
from acl.cli._output import complain, fail, print_fields, print_json

_RUNNER = Path(__file__).parents[1] / "export" / "runner"


def config(
    cflags: Annotated[bool, typer.Option("--cflags", help="Print the compiler's flags.")] = False,
    libs: Annotated[bool, typer.Option("--libs", help="Print the linker's flags, with an rpath.")] = False,
    include_dir: Annotated[bool, typer.Option("--include-dir", help="Print the headers' folder.")] = False,
    lib_dir: Annotated[bool, typer.Option("--lib-dir", help="Print the library's folder.")] = False,
    pkgconfig_dir: Annotated[
        bool, typer.Option("--pkgconfig-dir", help="Print the folder for PKG_CONFIG_PATH.")
    ] = False,
    cmake_dir: Annotated[bool, typer.Option("--cmake-dir", help="Print CMake's AclCompute_DIR.")] = False,
    runner: Annotated[
        bool,
        typer.Option("--runner", help="Print what compiles the runner of exported files into a program."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Print the flags and folders of the C library, as in: cc main.c $(acl config --cflags --libs)"""
    needs_library = not runner or any((cflags, libs, include_dir, lib_dir, pkgconfig_dir, cmake_dir))
    native = _native_folder() if needs_library else Path()
    include, lib = native / "include", native / "lib"
    known: dict[str, tuple[bool, list[str] | str]] = {
        "cflags": (cflags, [f"-I{include}"]),
        "libs": (libs, [f"-L{lib}", f"-Wl,-rpath,{lib}", "-laclcompute"]),
        "include_dir": (include_dir, str(include)),
        "lib_dir": (lib_dir, str(lib)),
        "pkgconfig_dir": (pkgconfig_dir, str(lib / "pkgconfig")),
        "cmake_dir": (cmake_dir, str(lib / "cmake" / "AclCompute")),
        "runner": (runner, [f"-I{_RUNNER}", str(_RUNNER / "acl_runner.c"), "-lOpenCL"]),
    }
    chosen = {name: value for name, (asked, value) in known.items() if asked}
    shown = chosen or {name: value for name, (_, value) in known.items()}
    if as_json:
        print_json(shown)
    elif chosen:
        typer.echo(os.fsencode(" ".join(map(_text, shown.values()))))
    else:
        print_fields((name.replace("_", "-"), _text(value)) for name, value in shown.items())


def _text(value: list[str] | str) -> str:
    """Flags are quoted only where a shell would split them, since $(...) does not remove quotes."""
    if isinstance(value, str):
        return value
    return " ".join(shlex.quote(flag) if any(map(str.isspace, flag)) else flag for flag in value)


def _native_folder() -> Path:
    package = find_spec("acl._bindings")
    native = Path(package.origin).with_name("native") if package and package.origin else None
    if native is None or not (native / "lib" / "libaclcompute.so").is_file():
        _explain_absence(native)
    return native


def _explain_absence(native: Path | None) -> NoReturn:
    if native is None or not (native / "missing.txt").is_file():
        fail("acl: the C library is missing, because it is built at installation; install acl with pip")
    reason, *details = (native / "missing.txt").read_text(encoding="utf-8").splitlines()
    complain(f"acl: the C library is missing, because at installation {reason}")
    for line in details:
        complain(f"  {line}")
    fail("Mend that, then install acl again with pip's --force-reinstall --no-cache-dir")
