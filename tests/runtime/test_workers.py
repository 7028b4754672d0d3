"""PoCL's threads give way during a long series of launches, and only then."""

import os

import numpy as np
import pytest

import acl
from acl.runtime import _workers


def batch_threads():
    return {each for each in _workers._running() if policy(each) == os.SCHED_BATCH}


def policy(thread):
    try:
        return os.sched_getscheduler(thread)
    except ProcessLookupError:
        return None


@pytest.fixture
def launch(ctx):
    if "PoCL" not in ctx.device.driver or os.environ.get("POCL_AFFINITY") != "1":
        pytest.skip("it needs PoCL with pinned threads")
    if policy(0) != os.SCHED_OTHER:
        pytest.skip("it needs the default scheduling policy")
    a, out = ctx.tensor(np.ones((8, 8), np.float32)), ctx.tensor(np.zeros((8, 8), np.float32))
    gemm = acl.Gemm(ctx, a.descriptor, a.descriptor)

    def run(count):
        for _ in range(count):
            gemm(a, a, out=out)
        return out

    run(1).numpy()
    yield run
    ctx.default_queue.finish()


def test_they_give_way_until_the_host_reads_a_result(ctx, launch):
    out = launch(100)
    assert len(batch_threads()) == ctx.device.compute_units
    assert policy(0) == os.SCHED_OTHER
    assert (out.numpy() == 8).all()
    assert not batch_threads()


def test_short_series_leave_them_alone(ctx, launch):
    for _ in range(20):
        launch(10)
        assert not batch_threads()
        ctx.default_queue.finish()


def test_a_system_that_forbids_the_change_still_runs(launch, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    monkeypatch.setattr(os, "sched_setscheduler", refuse)
    monkeypatch.setattr(_workers, "_threads", set(_workers._threads))
    assert (launch(100).numpy() == 8).all()
