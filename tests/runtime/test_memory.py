"""The pool, leaks, and sizes at and past the limits."""

import gc
from pathlib import Path

import numpy as np
import pytest
from reference import small_integers, wide
from runtime.support import NATIVE, SQUARE, CountingAllocator, assert_equal, held_up, run, square, square_gemm

import acl

MEGABYTE = acl.TensorDescriptor(1 << 20, "uint8")


def test_freed_memory_is_reused_until_it_is_trimmed(fresh):
    with fresh.create_tensor(MEGABYTE):
        assert (fresh.memory_used, fresh.memory_pooled) == (1 << 20, 0)
    assert (fresh.memory_used, fresh.memory_pooled) == (0, 1 << 20)
    with fresh.create_tensor(acl.TensorDescriptor(260_000, "float32")):
        assert (fresh.memory_used, fresh.memory_pooled) == (1 << 20, 0)
    fresh.trim()
    assert (fresh.memory_used, fresh.memory_pooled) == (0, 0)


def test_the_pool_is_bounded(fresh):
    fresh._engine.pool._limit = 3 << 20
    tensors = [fresh.create_tensor(MEGABYTE) for _ in range(5)]
    tensors.clear()
    assert (fresh.memory_used, fresh.memory_pooled) == (0, 3 << 20)


def test_operators_on_one_queue_share_scratch(fresh, unchained):
    ops, a = [square_gemm(fresh, config="reshaped-only-rhs []") for _ in range(3)], fresh.tensor(square())
    for op in ops:
        assert_equal(op(a, a), square() @ square())
    assert fresh.memory_used == a.nbytes + ops[0].scratch_bytes > a.nbytes
    for op in ops:
        op.close()
    assert fresh.memory_used == a.nbytes


def test_memory_that_came_back_by_the_cycle_collector_still_waits_for_its_work(fresh):
    cycle = [fresh.create_tensor(SQUARE)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert fresh.memory_pooled == 256
    a = fresh.tensor(square())
    assert not gc.is_finalized(a._body.storage.block)


def test_a_mapped_tensor_in_a_cycle_is_collected_cleanly(create_discrete):
    allocator = CountingAllocator()
    with create_discrete(allocator=allocator) as ctx:
        cycle = [ctx.tensor(square())]
        cycle[0].map()
        cycle.append(cycle)
        del cycle
        gc.collect()
        assert (ctx.refcount, ctx.memory_used, allocator.live) == (0, 0, {})


def test_memory_is_not_reused_while_queued_work_needs_it(each):
    queue, op, a = each.create_queue(), square_gemm(each), each.tensor(square())
    with held_up(queue):
        out = op(a, a, queue=queue)
        a.close()
        each.tensor(square(1))
    assert_equal(out, square() @ square())


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux")
def test_runs_without_a_finish_and_rounds_of_objects_do_not_grow_memory():
    script = """
        def growth(action, times):
            def resident():
                return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            for _ in range(times // 20):
                action()
            before = resident()
            for _ in range(times):
                action()
            print(resident() - before)

        def objects():
            with ctx.create_queue() as queue, ctx.import_array(x) as t, ctx.create_tensor_pack() as pack:
                pack.add(t, 0)
                with acl.Gemm(ctx, t.descriptor, t.descriptor, config="native []") as op:
                    op(t, t, queue=queue).map()

        ctx = acl.create_context()
        a = ctx.tensor(np.ones((64, 64), np.float32))
        out, op = a.copy(), acl.Gemm(ctx, a.descriptor, a.descriptor, config="native []")
        growth(lambda: op(a, a, out=out), 20_000)
        growth(lambda: op(a, a), 20_000)
        growth(objects, 1000)
        if ctx.device.is_cpu:  # a GPU's driver takes a large part of a second over each
            growth(lambda: acl.create_context().tensor(x), 1000)
    """
    assert max(map(int, run(script).split())) < 10e6


def test_past_the_devices_limit_the_error_gives_both_sizes(each):
    limit = each.device.max_allocation
    with pytest.raises(acl.OutOfMemoryError, match=f"{limit + 1:,} bytes.* {limit:,}"):
        each.create_tensor(acl.TensorDescriptor(limit + 1, "uint8"))
    column = each.tensor(np.float32(1)).broadcast_to((1 << 30, 1))
    for too_large in (
        lambda: acl.gemm(column, column.T, config=NATIVE),
        lambda: each.import_array(np.broadcast_to(np.float32(1), (1 << 30, 1 << 30))).copy(),
        column.broadcast_to((1 << 30, 1 << 30)).numpy,
        column.broadcast_to((1 << 30, 1 << 40)).numpy,
    ):
        with pytest.raises(acl.OutOfMemoryError):
            too_large()


def test_an_extent_past_32_bits_is_refused_when_configuring(ctx):
    a, b = acl.TensorDescriptor((1 << 31, 1), "float32", (0, 0)), acl.TensorDescriptor((1, 1), "float32")
    with pytest.raises(acl.InvalidArgumentError, match="limited to"):
        acl.Gemm(ctx, a, b)


def sparse(ctx, dtype, rows, pitch):
    """Rows of 64 elements that lie far apart, in a buffer that is otherwise never touched."""
    descriptor = acl.TensorDescriptor((rows, 64), dtype, (pitch, acl.DataType(dtype).itemsize))
    try:
        return ctx.create_tensor(descriptor)
    except acl.OutOfMemoryError as error:
        pytest.skip(str(error))


def test_a_copy_reaches_past_2_to_the_31_elements(fresh):
    t, x = sparse(fresh, "uint8", 3, (1 << 30) + 64), np.arange(192, dtype=np.uint8).reshape(3, 64)
    t[...] = fresh.tensor(x)
    for row in range(3):
        assert_equal(t[row], x[row])
    assert_equal(t.copy(), x)
    assert_equal(t[::-1].copy(), x[::-1])


@pytest.mark.parametrize("config", [NATIVE, None], ids=["native", "built-in"])
@pytest.mark.parametrize("span", [1 << 31, 1 << 32], ids=["bytes", "elements"])
def test_a_product_reaches_past_2_to_the_31(fresh, span, config):
    t, x = sparse(fresh, "float16", 24, span // 16 // 23 * 16 + 4096), small_integers((24, 64), "float16")
    for row in range(24):
        t[row] = x[row]
    acl.gemm(t[:, :24], t[:, 24:48], out=t[:, 40:], config=config)
    expected = wide(x[:, :24]) @ wide(x[:, 24:48])
    assert_equal([row.numpy() for row in t[:, 40:]], expected)
