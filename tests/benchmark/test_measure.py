"""The method: what is checked, in what order sides run, and how results are averaged."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import acl
from acl.benchmark import (
    OURS,
    OURS_CONSTANT,
    Measurement,
    PeerName,
    Result,
    Shape,
    means,
    measure,
    open_peers,
)
from acl.benchmark._timing import Contender, time_in_turn


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """A clock that moves 1 ms at each reading, and otherwise only when a test moves it."""
    clock = SimpleNamespace(now=0.0, tick=1e-3, sleep=lambda _: None)

    def perf_counter():
        clock.now += clock.tick
        return clock.now

    clock.perf_counter = perf_counter
    monkeypatch.setattr("acl.benchmark._timing.time", clock)
    return clock


@pytest.fixture
def numpy_peer(ctx):
    return open_peers(ctx.device, [PeerName.NUMPY])[0]


def test_every_side_agrees_on_transposed_batches(ctx, numpy_peer):
    shape = Shape(m=40, n=150, k=12, batch=5, trans_a=True, trans_b=True)
    result = measure(ctx, shape, "f32", [numpy_peer], seconds=0.001)
    assert result.failures == ()
    assert list(result.sides) == [OURS, OURS_CONSTANT, "numpy"]
    assert all(0 < side.error < 1e-6 for side in result.sides.values())
    assert result.sides[OURS].config_source == "built-in"


@pytest.mark.parametrize("fault", [lambda rows: rows * 1.001, lambda rows: np.roll(rows, 1, axis=0)])
def test_a_wrong_side_has_no_speed(ctx, numpy_peer, fault):
    def contenders(case):
        right = numpy_peer.contenders(case)["numpy"]
        return {"faulty": replace(right, read=lambda: fault(right.read()))}

    peer = SimpleNamespace(description="faulty", contenders=contenders)
    result = measure(ctx, Shape(m=20, n=24, k=12), "f32", [peer], seconds=0.001)
    assert result.failures[0].startswith("faulty gave a wrong result")
    assert result.gflops("faulty") is result.ratio(OURS, "faulty") is None


def test_an_operator_that_writes_nothing_is_caught_in_reused_memory(ctx, monkeypatch):
    shape = Shape(m=20, n=24, k=12)
    assert not measure(ctx, shape, seconds=0.001).failures
    monkeypatch.setattr(acl.Gemm, "__call__", lambda *_, **__: None)
    assert len(measure(ctx, shape, seconds=0.001).failures) == 2


def test_sides_take_turns_and_an_outlier_does_not_count(clock):
    clock.tick, waits = 0.0, []

    def contender(name, seconds, products):
        def call():
            clock.now += seconds

        def wait():
            waits.append(name)
            clock.now += 5 * (waits.count(name) == 4)

        return Contender(call, wait, read=list, products=products)

    times = time_in_turn({"a": contender("a", 0.25, 1), "b": contender("b", 0.5, 4)}, seconds=1)
    assert times == {"a": 0.25, "b": 0.125}
    assert "".join(waits) == "aabb" + "ab" * 21


def test_means_are_geometric_and_leave_out_wrong_results():
    def result(group, ours, theirs, correct=True):
        sides = {OURS: Measurement(ours, 0, correct), "peer": Measurement(theirs, 0, True)}
        return Result(Shape(m=1000, n=1000, k=500, group=group), acl.DataType.FLOAT32, sides)

    x, y, overall = means(
        [result("x", 1, 2), result("x", 0.25, 2), result("y", 4, 2), result("y", 1, 9, False)]
    )
    assert [(mean.group, mean.shapes) for mean in (x, y, overall)] == [("x", 2), ("y", 1), (None, 3)]
    assert x.gflops == pytest.approx({OURS: 2, "peer": 0.5})
    assert [mean.ratios[OURS]["peer"] for mean in (x, y, overall)] == pytest.approx([4, 0.5, 2])


def test_default_peers_suit_the_device_and_may_be_absent(ctx, monkeypatch):
    monkeypatch.setattr("acl.benchmark._clblast._LIBRARY", "libabsent.so.1")
    cpu, gpu = (replace(ctx.device, is_cpu=is_cpu, sm_version=0) for is_cpu in (True, False))
    assert [peer.description.split()[0] for peer in open_peers(cpu)] == ["NumPy"]
    assert open_peers(gpu) == []
    with pytest.raises(acl.UnsupportedTargetError, match="not an NVIDIA GPU"):
        open_peers(gpu, [PeerName.CUBLAS])
