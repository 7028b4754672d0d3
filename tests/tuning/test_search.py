"""The search and the trees, on a simulated device."""

import random
from dataclasses import replace
from statistics import geometric_mean

import pytest
from tuning import simulation
from tuning.simulation import BOARD, built_in, choice, heat, parse, seconds

import acl
import mlgo
from acl import tuning
from acl.tuning import Goal, Problem
from acl.tuning._search import Search

FAMILIES = ("tiled", "skinny")
SQUARE = Problem(512, 512, 512)
ONE, OTHER = "tiled [block_m=32, block_n=32]", "tiled [block_m=32, block_n=64]"


def share_of_best(heuristics, problems):
    return geometric_mean(
        min(seconds(p, each) for each in simulation.space(FAMILIES)) / seconds(p, choice(heuristics, p))
        for p in problems
    )


def refitted(*heats, **goal):
    record = tuning.Record()
    record.add([BOARD, *(each for measurements in heats for each in measurements)])
    return tuning.refit(record, goal=Goal(**goal))[0]


@pytest.fixture(scope="module")
def searched():
    problems = tuning.spread(80, max_gflop=20)
    return problems, *simulation.search(
        problems, Goal(families=FAMILIES, standalone=True, max_configs=10), 15
    )


def test_a_small_part_of_the_space_gives_trees_that_hold_on_unseen_shapes(searched):
    problems, result, _ = searched
    assert sum(each.candidates for each in result.outcomes) < 0.15 * 80 * len(simulation.space(FAMILIES))
    assert share_of_best(result.heuristics, problems) > 0.95
    assert share_of_best(result.heuristics, tuning.spread(60, seed=1, max_gflop=20)) > 0.9
    assert len({node.value for node in result.heuristics.trees[0].nodes if isinstance(node, mlgo.Leaf)}) <= 10


def test_no_given_shape_is_slower_than_with_the_built_in_choice(searched):
    problems, _, record = searched
    unmeasured = Problem(3, 5000, 7)
    (result,) = tuning.refit(record, [*problems, unmeasured], goal=Goal(max_configs=2))
    ratios = [seconds(p, built_in(p)) / seconds(p, choice(result.heuristics, p)) for p in problems]
    assert min(ratios) > 0.995
    assert max(ratios) > 1.1
    assert choice(result.heuristics, unmeasured) == built_in(unmeasured)


def test_every_shape_is_timed_before_any_is_explored():
    problems = tuning.spread(40, max_gflop=1)
    _, record = simulation.search(problems, Goal(), 4)
    first = record.measurements()[:40]
    assert {(each.problem, parse(each.config)) for each in first} == {(p, built_in(p)) for p in problems}


@pytest.mark.parametrize("seed", range(8))
def test_a_search_with_time_left_ends_on_a_leader_that_was_timed_twice_more(seed):
    goal, record, chance = Goal(families=["tiled"]), tuning.Record(), random.Random(seed)

    def noisy(names, samples):
        return heat(SQUARE, {name: 1e-3 * chance.lognormvariate(0, 0.2) for name in names}, samples=samples)

    record.add([BOARD, *noisy([*simulation.space(("tiled",)), built_in(SQUARE)], 3)])
    search, confirmed = Search([SQUARE], BOARD, goal, record), []
    while (batch := search.next_batch(1, final=True)).heats:
        for each in batch.heats:
            confirmed += each.configs
            record.add(noisy(each.configs, each.rounds))
        search.end_batch(batch, None)
    (outcome,) = tuning.refit(record, goal=goal)[0].outcomes
    assert confirmed.count(outcome.best.config) >= 2


def test_time_is_kept_for_the_fit_by_its_size_before_any_model_is_made(searched):
    problems, _, record = searched

    def kept(problems, record, **goal):
        return Search(problems, BOARD, Goal(families=FAMILIES, **goal), record).fitting_seconds()

    few, many = (kept(each, tuning.Record()) for each in (problems[:2], problems))
    assert 0 < few < many < kept(problems, record) < kept(problems, record, standalone=True)


def test_a_file_for_upstream_is_of_version_1_and_under_its_name_for_the_device():
    problems = tuning.spread(6, max_gflop=1)
    result, _ = simulation.search(problems, Goal(upstream=True), 6)
    file = mlgo.loads(mlgo.dumps(result.heuristics))
    assert (file.version, file.targets) == (1, ("midgard",))
    for outcome in result.outcomes:
        config = choice(file, outcome.problem)
        assert file.tree(f"gemm-config-{config.family}", "midgard", "f32")
        assert str(config) == outcome.after.config
    assert Goal(upstream=True).target_of(replace(BOARD.info, name="Mali-G77 r0p1")) == "g77"


