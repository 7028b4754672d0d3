"""`acl run`: run, time or profile an ONNX model."""

import json
import math
import os
import statistics
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

import acl
from acl.cli import _model, _options
from acl.cli._files import check_outputs, replacing
from acl.cli._npy import SAVED_BFLOAT16, read_archive, read_array, savable, write_archive, write_array
from acl.cli._output import print_fields, print_json, print_line, print_table, size_text
from acl.core import FLOATS, Array

if TYPE_CHECKING:
    from acl.onnx import Profile, Session, ValueInfo

_LEAST_RUNS = 5
_TOLERANCES = {_model.Precision.F32: 1e-3, _model.Precision.F16: 2e-2}


def run(
    model: Annotated[str, typer.Argument(metavar="MODEL.onnx", help="The model.")],
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[INPUT]...", help="NAME=FILE.npy, FILE.npz, or FILE.npy for a sole input."),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("-o", "--output", metavar="FILE", help="A .npz file, or .npy for one output."),
    ] = None,
    select: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Compute only this output. Repeatable.")
    ] = None,
    precision: _model.PrecisionOption = _model.Precision.F32,
    keep_f32: _model.KeepF32 = None,
    dim: _model.Dims = None,
    shape: _model.Shapes = None,
    benchmark: Annotated[bool, typer.Option("--benchmark", help="Time runs, copies included.")] = False,
    seconds: Annotated[float, typer.Option(help="How long --benchmark takes.")] = 2.0,
    profile: Annotated[bool, typer.Option("--profile", help="Time each kernel, and write a trace.")] = False,
    trace: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The trace of --profile. Default: MODEL.trace.json here."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Compare with onnxruntime, and name the first node that differs.")
    ] = False,
    tolerance: Annotated[
        float | None,
        typer.Option(
            help="For --check, as a share of an output's largest value. Default: 0.001, or 0.02 in f16."
        ),
    ] = None,
    device: _options.Device = None,
    heuristics: _options.Heuristics = None,
    ip_target: _options.IpTarget = None,
    as_json: _options.Json = False,
) -> None:
    """Run an ONNX model on inputs from .npy or .npz files.

    With --benchmark, --profile or --check and no input files, the inputs are made up, in the sizes that --dim
    and --shape give.
    """
    profile = profile or trace is not None
    trace = (trace or f"{Path(model).stem}.trace.json") if profile else None
    made_up = not inputs and (benchmark or profile or check)
    if tolerance is not None and not (check and 0 <= tolerance < math.inf):
        raise typer.BadParameter("it must be a number from 0 up, and needs --check", param_hint="--tolerance")
    if not 0 <= seconds < math.inf:
        raise typer.BadParameter("it must be a number of seconds, from 0 up", param_hint="--seconds")
    if (dim or shape) and not made_up:
        raise typer.BadParameter(
            "it sizes the inputs that --benchmark, --profile and --check make up if no file is given",
            param_hint="--dim" if dim else "--shape",
        )
    if output is not None or trace is not None:
        arrays = [_named_file(each)[1] for each in inputs or []]
        check_outputs({"-o": output, "--trace": trace}, [*_model.model_files(model), *arrays, heuristics])

    with ExitStack() as stack:
        context = stack.enter_context(_options.open_context(device, heuristics, ip_target))
        load = partial(acl.onnx.Session, context=context, precision=precision.value, keep_f32=keep_f32 or ())
        session = stack.enter_context(load(model))
        declared, names = session.get_inputs(), select or [each.name for each in session.get_outputs()]
        if output is not None and not output.endswith(".npz") and len(names) > 1:
            raise acl.InvalidArgumentError(
                f"{output} can hold only one of the outputs {', '.join(names)}; write a .npz, or use --select"
            )
        feed = _invent(declared, dim, shape) if made_up else _read_inputs(declared, inputs or [])
        with _model.showing_builds(context):
            results = dict(zip(names, map(savable, session.run(names, feed)), strict=True))
        if output is not None:
            with replacing(output) as file:
                if output.endswith(".npz"):
                    write_archive(file, results)
                else:
                    write_array(file, results[names[0]])

        report: dict[str, Any] = {"device": context.device.name, "precision": precision.value}
        report["outputs"] = [_summary(name, array) for name, array in results.items()]
        if check:
            from acl.onnx import compare_with_onnxruntime

            bound = _TOLERANCES[precision] if tolerance is None else tolerance
            with _model.showing_builds(context):
                report["check"] = asdict(compare_with_onnxruntime(model, load, feed, results, bound))
        if benchmark:
            report["benchmark"] = _benchmark(session, names, feed, seconds)
        if trace is not None:
            record = session.profile(feed, names)
            with replacing(trace) as file:
                file.write(json.dumps(record.trace()).encode())
            report["profile"] = {"trace": trace, "seconds": record.seconds, "kernels": _kernels(record)}
    (print_json if as_json else _print_report)(report)
    if check and not report["check"]["agrees"]:
        raise typer.Exit(1)


def _named_file(argument: str) -> tuple[str | None, str]:
    """The input's name, if the argument gives one, and the path."""
    name, equals, path = argument.partition("=")
    return (name, path) if equals and not os.path.exists(argument) else (None, argument)


