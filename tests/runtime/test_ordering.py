"""The order of work across queues and threads, and outputs that overlap inputs."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference import small_integers
from runtime.support import NATIVE, SQUARE, assert_equal, held_up, square, square_gemm

import acl

X, Y = square(1), square(2)


@pytest.fixture
def scene(each):
    """An operator that has already run, two queues, and two tensors."""
    op, a, b = square_gemm(each), each.tensor(X), each.tensor(Y)
    op(a, b).numpy()
    return op, each.create_queue(), each.create_queue(), a, b


def test_a_read_waits_for_writes_on_any_queue_through_any_view(scene):
    op, slow, other, a, b = scene
    with held_up(slow):
        result = op(op(a, b, queue=slow)[...], b, queue=other)
        assert_equal(result.T, (X @ Y @ Y).T)


def test_a_write_waits_for_reads_on_another_queue(scene):
    op, slow, other, a, b = scene
    with held_up(slow):
        result = op(a, b, queue=slow)
        op(b, b, out=a, queue=other)
        assert_equal(a, Y @ Y)
    assert_equal(result, X @ Y)


def test_a_write_waits_for_writes_on_another_queue(scene):
    op, slow, other, a, b = scene
    with held_up(slow):
        result = op(b, b, out=op(a, b, queue=slow), queue=other)
    slow.finish()
    assert_equal(result, Y @ Y)


def test_the_host_writes_only_after_queued_reads(scene):
    op, slow, _, a, b = scene
    with held_up(slow):
        result = op(a, b, queue=slow)
        a[...] = 0
    assert_equal(result, X @ Y)


def test_work_outlives_its_queue_and_operator(scene):
    op, slow, _, a, b = scene
    with held_up(slow):
        result = op(a, b, queue=slow)
        for each in (slow, op, a, b):
            each.close()
        assert_equal(result, X @ Y)


def test_a_write_waits_for_readers_on_many_queues(each, scene):
    op, slow, _, a, b = scene
    with held_up(slow):
        results = [op(a, b, queue=queue) for queue in (slow, *(each.create_queue() for _ in range(40)))]
        op(b, b, out=a)
    for result in results:
        assert_equal(result, X @ Y)


@pytest.mark.parametrize("rows", [np.s_[:64], np.s_[64:128], np.s_[32:96]], ids=["a", "b", "both"])
def test_an_output_may_overlap_the_inputs(each, rows):
    x = small_integers((128, 64))
    t = each.tensor(x)
    acl.gemm(t[:64], t[64:], out=t[rows], config=NATIVE)
    x[rows] = x[:64] @ x[64:]
    assert_equal(t, x)


def test_two_imports_of_one_array_are_seen_to_overlap(each):
    x = small_integers((64, 64))
    expected = x @ x
    with each.import_array(x) as out:
        acl.gemm(each.import_array(x), each.import_array(x), out=out, config=NATIVE)
        assert_equal(out, expected)


@pytest.mark.parametrize("shift", [0, 4])
def test_c_may_be_the_output_or_overlap_it(ctx, shift):
    x = small_integers((12, 8))
    t = ctx.tensor(x)
    acl.gemm(ctx.tensor(X), ctx.tensor(Y), t[:8], alpha=2, beta=3, out=t[shift : shift + 8], config=NATIVE)
    assert_equal(t[shift : shift + 8], 2 * X @ Y + 3 * x[:8])


def test_copies_may_overlap(each):
    x = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    t = each.tensor(x)
    t[1:], x[1:] = t[:-1], x[:-1].copy()
    t[...] = t.T
    assert_equal(t, x.T)


@pytest.mark.parametrize("own_queues", [False, True])
def test_eight_threads_on_a_cold_cache_each_get_their_own_answer(tmp_path, own_queues, unchained):
    ctx, barrier, shared = acl.create_context(cache_dir=tmp_path), threading.Barrier(8, timeout=100), {}
    compiled = ctx.compile_context.programs_compiled

    def work(seed):
        barrier.wait()
        op = shared.setdefault("op", square_gemm(ctx, config="reshaped-only-rhs []"))
        queue, out = ctx.create_queue() if own_queues else None, ctx.create_tensor(SQUARE)
        for step in range(40):
            x = square(100 * seed + step)
            a = ctx.tensor(x)
            op(a, a, out=out, queue=queue)
            assert_equal(acl.gemm(out, a, config=op.config, queue=queue), x @ x @ x)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert ctx.compile_context.programs_compiled - compiled == len(shared["op"].kernels)
    assert ctx.refcount == 1