def test_a_slow_minute_does_not_choose_the_winner():
    base = built_in(SQUARE)
    result = refitted(heat(SQUARE, {base: 1.0, ONE: 0.9}), heat(SQUARE, {base: 2.0, OTHER: 1.2}))
    assert choice(result.heuristics, SQUARE) == parse(OTHER)


def test_one_paused_sample_does_not_pass_for_a_slow_minute():
    base = built_in(SQUARE)
    paused = [replace(each, samples=1) for each in heat(SQUARE, {base: 15.0, OTHER: 1.2})]
    result = refitted(heat(SQUARE, {base: 1.0, ONE: 0.9}), paused)
    assert choice(result.heuristics, SQUARE) == parse(ONE)


def test_a_slow_host_does_not_flatter_what_the_device_holds_back():
    base = built_in(SQUARE)
    slow = heat(SQUARE, {base: 30e-6, OTHER: 19e-6}, device_seconds=5e-6)
    slow[1] = replace(slow[1], device_seconds=19e-6)
    result = refitted(heat(SQUARE, {base: 12e-6}, device_seconds=5e-6), slow)
    assert choice(result.heuristics, SQUARE) == base


def test_time_on_the_device_breaks_a_tie_at_the_cost_of_launching():
    times = heat(SQUARE, {built_in(SQUARE): 20e-6, ONE: 10.0e-6, OTHER: 10.2e-6}, device_seconds=9e-6)
    times[2] = replace(times[2], device_seconds=3e-6)
    assert choice(refitted(times).heuristics, SQUARE) == parse(OTHER)


def test_a_config_that_was_wrong_once_is_used_nowhere():
    times = heat(SQUARE, {built_in(SQUARE): 3, ONE: 1, OTHER: 2})
    result = refitted(times, heat(Problem(9, 9, 9), {ONE: None}, failure="wrong"))
    assert choice(result.heuristics, SQUARE) == parse(OTHER)


def test_replacing_a_built_in_choice_that_has_no_time_costs_a_warning():
    with pytest.warns(acl.AclWarning, match="no time on 1 of 1 shapes, such as 512x512x512 f32"):
        result = refitted(heat(SQUARE, {built_in(SQUARE): None}, failure="hung"), heat(SQUARE, {ONE: 1}))
    assert choice(result.heuristics, SQUARE) == parse(ONE)


def test_a_standalone_file_is_not_slower_in_the_mean():
    wide = Problem(1, 4096, 512)
    heats = heat(SQUARE, {built_in(SQUARE): 1, ONE: 3}), heat(wide, {built_in(wide): 1, ONE: 3})
    result = refitted(*heats, standalone=True, max_configs=1)
    assert [choice(result.heuristics, p) for p in (SQUARE, wide)] == [built_in(SQUARE), built_in(wide)]


def test_a_type_that_gets_no_tree_costs_a_warning():
    half = replace(SQUARE, dtype="f16")
    with pytest.warns(acl.AclWarning, match="no f16 tree"):
        refitted(heat(SQUARE, {ONE: 1}), heat(half, {"native []": 1}), families=["tiled"], standalone=True)


def test_f16_times_can_serve_bf16():
    half = replace(SQUARE, dtype="f16")
    result = refitted(heat(half, {built_in(half): 2, ONE: 1}), bf16_from_f16=True)
    assert choice(result.heuristics, replace(SQUARE, dtype="bf16")) == parse(ONE)


def test_bf16_from_no_f16_times_costs_a_warning():
    with pytest.warns(acl.AclWarning, match="no f16 shapes"):
        refitted(heat(SQUARE, {built_in(SQUARE): 1}), bf16_from_f16=True)


def test_another_files_choices_are_timed_and_reported():
    file = mlgo.Heuristics([mlgo.Tree("gemm-config", "gpu", "f32", [mlgo.Leaf(0, mlgo.Choice.parse(ONE))])])
    (outcome,) = simulation.search([SQUARE], Goal(compare=file), 3)[0].outcomes
    truth = seconds(SQUARE, parse(ONE)) / seconds(SQUARE, built_in(SQUARE))
    assert outcome.compared.seconds / outcome.before.seconds == pytest.approx(truth, rel=0.01)
