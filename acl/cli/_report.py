"""`acl report`: what a device is, whether it is right, and how fast, in one file to send."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import acl
import mlgo
from acl.benchmark import BUILT_IN_LIST, OURS, Shape, measure, read_list
from acl.cli import _options
from acl.cli._bench_report import report_json
from acl.cli._devices import versions
from acl.cli._files import check_outputs, replacing, spare_name
from acl.cli._output import complain, fail, json_text
from acl.cli._signals import sigterm_as_ctrl_c
from acl.core import TREE_TYPES, timed_type
from acl.samples import Sample

# Of the built-in shapes, those that any board has the memory and the speed for.
_SHAPES = (
    "square-1024",
    "resnet50-stage2-3x3",
    "resnet50-stage4-3x3",
    "minilm-up",
    "llama7b-decode",
    "odd-narrow",
)
_SECONDS = 0.1


@sigterm_as_ctrl_c()
def report(
    output: Annotated[
        str, typer.Option("-o", "--output", metavar="FILE", help="Where to write.")
    ] = "acl-report.json",
    heuristics: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="A tuned file, to include and to time beside the built-in choices."
        ),
    ] = None,
    shapes: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A CSV file of the products to time. Default: six layers."),
    ] = None,
    dtype: Annotated[
        list[str] | None,
        typer.Option(metavar="TYPE", help="f32, f16, bf16 or qasymm8. Default: f32 and f16. Repeatable."),
    ] = None,
    device: _options.Device = None,
) -> None:
    """Describe, check and time a device, and write one file to send with a tuned file or a bug.

    Exits with 1 if any result is wrong or could not run. The file is written all the same.
    """
    from acl.export import described

    check_outputs({"-o": output}, [heuristics, shapes, str(BUILT_IN_LIST)])
    if _options.weight_types(dtype):
        raise typer.BadParameter("quantised weights are timed by 'acl bench'", param_hint="--dtype")
    types = _options.timed_types(dtype or ["f32", "f16"])
    rows = [each for each in read_list(shapes, types, ["gemm"]) if shapes or each.name in _SHAPES]
    jobs = [(row, each) for row in rows for each in (types if row.dtype is None else [timed_type(row.dtype)])]
    tuned = None if heuristics is None else mlgo.dumps(mlgo.load(heuristics))
    with _options.open_context(device) as context:
        found: dict[str, Any] = described(context)
        found |= {"versions": versions(), "board": _board(), "complete": False}
        found |= {"checks": [], "timings": {}, "heuristics": tuned}
        problems: list[str] = []
        with suppress(KeyboardInterrupt):
            problems += _check(context, found["checks"])
            problems += _time(context, jobs, "built-in", found["timings"])
            if heuristics is not None:
                with _options.open_context(device, heuristics) as obeying:
                    problems += _time(obeying, jobs, "tuned", found["timings"])
            found["complete"] = True
    with replacing(path := output if found["complete"] else spare_name(output, "partial")) as file:
        file.write(f"{json_text(found)}\n".encode())
    complain(f"acl: wrote {path}{', which is not complete' * (not found['complete'])}")
    if not found["complete"]:
        raise typer.Exit(130)
    if problems:
        fail(f"acl: {len(problems)} of the results are wrong or missing, the first being {problems[0]}")


def _check(context: acl.ClContext, checks: list[dict[str, Any]]) -> Iterator[str]:
    """Each is named as it ends, so that a driver's crash shows how far it got."""
    from acl.cli._self_test import self_test  # which imports fusion

    for each in self_test(context):
        checks.append(vars(each))
        complain(f"acl: {each.name}: {each.problem or 'passed'}")
        if each.problem:
            yield each.name


def _time(
    context: acl.ClContext,
    jobs: Sequence[tuple[Shape | Sample, acl.DataType]],
    label: str,
    timings: dict[str, Any],
) -> Iterator[str]:
    results = []
    for shape, dtype in jobs:
        results.append(result := measure(context, shape, dtype, seconds=_SECONDS))
        timings[label] = report_json(context, (), results)["results"]
        title = f"{shape.name or shape} in {TREE_TYPES[dtype]}, {label}"
        complain(f"acl: {title}: {'; '.join(result.failures) or f'{result.gflops(OURS):.1f} GFLOP/s'}")
        if result.failures:
            yield title


def _board() -> str:
    """Arm boards have their name in the device tree."""
    with suppress(OSError):
        return Path("/proc/device-tree/model").read_text(errors="replace").strip("\0")
    return platform.machine()
