from importlib.resources import files

import numpy as np
import pytest

import acl
from acl import tuning
from acl.tuning import Problem


def test_rows_that_leave_the_type_or_constancy_open_are_taken_each_way(tmp_path):
    (tmp_path / "s.csv").write_text("m;n;k;type;Const RHS;trans_b\n1;2;3;;;\n4;5;6;bf16;1,0;T\n1;2;3;;;\n")
    assert set(tuning.read_problems(tmp_path / "s.csv", ["f32", "f16"], [False, True])) == {
        *(Problem(1, 2, 3, 1, dtype, const_rhs=flag) for dtype in ("f32", "f16") for flag in (False, True)),
        Problem(4, 5, 6, 1, "bf16", trans_b=True, const_rhs=True),
    }


def test_the_spread_is_seeded_capped_and_varied():
    problems = tuning.spread(200, max_gflop=2)
    assert len(set(problems)) == 200
    assert problems[:50] == tuning.spread(50, max_gflop=2) != tuning.spread(50, seed=1, max_gflop=2)
    assert max(each.flops for each in problems) < 2.2e9
    for feature in ("trans_a", "trans_b", "const_rhs", "align", "b"):
        assert len({each.query[feature] for each in problems}) > 1


def test_the_held_out_list_shares_nothing_with_the_others():
    held_out = set(tuning.read_problems(files("acl.benchmark") / "held-out-shapes.csv"))
    assert len(held_out) >= 25
    assert not held_out & {*tuning.read_problems(), *tuning.spread(300)}


@pytest.mark.parametrize("align", [2, 4, 8, 16])
@pytest.mark.parametrize("sizes", [(64, 64, 64), (5, 7, 9, 3), (1, 33, 8)])
def test_a_problem_is_rebuilt_from_its_query(sizes, align):
    problem = Problem(*sizes, dtype="f16", trans_b=True, align=align)
    assert problem.query["align"] == align
    assert Problem.from_query("f16", problem.query) == problem


@pytest.mark.parametrize("change", [{"m": 0}, {"k": 2**31}, {"dtype": "int16"}, {"align": 2}, {"n": 1.5}])
def test_a_bad_problem_is_refused(change):
    with pytest.raises(acl.InvalidArgumentError):
        Problem(**{"m": 1, "n": 1, "k": 1} | change)


def test_a_programs_shapes_are_recorded_as_the_kernels_see_them(toys, tmp_path):
    with acl.create_context() as ctx:
        x, w = ctx.tensor(np.ones((3, 4, 8), "f4")), ctx.tensor(np.ones((12, 8), "f4"))
        x @ w.T
        with tuning.record_shapes(ctx, tmp_path / "s.csv") as problems:
            x @ w.T, x @ w.T, x[:0] @ w.T
            acl.Gemm(ctx, w.descriptor, w.T.descriptor, constant_rhs=True)
        w @ x[0].T
    assert problems == [Problem(12, 12, 8, trans_b=True), Problem(12, 12, 8, trans_b=True, const_rhs=True)]
    assert tuning.read_problems(tmp_path / "s.csv") == problems


def test_the_environment_can_ask_for_shapes_but_not_spoil_another_file(toys, tmp_path, monkeypatch):
    def configure(size):
        with acl.create_context() as ctx:
            acl.Gemm(ctx, *[acl.TensorDescriptor((size, size), "f32")] * 2)

    monkeypatch.setenv("ACL_RECORD_SHAPES", str(path := tmp_path / "s.csv"))
    configure(3), configure(4)
    assert tuning.read_problems(path) == [Problem(3, 3, 3), Problem(4, 4, 4)]
    path.write_text("precious")
    with pytest.warns(acl.AclWarning, match="holds something else"):
        configure(5)
    assert path.read_text() == "precious"


def test_one_name_may_stand_for_a_list():
    assert tuning.read_problems(None, "f16") == tuning.read_problems(None, ["f16"])
    assert tuning.spread(2, "f16") == tuning.spread(2, ["f16"])
    assert tuning.Goal(families="cpu").families == ("cpu",)
