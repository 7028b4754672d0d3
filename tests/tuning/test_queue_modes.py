import json
import subprocess
import sys

import numpy as np
import pytest
from c_abi import toolchain
from tuning import toy

import acl
import mlgo
from tests.onnx.support import model

A, B = (np.random.default_rng(0).integers(-3, 4, shape).astype("f4") for shape in ((24, 64), (64, 20)))
FAST = "toy [behaviour=1, copy=0]"


def configured(ctx, **options):
    return acl.Gemm(ctx, *(acl.TensorDescriptor(each.shape, "f32") for each in (A, B)), **options)


def run(ctx, tuning, **options):
    gemm = configured(ctx, **options)
    assert np.array_equal(gemm(ctx.tensor(A), ctx.tensor(B), queue=ctx.create_queue(tuning=tuning)), A @ B)
    return gemm


@pytest.fixture
def own_cache(toys, tmp_path, monkeypatch):
    monkeypatch.setenv("ACL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def searches(own_cache, monkeypatch):
    """The modes that were searched in, by a tuner that answers at once."""
    modes = []
    monkeypatch.setattr("acl.tuning.tune_one", lambda *given: modes.append(given[-1]) or FAST)
    return modes


def test_a_product_is_tuned_at_first_use_and_another_process_knows(own_cache):
    with acl.create_context() as ctx:
        assert run(ctx, "none").config_source == "built-in"
        gemm = run(ctx, "exhaustive")
        assert (str(gemm.config), gemm.config_source) == (FAST, "tuned")
        assert "again" not in gemm.kernels[0].source
    code = (
        "import acl; d = acl.TensorDescriptor; "
        "print(acl.Gemm(acl.create_context(), d((24, 64), 'f32'), d((64, 20), 'f32')).config_source)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "tuned\n"


def test_only_a_more_thorough_mode_searches_again(searches):
    with acl.create_context() as ctx:
        for mode in ("rapid", 1, acl.TuningMode.NORMAL, "rapid", "none"):
            assert run(ctx, mode).config_source == "tuned"
        acl.gemm(ctx.tensor(A), ctx.tensor(B), queue=ctx.create_queue(tuning="exhaustive"))
        acl.gemm(ctx.tensor(A[:0]), ctx.tensor(B), queue=ctx.create_queue(tuning="exhaustive"))
    assert searches == [1, 2, 3]


def test_fused_functions_and_models_are_tuned_too(searches):
    source = model("(float[n,64] a) => (float[n,20] y) { y = MatMul(a, b) }", b=B)
    layer = acl.fuse(lambda a, b: a @ b)
    with acl.create_context() as ctx:
        queue, session = ctx.create_queue(tuning="rapid"), acl.onnx.Session(source, context=ctx)
        results = [layer(ctx.tensor(A), ctx.tensor(B), queue=queue)]
        assert FAST in str(layer.compile(ctx.tensor(A), ctx.tensor(B)).explain())
        results += session.run_on_device(None, {"a": A}, queue=queue)
        assert str(session.profile({"a": A}).kernels[0].config) == FAST
        assert all(np.array_equal(each, A @ B) for each in results)
    assert searches == [1, 1]  # the model's b is constant, which makes it another problem


def test_an_explicit_config_and_a_file_go_before_tuning(searches, tmp_path):
    leaf = mlgo.Leaf(0, mlgo.Choice("toy", (("behaviour", toy.SLOW),)))
    mlgo.dump(mlgo.Heuristics([mlgo.Tree("gemm-config", "cpu", "f32", [leaf])]), tmp_path / "f.mlgo")
    with acl.create_context() as ctx, acl.create_context(kernel_config_file=tmp_path / "f.mlgo") as obeying:
        run(ctx, "rapid")
        assert run(ctx, "normal", config="toy []").config_source == "explicit"
        assert run(obeying, "normal").config_source == "file"
    assert searches == [1]


def test_constant_weights_are_tuned_for_before_they_are_packed_and_not_after(searches):
    with acl.create_context() as ctx:
        gemm = run(ctx, "rapid", constant_rhs=True)
        assert np.array_equal(gemm(ctx.tensor(A), queue=ctx.create_queue(tuning="normal")), A @ B)
        assert (gemm.config_source, configured(ctx).config_source) == ("tuned", "built-in")
    assert searches == [1]


@pytest.mark.parametrize(
    "change", [{"version": 2}, {"config": "gone []"}, {"config": "native [m0=99]"}, {"mode": 9}]
)
def test_a_result_that_cannot_be_used_is_passed_over(searches, own_cache, change):
    with acl.create_context() as ctx:
        run(ctx, "rapid")
        (path,) = (own_cache / "tuned").iterdir()
        path.write_text(json.dumps(json.loads(path.read_text()) | change))
        assert configured(ctx).config_source == "built-in"


def test_a_cache_that_cannot_be_written_still_serves_the_context(searches, own_cache):
    own_cache.write_text("not a folder")
    with acl.create_context() as ctx:
        assert [run(ctx, "rapid").config_source for _ in range(2)] == ["tuned"] * 2
    assert searches == [1]


def test_a_tuner_that_cannot_start_costs_a_warning(own_cache, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(own_cache / "no-python"))
    with acl.create_context() as ctx, pytest.warns(acl.AclWarning, match="cannot tune"):
        assert run(ctx, "rapid").config_source == "built-in"


def test_clearing_the_cache_keeps_results_unless_told(searches, command):
    with acl.create_context() as ctx:
        run(ctx, "rapid")
        assert "Kept 1 result of tuning" in command("cache clear")[1]
        assert configured(ctx).config_source == "tuned"
        assert "Removed 1 result of tuning" in command("cache clear --tuned")[1]
        assert configured(ctx).config_source == "built-in"


def test_an_unknown_mode_is_refused(ctx):
    with pytest.raises(acl.InvalidArgumentError, match="none, rapid, normal, exhaustive"):
        ctx.create_queue(tuning="fast")


def test_a_c_program_tunes_at_first_use(own_cache, tmp_path):
    flags = *toolchain.config()["cflags"], *toolchain.config()["libs"]
    toolchain.run(
        toolchain.tool("cc"), toolchain.ROOT / "tests/tuning/first_use.c", *flags, "-o", tmp_path / "c"
    )
    assert toolchain.run(tmp_path / "c").stdout == f"built-in\ntuned {FAST}\n"
