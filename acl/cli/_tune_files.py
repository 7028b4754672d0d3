"""The files that `acl tune` writes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import mlgo
from acl.cli._files import check_outputs, identity, is_stream, replacing, spare_name
from acl.cli._output import complain
from acl.core import InvalidArgumentError
from acl.tuning import Result, chart_format, draw_chart


@dataclass(frozen=True)
class TuneFiles:
    output: str
    chart: str | None
    record: str
    merged: Sequence[str]
    inputs: Sequence[str | Path | None]
    adds_to_record: bool

    def check(self, trees: Sequence[str] = ()) -> None:
        """`trees` are the files that take the place of the output, once they are known."""
        outputs = {f"-o (for device {number})": path for number, path in enumerate(trees, 1)}
        outputs = outputs or {"-o": self.output}
        if self.adds_to_record:
            outputs["--record"] = self.record
        for path in outputs.values():
            if is_stream(path):
                raise InvalidArgumentError(f"cannot write {path!r}: expected the name of a regular file")
        # Merging a record into itself adds nothing, and `--merge *.jsonl` asks for it.
        merged = [path for path in self.merged if identity(path) != identity(self.record)]
        records = merged if self.adds_to_record else [self.record]
        check_outputs({**outputs, "--chart": self.chart}, [*self.inputs, *records])

    def save(self, results: Sequence[Result], base: mlgo.Heuristics | None, *, partial: bool) -> list[str]:
        """Write the trees and the chart, and say where the trees went. Partial results replace nothing."""
        paths = [self.output]
        if len(results) > 1:  # two devices may share a target's name
            stem, suffix = os.path.splitext(self.output)
            paths = [f"{stem}.{each.board.key}{suffix}" for each in results]
            self.check(paths)
        paths = [_beside(path) if partial else path for path in paths]
        for result, path in zip(results, paths, strict=True):
            trees = (*(base.trees if base else ()), *result.heuristics.trees)
            merged = mlgo.Heuristics(
                tuple({(each.kind, each.target, each.dtype): each for each in trees}.values())
            )
            _keep_other_trees(path, merged)
            mlgo.dump(merged, path)
        if self.chart is not None:
            with replacing(_beside(self.chart) if partial else self.chart) as file:
                draw_chart(results, file, chart_format(self.chart))
        return paths


def _beside(path: str) -> str:
    if (name := spare_name(path, "partial")) != path:
        complain(f"acl: kept the earlier {path}, since this run is incomplete; writing {name}")
    return name


def _keep_other_trees(path: str, new: mlgo.Heuristics) -> None:
    """Copy the file that is about to be replaced, if it covers a target, type or kind that `new` does not."""
    try:
        old = mlgo.load(path)
    except mlgo.MlgoError:
        return
    if lost := sorted(_covered(old) - _covered(new)):
        copy = spare_name(path, "old")
        with replacing(copy) as file:
            file.write(Path(path).read_bytes())
        complain(
            f"acl: warning: the new {path} has no trees for {', '.join(lost)}; the earlier one is now {copy}"
        )


def _covered(heuristics: mlgo.Heuristics) -> set[str]:
    return {
        f"{tree.target} {tree.dtype}" + f" {tree.kind}" * (not tree.kind.startswith("gemm"))
        for tree in heuristics.trees
    }
