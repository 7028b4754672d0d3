"""The results of `acl bench`, as tables and as JSON."""

import math
from collections.abc import Sequence

import acl
from acl.benchmark import OURS, OURS_CONSTANT, Mean, Measurement, Peer, Result, means
from acl.cli._output import print_fields, print_line, print_table
from acl.core import FLOATS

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
        "means": [vars(mean) | {"dtype": FLOATS[mean.dtype]} for mean in means(results)],
    }


def print_report(context: acl.ClContext, peers: Sequence[Peer], results: Sequence[Result]) -> None:
    device = f"{context.device.name} ({context.ip_target})"
    print_fields([("Device", device), *(("Peer", peer.description) for peer in peers)])
    for dtype in dict.fromkeys(result.dtype for result in results):
        _print_type(FLOATS[dtype], [result for result in results if result.dtype is dtype])


def _result_json(result: Result) -> dict[str, object]:
    sides = {
        side: {
            "seconds": each.seconds,
            "gflops": result.gflops(side),
            "error": each.error if math.isfinite(each.error) else None,
            "correct": each.correct,
        }
        | ({"config": str(each.config), "config_source": each.config_source} if each.config else {})
        for side, each in result.sides.items()
    }
    return vars(result.shape) | {"dtype": FLOATS[result.dtype], "sides": sides, "failures": result.failures}


def _print_type(type_name: str, results: Sequence[Result]) -> None:
    peers = [*dict.fromkeys(side for each in results for side in each.sides if side not in _OUR_SIDES)]
    fastest = max(result.gflops(OURS) or 0 for result in results)
    unit, scale = ("TFLOP/s", 1e3) if fastest >= 1e4 else ("GFLOP/s", 1.0)
    labels: dict[str, str] = {}  # a short name for each config, explained under the table

    def label(side: Measurement) -> str:
        assert side.config is not None
        text = f"{side.config} ({side.config_source})"
        return labels.setdefault(text, f"{side.config.family}:{len(labels) + 1}")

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
    print_line()
    print_line(f"{type_name}, in {unit}{ratios}. Means are geometric.")
    figures = ["acl us", "acl", "constant", *peers]
    rows = [*map(result_row, results), [], *map(mean_row, means(results))]
    print_table(["Name", "m x n x k", *figures, "Config"], rows, numeric=figures)
    if labels:
        print_line()
        print_fields((short, text) for text, short in labels.items())


def _figure(value: float) -> str:
    if value < 0.1:
        return f"{value:.2g}"
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
