"""The `acl` command. Each of its commands has a file here."""

import io
import sys
import time
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import acl
import mlgo
from acl.cli import _bench, _cache, _config, _devices, _export, _gemm, _generate, _mlgo, _report, _run, _tune
from acl.cli._output import complain

__all__ = ["main"]

_app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_app.command()(_devices.devices)
_app.command()(_gemm.gemm)
_app.command()(_run.run)
_app.command()(_export.export)
_app.command()(_generate.generate)
_app.command()(_generate.chat)
_app.command()(_bench.bench)
_app.command()(_tune.tune)
_app.command()(_report.report)
_app.command()(_config.config)
_app.add_typer(_cache.app, name="cache")
_app.add_typer(_mlgo.app, name="mlgo")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"acl {acl.__version__}")
        raise typer.Exit


@_app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Fast matrix products and whole models on any OpenCL device."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 1 if it failed, and 2 if it was misused."""
    # As a program, this thread has so far been starting Python and importing.
    started = time.monotonic() - (time.thread_time() if arguments is None else 0)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the locale cannot spell
    with warnings.catch_warnings():
        warnings.simplefilter("default", acl.AclWarning)
        warnings.showwarning = lambda message, *_, **__: complain(f"acl: warning: {message}")
        try:
            _app(arguments, prog_name="acl", obj=started)
        except (acl.AclError, mlgo.MlgoError, OSError, MemoryError) as error:
            for line in _describe(error):
                complain(line)
            sys.exit(1)


def _describe(error: Exception) -> list[str]:
    """One line, and one more for each thing that a model needs and acl lacks."""
    problems = getattr(error, "problems", ()) if isinstance(error, acl.UnsupportedConfigError) else ()
    headline = str(error).partition("\n  - ")[0] if problems else _reason(error)
    return [f"acl: {headline}", *(f"  - {problem}" for problem in problems)]


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror if error.filename is None else f"{error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines()) or "out of memory"
