import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mlgo
from mlgo.fit import fit_tree

A, B, C, OTHER = (mlgo.Choice(name) for name in ("a", "b", "c", "other"))


def fitted(queries, times, values=(A, B, C), **options):
    tree = fit_tree("gemm-config", "gpu", "f32", queries, values[: len(times[0])], times, **options)
    file = mlgo.loads(mlgo.dumps(mlgo.Heuristics([tree])))
    return tree, lambda **query: file.query("gemm-config", "gpu", "f32", **{"n": 64, "k": 64} | query)


def of_m(*sizes):
    return [{"m": m, "n": 64, "k": 64} for m in sizes]


def test_a_threshold_lies_in_the_middle_of_its_gap():
    _, answer = fitted(of_m(1, 4, 64, 256), [[1, 2], [1, 2], [2, 1], [2, 1]])
    assert [answer(m=m) for m in (2, 15, 17, 9999)] == [A, A, B, B]


def test_lost_time_counts_and_wrong_labels_do_not():
    tree, answer = fitted(of_m(*range(1, 11)), [[1, 1.001]] * 4 + [[3, 1]] + [[1, 1.001]] * 5)
    assert len(tree.nodes) == 1
    assert answer(m=1) == B


def test_a_split_is_kept_that_pays_only_with_the_next():
    queries = [{"m": m, "n": 64, "k": 64, "trans_b": flag} for m in (8, 512) for flag in (False, True)]
    _, answer = fitted(queries, [[1, 2], [2, 1], [2, 1], [1, 2]])
    assert [answer(**query) for query in queries] == [A, B, B, A]


def test_an_unknown_time_is_not_taken_for_a_good_one():
    _, answer = fitted(of_m(1, 100), [[1, np.nan], [np.nan, 1]])
    assert [answer(m=1), answer(m=100)] == [A, B]


def test_distinct_answers_are_limited():
    _, answer = fitted(of_m(1, 10, 100), [[1, 9, 1.2], [9, 1, 1.2], [2, 2, 1]], max_values=1)
    assert {answer(m=m) for m in (1, 10, 100)} == {C}


def test_unlike_problems_get_the_answer_for_elsewhere():
    _, answer = fitted(of_m(1, 2, 2048), [[1, 2], [1, 2], [2, 1]], elsewhere=OTHER)
    assert [answer(m=m) for m in (1, 4, 5, 1023, 1024, 4096, 4097)] == [A, A, OTHER, OTHER, B, B, OTHER]
    assert [answer(m=1, b=b) for b in (2, 3)] == [A, OTHER]
    assert {answer(m=1, **change) for change in ({"n": 2}, {"k": 4096}, {"trans_b": 1}, {"align": 4})} == {
        OTHER
    }


def test_the_largest_sizes_are_fenced_too():
    _, answer = fitted(of_m(2**31 - 2**20), [[1]], elsewhere=OTHER)
    assert [answer(m=m) for m in (2**29, 2**31 - 2**20)] == [OTHER, A]


def test_upstream_kinds_get_only_upstream_features():
    queries = [{"m": 8, "n": 8, "k": 8, "trans_a": flag} for flag in (False, True)]
    tree = fit_tree("gemm-type", "g77", "f32", queries, ["native", "reshaped"], [[1, 2], [2, 1]])
    assert mlgo.Heuristics([tree]).version == 1


@settings(max_examples=40)
@given(st.sets(st.tuples(*[st.integers(1, 100_000)] * 3), min_size=1, max_size=30), st.integers(0, 99))
def test_a_forbidden_answer_is_never_given(shapes, seed):
    random, queries = np.random.default_rng(seed), [dict(zip("mnk", each, strict=True)) for each in shapes]
    allowed = random.random((len(shapes), 3)) < 0.4
    allowed[range(len(shapes)), random.integers(3, size=len(shapes))] = True
    _, answer = fitted(
        queries, random.uniform(1, 9, allowed.shape), allowed=allowed, max_values=1, elsewhere=OTHER
    )
    assert all(row[[A, B, C].index(answer(**query))] for query, row in zip(queries, allowed, strict=True))


@pytest.mark.parametrize(
    ("queries", "times", "message"),
    [(of_m(1, 2), [[1]], "a row for each"), (of_m(1), [[0]], "above 0"), (of_m(0), [[1]], "size of 0")],
)
def test_a_bad_table_is_refused(queries, times, message):
    with pytest.raises(mlgo.MlgoError, match=message):
        fitted(queries, times)


def test_fitting_and_tuning_are_imported_only_when_asked_for():
    code = "import sys, acl; assert not {'acl.tuning', 'mlgo.fit'} & set(sys.modules); acl.tuning.tune"
    subprocess.run([sys.executable, "-c", code], check=True)
