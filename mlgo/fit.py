"""Fit a tree to measured times. Unlike the rest of mlgo, this needs NumPy.

A tree is judged by the time that its answers lose, as a share of each problem's best time. So a wrong
answer that is just as fast costs nothing, and every problem counts alike, whatever its size.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from mlgo._errors import MlgoError
from mlgo._features import features_of
from mlgo._float32 import rounded
from mlgo._nodes import Branch, Leaf, Node, Value
from mlgo._tree import Tree
from mlgo._vocabulary import ASKED, FEATURES_OF, KINDS, check_word

__all__ = ["fit_tree"]

_Array: TypeAlias = npt.NDArray[Any]

_WORST_LOSS = 4.0
_FORBIDDEN = 1e4
_MAX_DEPTH = 200
# What a leaf and a distinct answer must save, summed over 20 problems. With more problems, more leaves
# fit noise by chance, so both grow with the square root of the count.
_LEAF_COST, _VALUE_COST = 0.03, 0.03
_REACH = 2  # a leaf answers for sizes within this factor of those that it was fitted to


@dataclass
class _Draft:
    """A leaf that answers `value`, or with children a branch on `feature <= threshold`."""

    value: int
    rows: _Array = field(default_factory=lambda: np.zeros(0, int))
    feature: str = ""
    threshold: float = 0.0
    children: tuple["_Draft", ...] = ()


def fit_tree(
    kind: str,
    target: str,
    dtype: str,
    queries: Sequence[Mapping[str, Any]],
    values: Sequence[Value],
    times: npt.ArrayLike,
    *,
    allowed: npt.ArrayLike | None = None,
    max_values: int = 16,
    elsewhere: Value | None = None,
) -> Tree:
    """The tree that loses least, where `times[i][j]` is what `queries[i]` takes if answered `values[j]`.

    A query holds the keywords of `Heuristics.query`. An unknown time is NaN, and counts as slow. Query i
    is never answered j where `allowed[i][j]` is false, even if that takes more than `max_values` distinct
    answers, unless the features cannot tell it from a query that needs j. With `elsewhere`, that is the
    answer for a layout that no query has, and where a size is under half the least or over twice the
    greatest among the queries of its leaf. A kind of version 1 gets only its features.
    """
    check_word(kind, KINDS, "a heuristic type")
    losses = _losses(times, allowed, (len(queries), len(values)))
    rows = [features_of(kind, query) for query in queries]
    sizes, traits = (ASKED[kind].sizes, tuple(ASKED[kind].traits)) if kind in ASKED else (tuple("mnkb"), ())
    if not all(row[size] for row in rows for size in sizes):
        raise MlgoError("a query to fit must have no size of 0")
    names = [name for name, version in FEATURES_OF[kind].items() if version <= KINDS[kind]]
    columns = {name: np.array([row[name] for row in rows], float) for name in names}

    scale = math.sqrt(len(queries) / 20)
    kept = _portfolio(losses, max_values, _VALUE_COST * scale)
    root, _ = _grow(np.arange(len(queries)), columns, losses[:, kept], _LEAF_COST * scale, 0)
    answers = [values[column] for column in kept]
    if elsewhere is not None:
        if elsewhere not in answers:
            answers.append(elsewhere)
        reaches = dict.fromkeys(traits, 1) | dict.fromkeys(reversed(sizes), _REACH)
        root = _fence(root, columns, reaches, answers.index(elsewhere))
    nodes = list(_nodes(root, answers))
    used = {node.feature for node in nodes if isinstance(node, Branch)} | set(sizes)
    return Tree(kind, target, dtype, tuple(nodes), variables=tuple(name for name in names if name in used))


def _losses(times: npt.ArrayLike, allowed: npt.ArrayLike | None, shape: tuple[int, int]) -> _Array:
    table = np.array(times, float)
    mask = np.ones(shape, bool) if allowed is None else np.array(allowed, bool)
    if 0 in shape or table.shape != shape or mask.shape != shape:
        raise MlgoError(
            f"expected a row for each of {shape[0]} queries and a column for each of {shape[1]} values"
        )
    if (table <= 0).any():
        raise MlgoError("times must be above 0")
    table[np.isnan(table)] = np.inf
    best = table.min(axis=1, keepdims=True)
    losses = np.minimum(table / np.where(np.isfinite(best), best, 1) - 1, _WORST_LOSS)
    return np.where(mask, losses, _FORBIDDEN)


def _portfolio(losses: _Array, most: int, value_cost: float) -> list[int]:
    """A few columns that between them serve every row: added greedily, then exchanged one at a time."""

    def best_addition(others: list[int]) -> tuple[int, float]:
        served = losses[:, others].min(axis=1, keepdims=True, initial=2 * _FORBIDDEN)
        totals = np.minimum(losses, served).sum(axis=0)
        return int(totals.argmin()), float(served.sum() - totals.min())

    kept: list[int] = []
    while True:
        column, gain = best_addition(kept)
        if gain < (value_cost if len(kept) < most else _FORBIDDEN / 2):
            break
        kept.append(column)
        for place in range(len(kept) - 1):
            kept[place] = best_addition(kept[:place] + kept[place + 1 :])[0]
    return list(dict.fromkeys(kept))


def _grow(
    rows: _Array, columns: Mapping[str, _Array], losses: _Array, leaf_cost: float, depth: int
) -> tuple[_Draft, float]:
    """A subtree and its cost. A split is judged once its own subtrees are grown, as it may only then pay."""
    totals = losses[rows].sum(axis=0)
    leaf, cost = _Draft(int(totals.argmin()), rows), float(totals.min())
    if cost - losses[rows].min(axis=1).sum() > leaf_cost and depth < _MAX_DEPTH:
        splits = [each for name in columns if (each := _best_split(name, columns[name][rows], losses[rows]))]
        if splits:
            _, name, threshold = min(splits)
            below = columns[name][rows] <= threshold
            low, low_cost = _grow(rows[below], columns, losses, leaf_cost, depth + 1)
            high, high_cost = _grow(rows[~below], columns, losses, leaf_cost, depth + 1)
            if low_cost + high_cost < cost + leaf_cost:
                return _Draft(leaf.value, rows, name, threshold, (low, high)), low_cost + high_cost
    return leaf, cost + leaf_cost


def _best_split(name: str, feature: _Array, losses: _Array) -> tuple[float, str, float] | None:
    order = np.argsort(feature)
    feature, losses = feature[order], losses[order]
    cuts = np.flatnonzero(feature[1:] > feature[:-1])
    if not cuts.size:
        return None
    sums = losses.cumsum(axis=0)
    scores = sums[cuts].min(axis=1) + (sums[-1] - sums[cuts]).min(axis=1)

    # Rows that rank the answers alike belong together, even if no single answer yet gains from it.
    profile = np.minimum(losses, 0.5)
    sums = (profile - profile.mean(axis=0)).cumsum(axis=0)[cuts]
    scores -= 4 * np.square(sums).mean(axis=1) * (1 / (cuts + 1) + 1 / (len(feature) - cuts - 1))
    # Of equal splits, that in the widest gap is the safest; and a ratio often separates rows by chance.
    scores -= 1e-3 * np.log((feature[cuts + 1] + 1) / (feature[cuts] + 1))
    scores += 0.005 * len(feature) * name.startswith("r_")

    cut = cuts[scores.argmin()]
    low, high = feature[cut], feature[cut + 1]
    middle = math.sqrt(low * high)
    tidy = (rounded(each) for each in (math.floor(middle), float(f"{middle:.2g}"), middle, low))
    return float(scores.min()), name, next(each for each in tidy if max(low, middle / 2) <= each < high)


def _fence(root: _Draft, columns: Mapping[str, _Array], reaches: Mapping[str, int], outside: int) -> _Draft:
    """Send to `outside` the layouts that were never seen, and sizes far from those of a leaf's rows."""

    def at_most(name: str, limit: float, inside: _Draft) -> _Draft:
        return _Draft(outside, inside.rows, name, limit, (inside, _Draft(outside)))

    def above(name: str, limit: float, inside: _Draft) -> _Draft:
        return _Draft(outside, inside.rows, name, limit, (_Draft(outside), inside))

    def visit(draft: _Draft, lows: dict[str, float], highs: dict[str, float]) -> _Draft:
        if draft.children:
            bound = {draft.feature: draft.threshold}
            low, high = draft.children
            draft.children = visit(low, lows, highs | bound), visit(high, lows | bound, highs)
        elif draft.value != outside:
            for name, reach in reaches.items():
                sizes = columns[name][draft.rows]
                least, most = rounded(math.ceil(sizes.min() / reach) - 1), reach * sizes.max()
                if least > lows.get(name, 0 if reach > 1 else -1):
                    draft = above(name, least, draft)
                if most < highs.get(name, math.inf):
                    draft = at_most(name, most, draft)
        return draft

    root = visit(root, {}, {})
    if root.children or root.value != outside:
        for name in ("trans_a", "trans_b", "const_rhs"):
            if name in columns and np.ptp(columns[name]) == 0:
                root = (above if columns[name][0] else at_most)(name, 0, root)
        if "align" in columns and columns["align"].min() == 16:
            root = above("align", 8, root)
    return root


def _nodes(root: _Draft, answers: Sequence[Value]) -> Iterator[Node]:
    drafts = [root]
    for number, draft in enumerate(drafts):
        if draft.children:
            yield Branch(number, draft.feature, "<=", draft.threshold, len(drafts), len(drafts) + 1)
            drafts += draft.children
        else:
            yield Leaf(number, answers[draft.value])