def _read_inputs(declared: Sequence["ValueInfo"], arguments: Sequence[str]) -> dict[str, Array]:
    feed: dict[str, Array] = {}
    for argument in arguments:
        name, path = _named_file(argument)
        if name is not None:
            arrays = {name: read_array(path)}
        elif argument.endswith(".npz"):
            arrays = read_archive(argument)
        elif len(declared) == 1:
            arrays = {declared[0].name: read_array(argument)}
        else:
            expected = ", ".join(each.name for each in declared) or "no inputs"
            raise acl.InvalidArgumentError(
                f"say which input {argument} is, as NAME=FILE; the model has {expected}"
            )
        if twice := feed.keys() & arrays.keys():
            raise acl.InvalidArgumentError(f"the input {min(twice)!r} is given twice")
        feed |= arrays
    for each in declared:
        if each.dtype == "bfloat16" and each.name in feed and feed[each.name].dtype == SAVED_BFLOAT16:
            feed[each.name] = feed[each.name].view(acl.DataType.BFLOAT16.numpy)
    return feed


def _invent(
    declared: Sequence["ValueInfo"], dims: list[str] | None, shapes: list[str] | None
) -> dict[str, Array]:
    """Floats are random. Integers are 1, which suits both a mask and an index."""
    random, sizes, feed = np.random.default_rng(0), _model.input_shapes(declared, dims, shapes), {}
    for each in declared:
        dtype, size = acl.DataType(each.dtype), sizes[each.name]
        if math.prod(size) >> 40:
            raise acl.OutOfMemoryError(f"the input {each.name!r} would have {math.prod(size):,} elements")
        values = random.standard_normal(size, np.float32) if dtype in FLOATS else np.ones(size, bool)
        feed[each.name] = np.asarray(values, dtype.numpy)
    return feed


def _summary(name: str, array: Array) -> dict[str, Any]:
    finite = array[np.isfinite(array)]
    ends = {"min": finite.min().item(), "max": finite.max().item()} if finite.size else {}
    layout = {"name": name, "type": array.dtype.name, "shape": list(array.shape)}
    return {**layout, "min": None, "max": None, **ends, "not_finite": array.size - finite.size}


def _benchmark(
    session: "Session", names: list[str], feed: Mapping[str, Array], seconds: float
) -> dict[str, Any]:
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while (started := time.perf_counter()) < end or len(samples) < _LEAST_RUNS:
        session.run(names, feed)
        samples.append(time.perf_counter() - started)
    return {
        "runs": len(samples),
        "median_seconds": statistics.median(samples),
        "least_seconds": min(samples),
        "p90_seconds": statistics.quantiles(samples, n=10, method="inclusive")[-1],
        "memory_bytes": session.context.memory_used + session.memory_shared,
    }


def _kernels(record: "Profile") -> list[dict[str, Any]]:
    """Launches that do the same work on the same shape share a row. The dearest comes first."""
    rows: dict[object, dict[str, Any]] = {}
    for each in record.kernels:
        config = each.config and str(each.config)
        first = {"kernel": each.name, "operators": each.operators, "shape": each.shape, "config": config}
        row = rows.setdefault(tuple(first.values()), {**first, "launches": 0, "seconds": 0.0})
        row["launches"] += 1
        row["seconds"] += each.seconds
    return sorted(rows.values(), key=lambda row: -row["seconds"])


def _print_report(report: dict[str, Any]) -> None:
    rows = []
    for each in report["outputs"]:
        span = "" if each["min"] is None else f"{each['min']:.6g} to {each['max']:.6g}"
        odd = f"{each['not_finite']:,} NaN or infinite" if each["not_finite"] else ""
        rows.append((each["name"], each["type"], tuple(each["shape"]), "; ".join(filter(None, (span, odd)))))
    print_table(("Output", "Type", "Shape", "Values"), rows)
    if comparison := report.get("check"):
        _print_comparison(comparison)
    if timing := report.get("benchmark"):
        median, least, slow = (
            f"{timing[f'{key}_seconds'] * 1e3:.3f} ms" for key in ("median", "least", "p90")
        )
        print_line()
        print_fields(
            [
                ("Device", f"{report['device']}, {report['precision']}"),
                ("Median", f"{median}, of {timing['runs']:,} runs"),
                ("Fastest", least),
                ("90th percentile", slow),
                ("Device memory", size_text(timing["memory_bytes"])),
            ]
        )
    if profile := report.get("profile"):
        _print_profile(profile)


def _print_comparison(comparison: dict[str, Any]) -> None:
    print_line()
    print_table(("Output", "Against onnxruntime"), [(x["value"], x["how"]) for x in comparison["outputs"]])
    if comparison["agrees"]:
        print_line(f"Every output agrees to within {comparison['tolerance']:g}")
    elif first := comparison["first"]:
        print_line(f"The first node that differs is {first['node']!r} ({first['kind']}): {first['how']}")


def _print_profile(profile: dict[str, Any]) -> None:
    kernels, headings = profile["kernels"], ("Time", "Share", "Launches")
    busy, launches = (sum(each[key] for each in kernels) for key in ("seconds", "launches"))
    rows = [
        (
            *(f"{each['seconds'] * 1e6:,.1f} us", f"{each['seconds'] / (busy or 1):.1%}", each["launches"]),
            *(each["kernel"], each["shape"], ", ".join(each["operators"]), each["config"] or ""),
        )
        for each in kernels
    ]
    print_line()
    print_table((*headings, "Kernel", "Result", "Operators", "Config"), rows, numeric=headings)
    print_line(f"{launches} launches, busy for {busy * 1e3:.3f} of {profile['seconds'] * 1e3:.3f} ms")
    print_line(f"Wrote {profile['trace']}, which Perfetto opens")
