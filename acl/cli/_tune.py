"""`acl tune`: turn a list of shapes into a heuristics file."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

import acl
import mlgo
from acl.benchmark import BUILT_IN_LIST, BUILT_IN_SAMPLES, read_quantized
from acl.cli import _model, _options
from acl.cli._output import complain, print_json
from acl.cli._signals import sigterm_as_ctrl_c
from acl.core import TREE_TYPES

if TYPE_CHECKING:
    from acl.tuning import Progress, Tunable

_CONNECT_SECONDS = 10
# What follows the fit on a small CPU: seconds, and seconds more for each shape.
_REPORT_COST, _CHART_COST = (0.3, 0.001), (1.2, 0.001)


class Constant(StrEnum):
    NO = "no"
    YES = "yes"
    BOTH = "both"


@sigterm_as_ctrl_c()
def tune(
    invocation: typer.Context,
    output: Annotated[str, typer.Option("-o", "--output", metavar="FILE", help="The .mlgo file to write.")],
    shapes: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A CSV file with the columns m, n and k. Repeatable."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="FILE", help="Add the kernels of this ONNX model.")
    ] = None,
    kind: _options.Kinds = None,
    dim: _model.Dims = None,
    shape: _model.Shapes = None,
    precision: _model.PrecisionOption = _model.Precision.F32,
    keep_f32: _model.KeepF32 = None,
    spread: Annotated[
        int, typer.Option(metavar="COUNT", min=0, max=10_000, help="Add a spread of generated shapes.")
    ] = 0,
    seed: Annotated[int, typer.Option(help="The seed of --spread.")] = 0,
    max_gflop: Annotated[
        float | None, typer.Option(help="Leave out larger problems. Try 10 on a small CPU.")
    ] = None,
    dtype: _options.Types = None,
    const_rhs: Annotated[
        Constant, typer.Option(help="Whether the right matrix is constant, for rows that do not say.")
    ] = Constant.NO,
    budget: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long to take. 0 fits the record, with no device.")
    ] = 60,
    record: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Measurements to resume and add to. Default: OUTPUT as .jsonl."),
    ] = None,
    merge: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Add another record to that one. Repeatable.")
    ] = None,
    family: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Search only this kernel family. Repeatable.")
    ] = None,
    upstream: Annotated[
        bool, typer.Option("--upstream", help="Write a file for Arm Compute Library, from its families.")
    ] = False,
    standalone: Annotated[
        bool, typer.Option("--standalone", help="Do without the built-in trees: for general use.")
    ] = False,
    max_configs: Annotated[int, typer.Option(min=1, help="Distinct configs in a tree.")] = 16,
    bf16_from_f16: Annotated[
        bool, typer.Option("--bf16-from-f16", help="Also fit a bf16 tree to the f16 times.")
    ] = False,
    target: Annotated[
        str | None, typer.Option(metavar="NAME", help="Name the trees so. Default: after the device.")
    ] = None,
    compare: Annotated[
        str | None, typer.Option(metavar="FILE", help="Time and report this .mlgo file's choices too.")
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Also write those trees of this file that are not tuned anew."),
    ] = None,
    device: _options.Device = None,
    fast_math: Annotated[bool, typer.Option("--fast-math", help="Tune for enable_fast_math.")] = False,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Processes that compile. Default: one for each core.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="A candidate that overruns by this much has hung.")
    ] = 5,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Measure on the workers of this Dask scheduler.")
    ] = None,
    chart: Annotated[
        str | None, typer.Option(metavar="FILE", help="Draw the gains, as .png, .svg or .pdf.")
    ] = None,
    as_json: _options.Json = False,
) -> None:
    """Find the fastest kernels for some shapes, and write them as decision trees.

    Measurements are saved as they come. After Ctrl-C a file is written from those, and a rerun resumes.
    """
    from acl import tuning
    from acl.cli._tune_files import TuneFiles
    from acl.cli._tune_report import print_report, report_json
    from acl.tuning import Interrupted, chart_format, has_times, unreached

    if not 0 <= budget < math.inf:
        raise typer.BadParameter("it must be a number of seconds, from 0 up", param_hint="--budget")
    weights = _options.weight_types(dtype)
    if budget and not (shapes or model or spread or kind or weights):
        raise typer.BadParameter("give a list of shapes, --model, --spread or --kind", param_hint="--shapes")
    kinds = _options.kinds(kind)
    if upstream and (base or weights or set(kinds) - {"gemm"}):
        raise typer.BadParameter(
            "it goes with neither --base nor other kinds than gemm", param_hint="--upstream"
        )
    if model is None and (dim or shape or keep_f32 or precision is not _model.Precision.F32):
        raise typer.BadParameter(
            "--dim, --shape, --precision and --keep-f32 describe a model", param_hint="--model"
        )
    record = record or f"{output.removesuffix('.mlgo')}.jsonl"
    inputs = [
        *_model.model_files(model),
        compare,
        base,
        *(shapes or [str(BUILT_IN_LIST), str(BUILT_IN_SAMPLES)]),
    ]
    files = TuneFiles(output, chart, record, merge or [], inputs, adds_to_record=bool(budget or merge))
    files.check()
    if chart is not None:
        chart_format(chart)
    dtypes = [TREE_TYPES[each] for each in _options.timed_types(dtype)]
    constants = {Constant.NO: [False], Constant.YES: [True], Constant.BOTH: [False, True]}[const_rhs]
    earlier = None if base is None else mlgo.load(base)
    problems = [
        each for path in shapes or [] if dtypes for each in tuning.read_problems(path, dtypes, constants)
    ]
    if model is not None:
        problems += _kernels_of(model, precision, keep_f32 or (), dim, shape, device)
    if budget and kinds and dtypes and not (shapes or model):
        problems = tuning.read_problems(None, dtypes, constants, kinds)
    lists: list[str | None] = [*shapes] if shapes else [None] * bool(budget and not model)
    problems += dict.fromkeys(each for path in lists for each in read_quantized(path, weights))

    def is_wanted(each: "Tunable") -> bool:
        return (not kinds or each.kind in kinds) and (max_gflop is None or each.flops <= 1e9 * max_gflop)

    limits = " with ".join(
        ["--kind"] * bool(kinds) + ([] if max_gflop is None else [f"--max-gflop {max_gflop:g}"])
    )
    problems = [*filter(is_wanted, problems)]
    most = {} if max_gflop is None else {"max_gflop": max_gflop}
    for each_kind in kinds or ["gemm"]:
        if each_kind == "gemm":
            problems += tuning.spread(spread, dtypes, seed=seed, **most)
        elif spread:
            problems += tuning.spread_samples(spread, each_kind, dtypes, seed=seed, **most)
    if limits and (shapes or model or budget) and not problems:
        raise acl.InvalidArgumentError(f"{limits} leaves no problems to tune")
    goal = tuning.Goal(
        families=tuple(family or ()),
        upstream=upstream,
        standalone=standalone,
        max_configs=max_configs,
        target=target,
        bf16_from_f16=bf16_from_f16,
        compare=None if compare is None else mlgo.load(compare),
    )

    kept, interrupted = tuning.Record(record), False
    for path in merge or []:
        kept.merge(path)
    if budget:
        setup, started = tuning.Setup(device=device, enable_fast_math=fast_math), invocation.obj
        try:
            with ExitStack() as stack:
                executor, tasks = stack.enter_context(_cluster(scheduler)) if scheduler else (None, 1)
                left = _tuning_seconds(budget, time.monotonic() - started, len(problems), bool(chart))
                results = tuning.tune(
                    *(problems, left),
                    goal=goal,
                    record=kept,
                    setup=setup,
                    executor=executor,
                    tasks=tasks,
                    jobs=jobs,
                    timeout=timeout,
                    progress=stack.enter_context(_progress(budget, started)),
                )
        except Interrupted as interrupt:
            complain("acl: interrupted; the same command resumes")
            results, interrupted = interrupt.results(), True
            if not any(map(has_times, results)):
                complain(f"acl: no config has run yet, so {output} was not written")
                raise typer.Exit(130) from None
    else:
        wanted = problems if shapes or model or spread else None
        if wanted is None and limits and len(kept):
            chosen = filter(is_wanted, (each.problem for each in kept.measurements()))
            wanted = [each for each in chosen if not (upstream and each.dtype == "bf16")]
            if not wanted:
                raise acl.InvalidArgumentError(f"{limits} leaves no problems in {record}")
        results = tuning.refit(kept if len(kept) else record, wanted, goal=goal)

    if not any(has_times(each) or (unreached(each) and each.heuristics.trees) for each in results):
        failures = (f"{each.config}: {each.detail}" for result in results for each in result.failures)
        why = next(failures, "the device can run none of those that were asked for")
        raise acl.DeviceError(f"no config ran, so {output} was not written; {why}")
    if missed := [each for result in results for each in unreached(result)]:
        complain(
            f"acl: warning: {len(missed)} of the shapes were not timed, such as {missed[0]} "
            f"{missed[0].dtype}, so the file is untuned for them; run again, or with a larger --budget"
        )
    paths = files.save(results, earlier, partial=interrupted or bool(budget and missed))
    if as_json:
        print_json(report_json(results, paths, record))
    else:
        print_report(results, paths, record)
    if interrupted:
        raise typer.Exit(130)


def _kernels_of(
    path: str,
    precision: _model.Precision,
    keep_f32: Sequence[str],
    dims: list[str] | None,
    shapes: list[str] | None,
    device: str | None,
) -> list["Tunable"]:
    with _options.open_context(device) as context:
        session = acl.onnx.Session(path, context=context, precision=precision.value, keep_f32=keep_f32)
        sizes = _model.input_shapes(session.get_inputs(), dims, shapes)
        with acl.tuning.record_shapes(context) as problems, _model.showing_builds(context):
            session.compile(sizes)
    if not problems:
        raise acl.InvalidArgumentError(f"{path} has no kernel to tune")
    return problems


def _tuning_seconds(budget: float, spent: float, shapes: int, chart: bool) -> float:
    """What the start, the report and the chart leave of the budget, but at least half."""
    ending = sum(fixed + each * shapes for fixed, each in [_REPORT_COST, *[_CHART_COST] * chart])
    return max(budget - spent - ending, budget / 2)


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """An executor, and the number of tasks that keeps its workers busy."""
    try:
        from distributed import Client
    except ImportError:
        raise acl.InvalidArgumentError("--scheduler needs Dask: pip install 'acl-runtime[dask]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise acl.InvalidArgumentError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not (workers := len(client.nthreads())):
            raise acl.InvalidArgumentError(f"the Dask scheduler at {address} has no workers")
        yield client.get_executor(pure=False), workers


@contextmanager
def _progress(budget: float, started: float) -> Iterator[Callable[["Progress"], None]]:
    """A bar on a terminal, and elsewhere a line for each tenth of a long budget."""
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn
    from rich.progress import Progress as Bar

    console, step = Console(stderr=True), max(budget / 10, 10)
    due = step
    columns = BarColumn(), TextColumn("{task.description}")
    with Bar(
        *columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("opening the device", total=budget)

        def show(progress: "Progress") -> None:
            nonlocal due
            seconds = time.monotonic() - started
            text = f"{seconds:.0f} of {budget:g} s, {progress.measurements:,} measurements"
            bar.update(task, completed=seconds, description=text, refresh=True)
            if not console.is_terminal and seconds >= due:
                due += step
                complain(f"acl: {text}")

        yield show
