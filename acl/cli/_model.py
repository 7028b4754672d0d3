"""What the commands that take a model share: its files, its inputs' sizes, and the progress of builds."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import acl
from acl.cli._output import complain

if TYPE_CHECKING:
    from acl.onnx import ValueInfo

_TICK_SECONDS, _TICKS_PER_LINE = 0.25, 20


class Precision(StrEnum):
    F32 = "f32"
    F16 = "f16"


PrecisionOption = Annotated[Precision, typer.Option("--precision", help="f16 converts an f32 model.")]
KeepF32 = Annotated[
    list[str] | None,
    typer.Option(
        "--keep-f32", metavar="NODE", help="A node that f16 leaves in f32; * is a wildcard. Repeatable."
    ),
]
Dims = Annotated[
    list[str] | None,
    typer.Option("--dim", metavar="NAME=N", help="The size of a symbolic extent, as in batch=1. Repeatable."),
]
Shapes = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="INPUT=N,...", help="The whole shape of an input. Repeatable."),
]


def input_shapes(
    inputs: Sequence["ValueInfo"], dims: Sequence[str] | None, shapes: Sequence[str] | None
) -> dict[str, Sequence[int]]:
    symbols = [extent for each in inputs for extent in each.shape or () if isinstance(extent, str)]
    sizes = _assignments("--dim", dims, symbols)
    if any(len(each) != 1 for each in sizes.values()):
        raise typer.BadParameter("an extent has one size", param_hint="--dim")
    found = _assignments("--shape", shapes, [each.name for each in inputs])
    wanted = []
    for each in inputs:
        if each.name in found:
            continue
        if each.shape is None or None in each.shape:
            wanted.append(f"--shape {each.name}=SIZE,...")
            continue
        extents = [sizes.get(x, [x])[0] if isinstance(x, str) else x for x in each.shape]
        wanted += [f"--dim {extent}=SIZE" for extent in extents if isinstance(extent, str)]
        found[each.name] = [extent for extent in extents if isinstance(extent, int)]
    if wanted:
        raise acl.InvalidArgumentError(f"the model leaves sizes open; give {' '.join(dict.fromkeys(wanted))}")
    return found


def model_files(path: str | None) -> list[Path]:
    """The model and its external data."""
    if path is None:
        return []
    from acl.onnx import files_of

    return files_of(path)


def _assignments(option: str, given: Sequence[str] | None, names: Sequence[str]) -> dict[str, Sequence[int]]:
    found: dict[str, Sequence[int]] = {}
    for text in given or ():
        name, equals, numbers = text.rpartition("=")
        words = numbers.split(",") if numbers else []
        if not equals or not all(word.isdecimal() and len(word) < 19 for word in words):
            raise typer.BadParameter(f"{text!r} is not a name, '=' and whole numbers", param_hint=option)
        if name not in names:
            expected = ", ".join(map(repr, dict.fromkeys(names))) or "none"
            raise typer.BadParameter(f"the model has no {name!r}; it has {expected}", param_hint=option)
        found[name] = [*map(int, words)]
    return found


@contextmanager
def showing_builds(context: acl.ClContext) -> Iterator[None]:
    """Count the kernels that the block compiles: in place on a terminal, or else a line now and then."""
    compiler, started, over = context.compile_context, time.perf_counter(), threading.Event()
    before, terminal = compiler.programs_compiled, sys.stderr.isatty()

    def state(finished: bool = False) -> str:
        done = compiler.programs_compiled - before
        total = "" if finished else f" of {done + len(compiler._awaited)}"
        return f"{done}{total} in {time.perf_counter() - started:.0f} s"

    def watch() -> None:
        ticks = 0
        while not over.wait(_TICK_SECONDS):
            if compiler.programs_compiled > before or compiler._awaited:
                text = f"acl: compiling kernels: {state()}"
                if terminal:
                    print(f"{text}\r", end="", file=sys.stderr, flush=True)
                elif ticks % _TICKS_PER_LINE == 0:
                    complain(text)
                ticks += 1

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
        if compiler.programs_compiled > before:
            complain(f"acl: compiled kernels: {state(finished=True)}; the next start finds them in the cache")
