"""Tuning other kernels than products."""

import json
from dataclasses import replace

import numpy as np
import pytest
from tuning.simulation import BOARD, DEVICE, built_in, heat

import acl
import mlgo
from acl import ops, tuning
from acl.heuristics._selection import built_in_files
from acl.kernels._registry import KINDS
from acl.samples import choice_for, small_samples
from acl.tuning import Sample
from acl.tuning._messages import Heat
from acl.tuning._sample_operands import SampleOperands
from acl.tuning._stopwatch import Stopwatch

ROWS = Sample("reduce", "outer=64 length=512 inner=1")
WIDE = "rows [items=64, rows=1, parts=1]"
PRODUCT = tuning.Problem(64, 64, 64)


def usual(sample, device=DEVICE):
    return str(choice_for(sample, device).config)


def record_of(path, gain=2):
    times = heat(ROWS, {usual(ROWS): gain * 1e-3, WIDE: 1e-3})
    tuning.Record(path).add([BOARD, *times, *heat(PRODUCT, {built_in(PRODUCT): 2e-3, "native []": 1e-3})])


def chosen(ctx, *shape):
    (kernel,) = acl.fuse(lambda x: ops.sum(x, 1)).explain(ctx.tensor(np.ones(shape, "f4"))).kernels
    return str(kernel.config), kernel.config_source


