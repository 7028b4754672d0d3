"""A chart of what tuning gained."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import PurePath
from typing import BinaryIO

from acl.core import InvalidArgumentError
from acl.tuning._result import Result

_FORMATS = ("png", "svg", "pdf")
_MOST_LABELS = 60


def chart_format(path: str) -> str:
    """Raises unless a chart can be drawn to a file of this name."""
    if (suffix := PurePath(path).suffix[1:].lower()) not in _FORMATS:
        raise InvalidArgumentError(f"{path}: a chart's name must end in .png, .svg or .pdf")
    if find_spec("matplotlib") is None:
        raise InvalidArgumentError("charts need matplotlib: pip install 'acl-runtime[chart]'")
    return suffix


def draw_chart(results: Sequence[Result], file: BinaryIO, file_format: str) -> None:
    """For each device, each problem's speed over that of the built-in choice, the greatest gain on top."""
    from matplotlib.figure import Figure

    heights = [1.2 + 0.22 * min(len(result.outcomes), _MOST_LABELS) for result in results]
    figure = Figure(figsize=(9, sum(heights)), layout="constrained")
    panels = figure.subplots(len(results), squeeze=False, height_ratios=heights)[:, 0]
    for panel, result in zip(panels, results, strict=True):
        rows = sorted(
            (
                each.before.seconds / each.after.seconds,
                each.before.seconds / each.best.seconds,
                f"{each.problem} {each.problem.dtype}",
            )
            for each in result.outcomes
            if each.before.seconds and each.after.seconds and each.best.seconds
        )
        places, labelled = range(len(rows)), len(rows) <= _MOST_LABELS
        panel.barh(places, [row[0] for row in rows], 0.8 if labelled else 1, label="new trees")
        panel.plot([row[1] for row in rows], places, "k|", label="best measured")
        panel.axvline(1, color="grey", linewidth=1)
        panel.set_yticks(places if labelled else [], [row[2] for row in rows] if labelled else [])
        panel.set_title(result.board.info.name, parse_math=False)
        panel.set_xlabel("speed over the built-in choice")
        panel.legend(loc="lower right")
    figure.savefig(file, format=file_format)
