"""`acl bench`: time kernels beside other libraries."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Annotated

import typer

import acl
from acl.benchmark import (
    BUILT_IN_LIST,
    BUILT_IN_SAMPLES,
    PeerName,
    Result,
    Shape,
    build_ahead,
    measure,
    open_peers,
    read_list,
    read_quantized,
)
from acl.cli import _options
from acl.cli._bench_report import print_report, report_json
from acl.cli._files import check_outputs, replacing, spare_name
from acl.cli._output import complain, json_text, print_json, printable
from acl.cli._signals import sigterm_as_ctrl_c
from acl.core import TREE_TYPES, timed_type
from acl.kernels import KINDS
from acl.samples import Sample

_Row = Shape | Sample
_Job = tuple[_Row, acl.DataType]

_MAX_SECONDS = 3600


@sigterm_as_ctrl_c()
def bench(
    shapes: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A CSV file with the columns m, n and k. Default: real layers."),
    ] = None,
    kind: _options.Kinds = None,
    dtype: _options.Types = None,
    group: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this group or shape. Repeatable.")
    ] = None,
    skip_group: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Not this group or shape. Repeatable.")
    ] = None,
    peer: Annotated[
        list[PeerName] | None,
        typer.Option(
            case_sensitive=False,
            metavar="NAME",
            help="Compare with numpy, clblast or cublas, or for other kinds than gemm with onnxruntime or "
            "torch. Repeatable. Default: those that are installed and suit the device.",
        ),
    ] = None,
    no_peers: Annotated[bool, typer.Option("--no-peers", help="Compare with nothing.")] = False,
    device: _options.Device = None,
    heuristics: _options.Heuristics = None,
    ip_target: _options.IpTarget = None,
    config: _options.Config = None,
    seconds: Annotated[
        float | None, typer.Option(help="Time for each side and shape. Default: 0.25 on a CPU, else 0.05.")
    ] = None,
    output: Annotated[
        str | None, typer.Option("-o", "--output", metavar="FILE", help="Also save the results as JSON.")
    ] = None,
    as_json: _options.Json = False,
) -> None:
    """Time matrix products, or with --kind other kernels, beside other libraries.

    Every result is checked against float64. Exits with 1 if any is wrong or could not run.
    """
    if seconds is not None and not 0 < seconds <= _MAX_SECONDS:
        raise typer.BadParameter(f"it must be above 0 and at most {_MAX_SECONDS}", param_hint="--seconds")
    if peer and no_peers:
        raise typer.BadParameter("it cannot go with --peer", param_hint="--no-peers")
    check_outputs({"-o": output}, [shapes, str(BUILT_IN_LIST), str(BUILT_IN_SAMPLES), heuristics])
    asked = _options.timed_types(dtype)
    quantized = read_quantized(shapes, _options.weight_types(dtype))
    kinds = _options.kinds(kind or ["gemm"]) if asked else []
    rows = [*(read_list(shapes, asked, kinds) if asked else ()), *quantized]
    jobs, kinds = (
        _jobs(_select(rows, group or [], skip_group or []), asked),
        kinds + ["quantized"] * bool(quantized),
    )
    forced = None if config is None else acl.configs.parse(config)
    for name in kinds:
        if forced and forced.family not in KINDS[name].families:
            raise acl.InvalidArgumentError(
                f"{forced.family} is no family of {name} kernels; choose with --kind"
            )

    results: list[Result] = []
    with _options.open_context(device, heuristics, ip_target) as context:
        peers = open_peers(context.device, [] if no_peers else peer or None, kinds)
        try:
            build_ahead(context, (shape for shape, _ in jobs if isinstance(shape, Sample)), forced)
            with closing(_with_progress(jobs)) as pending:
                for shape, each in pending:
                    results.append(measure(context, shape, each, peers, seconds=seconds, config=forced))
                    for failure in results[-1].failures:
                        complain(f"acl: {_title(shape, each)}: {failure}")
        except KeyboardInterrupt:
            if not results:
                raise
            complain(f"acl: interrupted after {len(results)} of {len(jobs)} shapes")
        report = report_json(context, peers, results)
    if output is not None:
        path = output if len(results) == len(jobs) else spare_name(output, "partial")
        with replacing(path) as file:
            file.write(f"{json_text(report)}\n".encode())
        if path != output:
            complain(f"acl: kept the earlier {output}; the partial results are in {path}")
    if as_json:
        print_json(report)
    else:
        print_report(context, peers, results)
    if len(results) < len(jobs):
        raise typer.Exit(130)
    if any(result.failures for result in results):
        raise typer.Exit(1)


def _select(shapes: Sequence[_Row], wanted: Sequence[str], unwanted: Sequence[str]) -> list[_Row]:
    def matches(shape: _Row, names: Sequence[str]) -> bool:
        return any(name.lower() in (shape.group.lower(), shape.name.lower()) for name in names)

    for name in (*wanted, *unwanted):
        if not any(matches(shape, [name]) for shape in shapes):
            groups = ", ".join(dict.fromkeys(shape.group for shape in shapes if shape.group))
            hint = f"the groups are {groups}" if groups else "the list has no groups"
            raise acl.InvalidArgumentError(f"no group or shape is named {name!r}; {hint}")
    chosen = [
        each for each in shapes if (not wanted or matches(each, wanted)) and not matches(each, unwanted)
    ]
    if not chosen:
        raise acl.InvalidArgumentError("--skip-group leaves no shapes")
    return chosen


def _jobs(shapes: Sequence[_Row], asked: Sequence[acl.DataType]) -> list[_Job]:
    return [
        (shape, dtype)
        for dtype in dict.fromkeys([*asked, *TREE_TYPES])
        for shape in shapes
        if dtype in (asked if shape.dtype is None else [timed_type(shape.dtype)])
    ]


def _with_progress(jobs: Sequence[_Job]) -> Generator[_Job, None, None]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    label = TextColumn("{task.description}", markup=False)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), label
    # Redrawn only between shapes: a thread that drew meanwhile would disturb the timing.
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    ) as progress:
        task = progress.add_task("", total=len(jobs))
        for done, job in enumerate(jobs):
            progress.update(task, completed=done, description=printable(_title(*job)), refresh=True)
            yield job


def _title(shape: _Row, dtype: acl.DataType) -> str:
    return f"{shape.name or shape} in {TREE_TYPES[dtype]}"
