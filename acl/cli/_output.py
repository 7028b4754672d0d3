"""What commands print: tables for people, JSON for programs, and messages. No text is read as markup."""

import json
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import NoReturn

import typer

_UNLIMITED_WIDTH = 10_000


def printable(text: str) -> str:
    """Paths and names may hold control characters, and bytes that are not UTF-8."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def size_text(size: int) -> str:
    for unit, shift in (("GB", 30), ("MB", 20), ("KB", 10)):
        if size >> shift:
            return f"{size / (1 << shift):.1f} {unit}"
    return f"{size} bytes"


def print_line(text: str = "") -> None:
    typer.echo(printable(text))


def print_table(
    headings: Sequence[str], rows: Iterable[Iterable[object]], *, numeric: Collection[str] = ()
) -> None:
    """The columns named in `numeric` are set to the right. Cells fold only to fit a terminal."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=any(headings))
    for heading in headings:
        table.add_column(Text(heading), overflow="fold", justify="right" if heading in numeric else "left")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH)
    with console.capture() as captured:
        console.print(table)
    for line in captured.get().splitlines():
        typer.echo(line.rstrip())


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    print_table(("", ""), fields)


def json_text(data: object) -> str:
    return json.dumps(data, indent=2)


def print_json(data: object) -> None:
    typer.echo(json_text(data))


def complain(message: str) -> None:
    print(printable(message), file=sys.stderr)  # not typer.echo, which goes behind a progress bar's back


def fail(message: str) -> NoReturn:
    complain(message)
    raise typer.Exit(1)
