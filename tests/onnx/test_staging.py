"""Runs from the host and back, on a device with memory of its own."""

import os

import numpy as np
import pytest
from runtime.support import run

import acl
from tests.onnx.support import model, noise

SPREAD = model(
    """(float[n] x, float[1] s) => (float[n] y, float[1] z, float[n] w) {
        y = Add(x, s) z = Neg(s) w = Sub(x, s) }"""
)


@pytest.mark.parametrize("n", [0, 5, 1 << 18, (1 << 18) + 1])
def test_results_outlive_later_runs_and_the_context(create_discrete, n):
    feeds = [{"x": noise(n, seed=seed), "s": np.float32([seed])} for seed in range(1, 4)]
    with create_discrete() as ctx, acl.onnx.Session(SPREAD, context=ctx) as session:
        results = [session.run(None, feed) for feed in feeds[:2]]
        with ctx.tensor(feeds[2]["s"]) as tensor:
            results.append(session.run(None, feeds[2] | {"s": tensor}))
    for feed, result in zip(feeds, results, strict=True):
        x, s = feed.values()
        for got, wanted in zip(result, (x + s, -s, x - s), strict=True):
            np.testing.assert_array_equal(got, wanted)


def test_a_run_after_an_interrupted_one_has_its_own_inputs(create_discrete, monkeypatch):
    def interrupt(binding):
        raise KeyboardInterrupt

    with create_discrete() as ctx, acl.onnx.Session(SPREAD, context=ctx) as session:
        feed = {"x": noise(5), "s": np.float32([1])}
        session.run(None, feed)
        with monkeypatch.context() as patch:
            patch.setattr("acl.runtime._plan.Binding.launch", interrupt)
            with pytest.raises(KeyboardInterrupt):
                session.run(None, feed | {"s": np.float32([2])})
        assert session.run(None, feed | {"s": np.float32([3])})[1] == [-3]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_and_its_parent_both_end_cleanly(tmp_path):
    (path := tmp_path / "m.onnx").write_bytes(SPREAD.SerializeToString())
    script = f"""
        import signal, acl.runtime._engine
        acl.runtime._engine.probe = lambda compiler, stream: 0
        session, feed = acl.onnx.Session({str(path)!r}), dict.fromkeys("xs", np.float32([2]))
        session.run(None, feed)
        if child := os.fork():
            print(os.waitpid(child, 0)[1], session.run(None, feed)[0])
        else:
            signal.alarm(60)
            session.close()
    """
    assert run(script, PYTHONWARNINGS="ignore::DeprecationWarning") == "0 [4.]"


@pytest.mark.parametrize("columns", [2, 1 << 18])
def test_a_fault_is_reported_beside_small_and_large_outputs(create_discrete, columns):
    source = model("(float[2,n] x, int64[2] i) => (float[2,n] y) { y = Gather(x, i) }")
    x = noise(2, columns)
    with create_discrete() as ctx, acl.onnx.Session(source, context=ctx) as session:
        with pytest.raises(IndexError):
            session.run(None, {"x": x, "i": [0, 2]})
        np.testing.assert_array_equal(session.run(None, {"x": x, "i": [1, 0]})[0], x[::-1])