@pytest.mark.parametrize("is_cpu", [True, False])
@pytest.mark.parametrize("kind", [*KINDS][1:])
def test_the_check_passes_right_results_and_sees_one_wrong_element(fresh, kind, is_cpu):
    fresh._info = replace(fresh.device, is_cpu=is_cpu)  # which orders the digest's reads
    operands, sample = SampleOperands(fresh, fast_math=False), small_samples(kind, "f32")[0]
    operands.select(sample)
    inputs = [each.numpy() for each in operands.inputs]
    right = sample.definition.reference([*map(np.arange, operands.out.shape)], *inputs)
    wrong = right.copy()
    wrong.flat[right.size // 2] += np.abs(right).max() / 100
    # The first is held against NumPy, and later ones against the first that passed.
    for result in wrong, right, wrong, right:
        operands.out[...] = result
        assert (operands.fault() is None) == (result is right)
    operands.poison()
    assert "unwritten" in operands.fault()


def test_a_heat_times_a_sample_and_reports_a_refusal(ctx):
    stopwatch = Stopwatch(ctx, tuning.Board(replace(ctx.device, is_cpu=False, vendor="")))
    messages = stopwatch.run(Heat(Sample("copy", "rows=1 columns=131"), ("map []", "turn []"), 2))
    refused, timed = (each for each in messages if isinstance(each, tuning.Measurement))
    assert (refused.config, refused.failure, timed.failure) == ("turn []", "refused", None)
    assert 0 < (timed.device_seconds or timed.seconds) <= timed.seconds


def test_the_runtime_obeys_a_fitted_tree_near_its_samples(command):
    record_of("f.jsonl")
    assert command("tune --budget 0 -o f.mlgo")[0] == 0
    trees = mlgo.load("f.mlgo")
    assert (trees.version, {each.kind for each in trees.trees}) == (3, {"gemm-config", "reduce-config"})
    with acl.create_context(kernel_config_file="f.mlgo", ip_target="gpu") as ctx:
        assert chosen(ctx, 64, 512) == chosen(ctx, 50, 512) == (WIDE, "file")
        assert chosen(ctx, 3, 512)[1] == "built-in"


def test_a_standalone_tree_answers_at_any_size_but_not_for_traits_that_it_never_saw(tmp_path):
    record_of(tmp_path / "r")
    (result,) = tuning.refit(tmp_path / "r", [ROWS], goal=tuning.Goal(standalone=True))
    far, softmax = (
        str(result.heuristics.query("reduce-config", "gpu", "f32", **ROWS.query | change))
        for change in ({"outer": 9000}, {"passes": 2})
    )
    assert (far, softmax) == (WIDE, "built-in []")


def test_a_gain_within_the_noise_changes_nothing(tmp_path):
    record_of(tmp_path / "r", gain=1.02)
    (result,) = tuning.refit(tmp_path / "r", [ROWS])
    assert result.outcomes[0].after.config == usual(ROWS)


def test_upstream_gets_only_what_it_reads(command):
    record_of("f.jsonl")
    assert command("tune --budget 0 -o f.mlgo --upstream")[0] == 0
    assert mlgo.load("f.mlgo").version == 1
    assert command("tune --budget 0 -o f.mlgo --upstream --kind reduce")[0] == 2


def test_new_trees_join_those_of_a_base_file(command):
    record_of("f.jsonl")
    leaves = [mlgo.Leaf(0, mlgo.Choice("built-in"))]
    kept, stale = (mlgo.Tree(kind, "gpu", "f32", leaves) for kind in ("gemm-config", "reduce-config"))
    mlgo.dump(mlgo.Heuristics([kept, stale]), "base.mlgo")
    assert command("tune --budget 0 -o f.mlgo --kind reduce --base base.mlgo")[0] == 0
    merged = mlgo.load("f.mlgo")
    assert merged.tree("gemm-config", "gpu", "f32") == kept
    assert str(merged.query("reduce-config", "gpu", "f32", **ROWS.query)) == WIDE
    assert command("tune --budget 0 -o base.mlgo --record f.jsonl --base base.mlgo")[0] == 1


@pytest.mark.parametrize("leaf", ["native []", "rows [parts=99999]", "rows [colour=1]"])
def test_a_leaf_that_cannot_serve_costs_a_warning(tmp_path, leaf):
    tree = mlgo.Tree("reduce-config", "gpu", "f32", [mlgo.Leaf(0, mlgo.Choice.parse(leaf))])
    mlgo.dump(mlgo.Heuristics([tree]), tmp_path / "f.mlgo")
    with (
        acl.create_context(kernel_config_file=tmp_path / "f.mlgo", ip_target="gpu") as ctx,
        pytest.warns(acl.AclWarning, match="using the built-in choice"),
    ):
        assert chosen(ctx, 3, 512)[1] == "built-in"


def test_a_tuning_queue_remembers_each_kind_apart(tmp_path, monkeypatch):
    answers, asked = {"copy": "map [width=2]", "elementwise": "map [width=4]"}, []
    monkeypatch.setattr("acl.tuning.tune_one", lambda _, kind, *rest: asked.append(kind) or answers[kind])
    functions = {"copy": lambda x: ops.cast(x, "f16"), "elementwise": lambda x: x + x}
    for mode in ("rapid", "none"):
        with acl.create_context(cache_dir=tmp_path) as ctx:
            x = ctx.tensor(np.ones(64, "f4"))
            for kind, function in functions.items():
                acl.fuse(function)(x, queue=ctx.create_queue(tuning=mode))
                (kernel,) = acl.fuse(function).explain(x).kernels
                assert (kernel.config, kernel.config_source) == (acl.configs.parse(answers[kind]), "tuned")
    assert asked == [*answers]
    assert {json.loads(each.read_text())["kind"] for each in (tmp_path / "tuned").iterdir()} == {*answers}


@pytest.mark.slow
def test_a_queue_tunes_a_reduction_with_the_real_kernels(tmp_path):
    with acl.create_context(cache_dir=tmp_path) as ctx:
        result = ops.sum(ctx.tensor(np.ones((3, 512), "f4")), 1, queue=ctx.create_queue(tuning="rapid"))
        assert result.numpy().tolist() == [512] * 3
        assert chosen(ctx, 3, 512)[1] == "tuned"


@pytest.mark.slow
def test_the_command_tunes_a_list_of_several_kinds(command, tmp_path):
    rows = "kind,features", "reduce,outer=3 length=512 inner=1", "copy,rows=1 columns=131"
    (tmp_path / "s.csv").write_text("\n".join(rows))
    status, report, _ = command("tune --shapes s.csv --family rows -o f.mlgo --budget 600 --json")
    (device,) = report["devices"]
    assert (status, list(device["means"]), device["failures"]) == (0, ["f32 reduce"], [])
    assert device["shapes"][0]["candidates"] > 1
    assert [each.kind for each in mlgo.load("f.mlgo").trees] == ["reduce-config"]


def test_recorded_shapes_of_every_kind_read_back(fresh, tmp_path):
    x = fresh.tensor(np.ones((3, 512), "f4"))
    with tuning.record_shapes(fresh, tmp_path / "s.csv") as problems:
        ops.sum(x, 1), x @ x.T
    assert [each.kind for each in problems] == ["reduce", "gemm"]
    assert tuning.read_problems(tmp_path / "s.csv") == problems


def test_an_earlier_list_of_products_still_grows(fresh, tmp_path):
    (path := tmp_path / "s.csv").write_text("m,n,k,batch,type,trans_a,trans_b,const_rhs,align\n")
    x = fresh.tensor(np.ones((3, 512), "f4"))
    with tuning.record_shapes(fresh, path), pytest.warns(acl.AclWarning, match="only for products"):
        ops.sum(x, 1), x @ x.T
    assert tuning.read_problems(path) == [tuning.Problem(3, 3, 512, trans_b=True)]


@pytest.mark.parametrize("kind", [*KINDS][1:])
def test_a_spread_is_seeded_and_within_its_limit(kind):
    first, again, other = (tuning.spread_samples(8, kind, seed=seed, max_gflop=1) for seed in (0, 0, 1))
    assert first == again != other
    assert all(each.kind == kind and each.flops <= 1e9 for each in first)


def test_tuning_leaves_a_specialist_in_place(tmp_path, monkeypatch):
    monkeypatch.setattr("acl.tuning.tune_one", lambda *_: "native []")
    with acl.create_context(cache_dir=tmp_path) as ctx:
        small = {"vendor": "", "sm_version": 0, "compute_units": 2, "max_work_group_size": 256}
        ctx._engine.info = replace(ctx.device, is_cpu=False, **small)
        x, w = (ctx.tensor(np.ones(shape, "f4")) for shape in [(1, 32, 32, 64), (64, 3, 3, 4)])
        layer = acl.fuse(lambda x, w: ops.conv2d(x, w, groups=16))
        with tuning.record_shapes(ctx) as problems:
            layer(x, w, queue=ctx.create_queue(tuning="rapid"))
        assert [each.config.family for each in layer.explain(x, w).kernels] == ["grouped"]
        assert not problems


@pytest.mark.parametrize("path", sorted(built_in_files()), ids=lambda path: path.name)
def test_shipped_trees_name_only_configs_of_their_kind(path):
    for tree in mlgo.load(path).trees:
        leaves = {str(each.value) for each in tree.nodes if isinstance(each, mlgo.Leaf)} - {"built-in []"}
        families = KINDS[tree.kind.removesuffix("-config")].families
        assert all(acl.configs.parse(each).family in families for each in leaves)
