"""The results of `acl bench`, as tables and as JSON."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import acl
from acl.benchmark import OURS, OURS_CONSTANT, Mean, Measurement, Peer, Result, means
from acl.cli._output import print_fields, print_line, print_table
from acl.core import TREE_TYPES
from acl.samples import Sample

_OUR_SIDES = OURS, OURS_CONSTANT


def report_json(
    context: acl.ClContext, peers: Sequence[Peer], results: Sequence[Result]
) -> dict[str, object]:
    return {
        "version": acl.__version__,
        "device": context.device.name,
        "driver": context.device.driver,
        "ip_target": context.ip_target,
        "peers": [peer.description for peer in peers],
        "results": [_result_json(result) for result in results],
        "means": [*map(_mean_json, means(results))],
    }


def print_report(context: acl.ClContext, peers: Sequence[Peer], results: Sequence[Result]) -> None:
    device = f"{context.device.name} ({context.ip_target})"
    print_fields([("Device", device), *(("Peer", peer.description) for peer in peers)])
    for kind, dtype in dict.fromkeys((result.shape.kind, result.dtype) for result in results):
        own = [result for result in results if (result.shape.kind, result.dtype) == (kind, dtype)]
        peers_run = [*dict.fromkeys(side for each in own for side in each.sides if side not in _OUR_SIDES)]
        labels: dict[str, str] = {}  # a short name for each config, explained under the table
        print_line()
        (_print_products if kind == "gemm" else _print_samples)(own, peers_run, partial(_label, labels))
        if labels:
            print_line()
            print_fields((short, text) for text, short in labels.items())


def _label(labels: dict[str, str], side: Measurement) -> str:
    assert side.config is not None
    return labels.setdefault(
        f"{side.config} ({side.config_source})", f"{side.config.family}:{len(labels) + 1}"
    )


def _mean_json(mean: Mean) -> dict[str, object]:
    stated = vars(mean) | {"dtype": TREE_TYPES[mean.dtype]}
    return {name: value for name, value in stated.items() if name != "gflops" or mean.kind == "gemm"}


def _speeds(result: Result, side: str) -> dict[str, float | None]:
    if not isinstance(sample := result.shape, Sample):
        return {"gflops": result.gflops(side)}
    rate = 1e-9 / result.sides[side].seconds * result.sides[side].correct
    return {"gflops": sample.definition.operations * rate or None, "gbytes": sample.nbytes * rate or None}


def _result_json(result: Result) -> dict[str, object]:
    sides = {
        side: {
            "seconds": each.seconds,
            **_speeds(result, side),
            "error": each.error if math.isfinite(each.error) else None,
            "correct": each.correct,
        }
        | ({"config": str(each.config), "config_source": each.config_source} if each.config else {})
        for side, each in result.sides.items()
    }
    return vars(result.shape) | {
        "dtype": TREE_TYPES[result.dtype],
        "sides": sides,
        "failures": result.failures,
    }


def _print_products(
    results: Sequence[Result], peers: Sequence[str], label: Callable[[Measurement], str]
) -> None:
    fastest = max(result.gflops(OURS) or 0 for result in results)
    unit, scale = ("TFLOP/s", 1e3) if fastest >= 1e4 else ("GFLOP/s", 1.0)

    def cell(gflops: float | None, ratio: float | None = None) -> str:
        speed = "wrong" if gflops is None else _figure(gflops / scale)
        return speed if ratio is None else f"{speed} ({ratio:.2f}x)"

    def result_row(result: Result) -> list[str]:
        if not result.sides:
            return [result.shape.name, str(result.shape), "failed"]
        return [
            result.shape.name,
            str(result.shape),
            _figure(result.sides[OURS].seconds * 1e6),
            *(cell(result.gflops(side)) for side in _OUR_SIDES),
            *(cell(result.gflops(peer), result.ratio(OURS, peer)) for peer in peers),
            ", ".join(dict.fromkeys(label(result.sides[side]) for side in _OUR_SIDES)),
        ]

    def mean_row(mean: Mean) -> list[str]:
        return [
            f"mean of {mean.group or 'all'}",
            f"{mean.shapes} shape{'s' * (mean.shapes > 1)}",
            "",
            *(cell(mean.gflops.get(side)) for side in _OUR_SIDES),
            *(cell(mean.gflops.get(peer), mean.ratios[OURS].get(peer)) for peer in peers),
        ]

    ratios = "; in brackets, acl's speed over the peer's" if peers else ""
    print_line(f"{TREE_TYPES[results[0].dtype]}, in {unit}{ratios}. Means are geometric.")
    figures = ["acl us", "acl", "constant", *peers]
    rows = [*map(result_row, results), [], *map(mean_row, means(results))]
    print_table(["Name", "m x n x k", *figures, "Config"], rows, numeric=figures)


def _print_samples(
    results: Sequence[Result], peers: Sequence[str], label: Callable[[Measurement], str]
) -> None:
    def time(result: Result, side: str) -> str:
        if (each := result.sides.get(side)) is None or not each.correct:
            return "wrong" if each else "-"
        ratio = side != OURS and result.ratio(OURS, side)
        return _figure(each.seconds * 1e6) + (f" ({ratio:.2f}x)" if ratio else "")

    def result_row(result: Result) -> list[str]:
        title = [result.shape.name, str(result.shape).removeprefix(f"{result.shape.kind} ")]
        if not result.sides:
            return [*title, "failed"]
        speeds = (_figure(each) if each else "-" for each in _speeds(result, OURS).values())
        times = (time(result, peer) for peer in peers)
        return [*title, time(result, OURS), *speeds, *times, label(result.sides[OURS])]

    def summary_row(title: str, count: str, ratios: Iterable[float | None]) -> list[str]:
        return [title, count, "", "", "", *(f"({each:.2f}x)" if each else "-" for each in ratios)]

    rows = [*map(result_row, results)]
    if peers:
        rows.append([])
        for mean in means(results):
            count = f"{mean.shapes} shape{'s' * (mean.shapes > 1)}"
            rows.append(
                summary_row(f"mean of {mean.group or 'all'}", count, map(mean.ratios[OURS].get, peers))
            )
        worst = (
            min(filter(None, (each.ratio(OURS, peer) for each in results)), default=None) for peer in peers
        )
        rows.append(summary_row("worst", "", worst))
    ratios = "; in brackets, acl's speed over the peer's. Means are geometric" if peers else ""
    print_line(f"{results[0].shape.kind} in {TREE_TYPES[results[0].dtype]}, in microseconds{ratios}.")
    figures = ["acl", "GFLOP/s", "GB/s", *peers]
    print_table(["Name", "Features", *figures, "Config"], rows, numeric=figures)


def _figure(value: float) -> str:
    if value < 0.1:
        return f"{value:.2g}"
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
