"""From a study to its trees."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from itertools import compress

import numpy as np

import mlgo
from acl.core import Array, timed_type
from acl.heuristics import BUILT_IN, file_configs
from acl.kernels import objection
from acl.samples import Sample
from acl.tuning._goal import UPSTREAM_FAMILIES, Goal
from acl.tuning._neighbours import neighbours
from acl.tuning._problem import Problem
from acl.tuning._study import Study
from mlgo.fit import fit_tree

_NEAR_BEST = 1.1  # a config that is this close on no problem is left out
_UNMEASURED_LOSS = 0.02
_BUILT_IN_BONUS = 0.99  # a tie goes to the choice that others have tried
# Other kernels than products must gain more than that, as a sample only resembles what it stands for.
_CLEAR_GAIN = 0.95
_MOST_WALL_TIME = 1.25  # and may not buy time on the device with many more launches
_NEIGHBOURS, _MOST_NEIGHBOURS = 12, 4000
_MEASURED_WEIGHT = 6  # in neighbours
# What a fit takes on a small CPU, for each problem or neighbour and for each time in the table.
_PROBLEM_SECONDS, _TIME_SECONDS = 5e-4, 5e-5


def fit(study: Study, goal: Goal, *, dtype: str | None = None, draft: bool = False) -> list[mlgo.Tree]:
    """The trees for `dtype`, by default the study's own. Call `study.learn` first.

    A draft may answer with configs that were never timed on a problem, which tells the search what to time.
    """
    fitter = _Fitter(study, goal, dtype or study.dtype)
    if goal.upstream:
        return fitter.upstream()
    if not goal.standalone or not study.of_products:
        return fitter.deferring(draft)
    trees = fitter.standalone(guarded=False)
    if trees and not draft and not goal.families and fitter.is_slower(trees):
        return fitter.standalone(guarded=True)
    return trees


def guess(study: Study, goal: Goal, dtype: str) -> list[mlgo.Tree]:
    """The trees to give where the budget ran out before `fit` had any times."""
    return _Fitter(study, goal, dtype).untimed()


def fitting_seconds(study: Study, goal: Goal) -> float:
    """Roughly what `study.learn` and `fit` will take."""
    count = len(study.problems)
    seconds = _PROBLEM_SECONDS * count + _TIME_SECONDS * int(np.isfinite(study.costs).sum())
    if goal.standalone and study.of_products:
        return 2 * seconds + _PROBLEM_SECONDS * min(_NEIGHBOURS * count, _MOST_NEIGHBOURS)
    return seconds


def choices(study: Study, trees: Sequence[mlgo.Tree]) -> list[int]:
    """The column that each problem would run with."""
    heuristics = mlgo.Heuristics(tuple(trees))
    columns = {config: column for column, config in enumerate(study.configs)}
    found = []
    for row, query in enumerate(study.queries):
        answer = next(file_configs(heuristics, heuristics.targets, study.dtype, query, kind=study.kind), None)
        if answer is None or study.declined[row, columns[answer]]:
            found.append(study.baseline(row))
        else:
            found.append(columns[answer])
    return found


def _within_traits(tree: mlgo.Tree, study: Study) -> mlgo.Tree:
    """Deferring where a feature that shapes the source, such as `taps`, is above any that was timed."""
    sizes, nodes = Sample.from_query(*study.topic, study.queries[0]).sizes, list(tree.nodes)
    if all(each.value == BUILT_IN for each in nodes if isinstance(each, mlgo.Leaf)):
        return tree
    for name in sorted(study.queries[0].keys() - sizes.keys()):
        if (most := max(each[name] for each in study.queries)) is not True:
            first = mlgo.Branch(0, name, ">", int(most), 1, 2)
            nodes = [first, mlgo.Leaf(1, BUILT_IN), *(_moved(each, 2) for each in nodes)]
    variables = dict.fromkeys((*tree.query_names, *tree.variables))
    return replace(tree, nodes=tuple(nodes), variables=tuple(variables))


def _moved(node: mlgo.Branch | mlgo.Leaf, by: int) -> mlgo.Branch | mlgo.Leaf:
    if isinstance(node, mlgo.Leaf):
        return replace(node, id=node.id + by)
    return replace(node, id=node.id + by, if_true=node.if_true + by, if_false=node.if_false + by)


class _Fitter:
    """Holds the study's table for the configs worth an answer, with the model's guesses in its gaps."""

    def __init__(self, study: Study, goal: Goal, dtype: str) -> None:
        self._study, self._goal, self._dtype = study, goal, dtype
        best = study.best_costs()
        self._ran = np.isfinite(best)
        self._measured = list(compress(study.queries, self._ran))
        self._baselines = np.array([study.baseline(row) for row in range(len(best))])
        wanted = (np.isfinite(study.costs) & (study.costs <= _NEAR_BEST * best[:, None])).any(axis=0)
        wanted[self._baselines] = (goal.standalone and study.of_products) or wanted[self._baselines]
        runnable = [not objection(each, timed_type(dtype), study.device) for each in study.configs]
        self._usable = study.eligible & runnable
        wanted &= self._usable
        self._columns = np.flatnonzero(wanted)

        gaps = np.isnan(study.costs) & wanted
        losses, doubts = study.guess(gaps)
        guesses = np.where(self._ran, best, 1)[:, None] * np.exp(losses + doubts / 2 + _UNMEASURED_LOSS)
        self._costs = np.where(gaps, guesses, study.costs)[:, wanted]
        self._values = [mlgo.Choice.parse(study.names[column]) for column in self._columns]

    def deferring(self, draft: bool) -> list[mlgo.Tree]:
        """A tree that may answer BUILT_IN. A standalone one, of samples, leans only on the estimates."""
        study = self._study
        built_in = study.costs[np.arange(len(self._ran)), self._baselines]
        deferred = (_BUILT_IN_BONUS if study.of_products else _CLEAR_GAIN) * built_in
        declined = study.declined[:, self._columns]  # which is as good as deferring
        allowed = self._no_slower() | (declined & (built_in != np.inf)[:, None])
        if draft:
            allowed |= np.isnan(study.costs[:, self._columns]) & self._ran[:, None]
        if is_general := self._goal.standalone:
            allowed |= np.isfinite(self._costs) & self._ran[:, None]
        tree = fit_tree(
            *(f"{study.kind}-config", self._goal.target_of(study.device), self._dtype),
            study.queries,
            [BUILT_IN, *self._values],
            np.column_stack([deferred, np.where(declined, deferred[:, None], self._costs)]),
            allowed=np.column_stack([(built_in != np.inf) | ~allowed.any(axis=1), allowed]),
            max_values=self._goal.max_configs,
            elsewhere=None if is_general else BUILT_IN,
        )
        return [_within_traits(tree, study) if is_general else tree]

    def standalone(self, guarded: bool) -> list[mlgo.Tree]:
        if not self._columns.size or not self._ran.any():
            return []
        allowed = self._no_slower() if guarded else np.isfinite(self._costs)
        tree = self._fit("gemm-config", self._values, self._costs, allowed)
        return [tree if guarded else self._generalised(tree)]

    def _generalised(self, tree: mlgo.Tree) -> mlgo.Tree:
        """The same answers, fitted again with the model's guesses on problems near the measured ones."""
        study = self._study
        problems = [each for each in compress(study.problems, self._ran) if isinstance(each, Problem)]
        answers = {node.value for node in tree.nodes if isinstance(node, mlgo.Leaf)}
        members = [at for at, value in enumerate(self._values) if value in answers]
        each = min(_NEIGHBOURS, _MOST_NEIGHBOURS // len(problems))
        if len(members) == 1 or not each:
            return tree
        others = neighbours(problems, each)
        losses, doubts = study.guess_others(others, self._columns[members])
        measured = self._costs[self._ran][:, members]
        costs = np.vstack([*[measured] * _MEASURED_WEIGHT, np.exp(losses + doubts)])
        return fit_tree(
            *(tree.kind, tree.target, tree.dtype),
            [problem.query for problem in problems * _MEASURED_WEIGHT + others],
            [self._values[at] for at in members],
            costs,
            allowed=np.isfinite(costs),
            max_values=self._goal.max_configs,
        )

    def upstream(self) -> list[mlgo.Tree]:
        """A tree of block sizes for each family, and one that picks the family given what those answer."""
        study, trees, costs = self._study, {}, []
        for family in UPSTREAM_FAMILIES:
            if members := [at for at, value in enumerate(self._values) if value.family == family]:
                kind = f"gemm-config-{family}"
                values = [tuple(map(int, astuple(study.configs[self._columns[at]]))) for at in members]
                trees[family] = self._fit(kind, values, self._costs[:, members])
                file = mlgo.Heuristics((trees[family],))
                answers = [file.query(kind, file.targets[0], self._dtype, **each) for each in study.queries]
                place = dict[object, int](zip(values, members, strict=True))
                costs.append([self._costs[row, place[answer]] for row, answer in enumerate(answers)])
        return [self._fit("gemm-type", list(trees), np.transpose(costs)), *trees.values()] if trees else []

    def untimed(self) -> list[mlgo.Tree]:
        """With no times to go by: the built-in choices where the goal allows them, else the cost model's."""
        study, failed = self._study, {each.problem for each in self._study.failures}
        self._ran = np.array([each not in failed for each in study.problems])
        if not self._ran.any() or not self._usable.any():
            return []
        favourites = np.where(self._usable, study.model.excess, np.inf).argmin(axis=1)
        picks = np.where(self._usable[self._baselines], self._baselines, favourites)
        self._measured = list(compress(study.queries, self._ran))
        self._columns = np.unique(picks)
        self._costs = np.where(picks[:, None] == self._columns, 1.0, 2.0)
        self._values = [mlgo.Choice.parse(study.names[column]) for column in self._columns]
        return (
            self.upstream() if self._goal.upstream else [self._fit("gemm-config", self._values, self._costs)]
        )

    def is_slower(self, trees: Sequence[mlgo.Tree]) -> bool:
        """Than the built-in choice, in the geometric mean. An answer that was not timed counts as guessed."""
        study, rows = self._study, np.arange(len(self._ran))
        costs = study.costs.copy()
        costs[:, self._columns] = self._costs
        after, before = costs[rows, choices(study, trees)], study.costs[rows, self._baselines]
        known = np.isfinite(after + before)
        return bool(np.log(after[known] / before[known]).sum() > 0)

    def _no_slower(self) -> Array:
        def within(table: Array, ratio: float) -> Array:
            own, built_in = table[:, self._columns], table[np.arange(len(table)), self._baselines]
            return np.asarray(np.isfinite(own) & (own <= ratio * built_in[:, None]))

        study = self._study
        if study.of_products:
            return within(study.seconds, 1)
        return np.asarray(within(study.costs, 1) & within(study.seconds, _MOST_WALL_TIME))

    def _fit(
        self,
        kind: str,
        values: Sequence[str | tuple[int, ...] | mlgo.Choice],
        costs: Array,
        allowed: Array | None = None,
    ) -> mlgo.Tree:
        study, ran = self._study, self._ran
        return fit_tree(
            *(kind, self._goal.target_of(study.device), self._dtype),
            self._measured,
            values,
            costs[ran],
            allowed=(np.isfinite(costs) if allowed is None else allowed)[ran],
            max_values=self._goal.max_configs,
        )
