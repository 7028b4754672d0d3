"""Geometric means of results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from acl.benchmark._run import OURS, OURS_CONSTANT, Result
from acl.core import DataType


@dataclass(frozen=True)
class Mean:
    """Over one group, or over all where `group` is None. `ratios[ours][peer]` is our speed over theirs."""

    dtype: DataType
    group: str | None
    shapes: int
    gflops: Mapping[str, float]
    ratios: Mapping[str, Mapping[str, float]]
    kind: str = "gemm"


def means(results: Sequence[Result]) -> list[Mean]:
    """For each kind and element type, each named group and then all shapes. Wrong results are left out."""
    found = []
    for kind, dtype in dict.fromkeys((result.shape.kind, result.dtype) for result in results):
        of_type = [
            each for each in results if (each.shape.kind, each.dtype) == (kind, dtype) and each.gflops(OURS)
        ]
        for group in [*dict.fromkeys(result.shape.group for result in of_type if result.shape.group), None]:
            if members := [result for result in of_type if group in (None, result.shape.group)]:
                found.append(_mean(dtype, group, members))
    return found


def _mean(dtype: DataType, group: str | None, results: Sequence[Result]) -> Mean:
    sides = dict.fromkeys(side for result in results for side in result.sides)
    peers = [side for side in sides if side not in (OURS, OURS_CONSTANT)]
    gflops = _each_mean({side: [result.gflops(side) for result in results] for side in sides})
    ratios = {
        ours: _each_mean({peer: [result.ratio(ours, peer) for result in results] for peer in peers})
        for ours in (OURS, OURS_CONSTANT)
    }
    return Mean(dtype, group, len(results), gflops, ratios, results[0].shape.kind)


def _each_mean(columns: Mapping[str, Iterable[float | None]]) -> dict[str, float]:
    known = {name: list(filter(None, values)) for name, values in columns.items()}
    return {name: geometric_mean(values) for name, values in known.items() if values}
