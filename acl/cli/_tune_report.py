"""What `acl tune` prints at the end."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

import mlgo
from acl.cli._output import print_line, print_table
from acl.heuristics import BUILT_IN
from acl.tuning import Outcome, Result, Timing, speed_ratio

_MOST_FAILURES = 10


def report_json(results: Sequence[Result], paths: Sequence[str], record: str) -> object:
    devices = [
        {
            "device": result.board.info.name,
            "key": result.board.key,
            "file": path,
            "means": {dtype: _means(outcomes) for dtype, outcomes in _by_type(result).items()},
            "shapes": [asdict(each) for each in result.outcomes],
            "failures": [asdict(each) for each in result.failures],
        }
        for result, path in zip(results, paths, strict=True)
    ]
    return {"record": record, "devices": devices}


def print_report(results: Sequence[Result], paths: Sequence[str], record: str) -> None:
    for result, path in zip(results, paths, strict=True):
        print_line(f"{result.board.info.name}: microseconds for one call")
        _print_outcomes(result.outcomes)
        print_line()
        for dtype, outcomes in _by_type(result).items():
            print_line(f"{dtype}: {_summary(outcomes)}")
        _print_failures(result)
        print_line(f"Wrote {path} for {', '.join(result.heuristics.targets)}")
        for tree in result.heuristics.trees:
            print_line(f"  {_size(tree)}")
    print_line(f"The measurements are in {record}")


def _print_outcomes(outcomes: Sequence[Outcome]) -> None:
    compared = any(each.compared for each in outcomes)
    numeric = ["Before", "After", "Gain", "Best", *["Compared"] * compared, "Tried"]
    rows = (
        [
            *(each.problem.name, each.problem, each.problem.dtype, _time(each.before), _time(each.after)),
            *(_ratio(speed_ratio([(each.after, each.before)])), _time(each.best)),
            *[_time(each.compared)] * compared,
            *(each.candidates, each.after.config),
        ]
        for each in outcomes
    )
    first = 0 if any(each.problem.name for each in outcomes) else 1
    headings = ["Name", "Shape", "Type", *numeric, "Config"]
    print_table(headings[first:], (row[first:] for row in rows), numeric=numeric)


def _by_type(result: Result) -> dict[str, list[Outcome]]:
    groups: dict[str, list[Outcome]] = {}
    for each in result.outcomes:
        kind, dtype = each.problem.kind, each.problem.dtype
        groups.setdefault(dtype if kind == "gemm" else f"{dtype} {kind}", []).append(each)
    return groups


def _means(outcomes: Sequence[Outcome]) -> dict[str, float | None]:
    return {
        "after_over_before": speed_ratio((each.after, each.before) for each in outcomes),
        "after_over_best": speed_ratio((each.after, each.best) for each in outcomes),
        "before_over_best": speed_ratio((each.before, each.best) for each in outcomes),
        "compared_over_best": speed_ratio((each.compared, each.best) for each in outcomes),
    }


def _summary(outcomes: Sequence[Outcome]) -> str:
    gain, after, before, compared = _means(outcomes).values()
    shares = {"before": before, "after": after, "compared": compared}
    text = ", ".join(f"{name} {share:.1%}" for name, share in shares.items() if share)
    text = f"mean gain {_ratio(gain)}; share of the best measured speed: {text or 'unknown'}"
    if missing := sum(each.after.seconds is None for each in outcomes):
        text += f"; {missing} of {len(outcomes)} shapes have no time, which a rerun may give them"
    return text


def _print_failures(result: Result) -> None:
    first = {(each.config, each.failure): each for each in reversed(result.failures)}
    failures = sorted(first.values(), key=lambda each: each.failure == "refused")
    for each in failures[:_MOST_FAILURES]:
        cause = each.detail.partition("\n")[0]
        print_line(f"Dropped {each.config} ({each.failure} on {each.problem} {each.problem.dtype}): {cause}")
    if rest := Counter(each.failure for each in failures[_MOST_FAILURES:]):
        print_line("Also dropped: " + ", ".join(f"{count} {kind}" for kind, count in rest.items()))


def _size(tree: mlgo.Tree) -> str:
    values = [node.value for node in tree.nodes if isinstance(node, mlgo.Leaf)]
    if set(values) == {BUILT_IN}:
        return f"{tree.dtype} {tree.kind}: nothing clearly beat the built-in choice, so the file defers to it"
    return f"{tree.dtype} {tree.kind}: leaves {len(values)}, distinct {len(set(values))}"


def _time(timing: Timing | None) -> str:
    return f"{1e6 * timing.seconds:,.1f}" if timing and timing.seconds else "-"


def _ratio(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else "-"
