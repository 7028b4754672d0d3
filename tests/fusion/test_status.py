"""Faults that only a kernel can see: who is told, and when."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import GENERAL_FAMILIES, Guarded, random

import acl
from acl import ops
from acl.kernels._registry import objection
from acl.kernels.gemm._kind import GEMM
from acl.runtime import _status

TABLE = random((5, 5))


def out_of_range():
    return pytest.raises(IndexError, match="out of range for an axis of length 5")


@pytest.fixture(scope="module", params=["as-is", "discrete"])
def each(request, ctx, create_discrete):
    if request.param == "as-is":
        yield ctx
    else:
        with create_discrete() as context:
            yield context


def lookup(ctx, *indices, **keywords):
    return ops.gather(ctx.tensor(TABLE), ctx.tensor(np.int64(indices)), **keywords)


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64"])
def test_an_index_out_of_range_is_an_error_or_gives_the_fill(either, dtype):
    table, limits = Guarded(either, TABLE).tensor, np.iinfo(dtype)
    indices = [0, 4, 5, 6, limits.max, *([-1, -5, -6, limits.min] if limits.min else [limits.max - 1])]
    filled = acl.fuse(lambda x, i: (ops.gather(x, i, fill=-1), ops.gather(x, i, 1, fill=-1).T))
    for result, source in zip(filled(table, either.tensor(indices, dtype)), (TABLE, TABLE.T), strict=True):
        assert_array_equal(result.numpy(), [source[i] if -5 <= i < 5 else [-1] * 5 for i in indices])
    for i in indices:
        result = table[either.tensor([0, i], dtype)]
        if -5 <= i < 5:
            assert_array_equal(result.numpy(), TABLE[[0, i]])
        else:
            with out_of_range():
                result.numpy()


def test_every_index_of_an_empty_axis_is_out_of_range(ctx):
    empty, index = ctx.tensor(TABLE[:0]), ctx.tensor(np.int32([0]))
    assert_array_equal(ops.gather(empty, index, fill=2).numpy(), [[2] * 5])
    with pytest.raises(IndexError, match="length 0"):
        ops.gather(empty, index)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[0][i - 7],
        lambda x, i: ops.softmax(x[0][i - 7]),
        lambda x, i: ops.pad(x.T[i - 7].T, ((0, 0), (8, 1))).sum(0),
    ],
    ids=["map", "rows", "padded"],
)
def test_computed_indices_are_checked_but_spare_lanes_are_not(either, function):
    fused, x, indices = acl.fuse(function), either.tensor(TABLE), np.full(11, 7, np.int32)
    assert np.isfinite(fused(x, either.tensor(indices)).numpy()).all()
    indices[-1] = 0
    with out_of_range():
        fused(x, either.tensor(indices)).numpy()


@pytest.mark.parametrize("family", GENERAL_FAMILIES)
def test_each_family_reports_a_fault_in_its_epilogue(ctx, obeying, family):
    dtype = "float16" if family in ("mma", "hopper") else "float32"
    if reason := objection(GEMM.families[family].config_type(), acl.DataType(dtype), ctx.device):
        pytest.skip(reason)
    with obeying(f"{family} []") as context:
        fused, indices = acl.fuse(lambda a, b, table, i: a @ b + table[i - 7]), np.full(37, 7, np.int32)
        tensors = [context.tensor(np.ones(shape), dtype) for shape in ((37, 16), (16, 24), (5, 24))]
        assert len(fused.explain(*tensors, context.tensor(indices)).kernels) == 1
        assert_array_equal(fused(*tensors, context.tensor(indices)).numpy(), 17)
        indices[-1] = 12
        with out_of_range():
            fused(*tensors, context.tensor(indices)).numpy()


def test_the_error_follows_the_result_and_no_other_tensor(each):
    with each.create_queue() as queue:
        bad, good = lookup(each, 1, 5), lookup(each, 1, 2)
        later = ops.add(bad[0], good[0], queue=queue).copy()
    assert_array_equal(good.numpy(), TABLE[1:3])
    for read in (later.numpy, bad.numpy, bad.numpy, bad.map, lambda: bad.cl_mem, (-bad).numpy):
        with out_of_range():
            read()
    with out_of_range():
        np.from_dlpack(bad, device="cpu")
    each.default_queue.finish()
    bad[...] = good
    later[...] = 1
    assert (bad.numpy().tolist(), later.numpy().sum()) == (TABLE[1:3].tolist(), 5)


def test_it_passes_through_a_kernel_of_the_users(each):
    source = "kernel void first(global float *x, global float *y) { y[0] = x[0]; }"
    kernel, y = each.compile_context.create_kernel("first", "mine", source), each.tensor(TABLE)
    each.default_queue.launch(kernel, 1, None, lookup(each, 5), y)
    with out_of_range():
        y.numpy()


def test_finish_raises_it_once(each):
    with each.create_queue() as queue:
        lookup(each, 5, queue=queue)
        with out_of_range():
            queue.finish()
        queue.finish()


def test_it_is_raised_before_imported_memory_is_the_users_again(each):
    with out_of_range(), each.import_array(np.zeros((1, 5), np.float32)) as shared:
        lookup(each, 5, out=shared)
    each.default_queue.finish()


def test_dropping_spoilt_imported_memory_warns(ctx):
    if not ctx.device.is_cpu:
        pytest.skip("a run on a copy raises at once")
    with pytest.warns(acl.AclWarning, match="contents are wrong"):
        lookup(ctx, 5, out=ctx.import_array(np.zeros((1, 5), np.float32)))


def test_a_context_that_waits_for_each_run_raises_at_once():
    with acl.create_context("cpu") as context, out_of_range():
        lookup(context, 5)


def test_a_fault_in_work_on_constants_is_raised_by_every_run(ctx):
    table, indices = acl.constant(ctx.tensor(TABLE)), acl.constant(ctx.tensor(np.int64([5])))
    fused = acl.fuse(lambda x: x + table[indices])
    for _ in range(2):
        with out_of_range():
            fused(ctx.tensor(TABLE)).numpy()


def test_only_the_threads_with_bad_indices_get_errors(each):
    def work(thread):
        for _ in range(30):
            if thread % 2:
                with out_of_range():
                    lookup(each, 5 + thread).numpy()
            else:
                assert_array_equal(lookup(each, thread // 2).numpy()[0], TABLE[thread // 2])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def live_checks():
    return sum(type(each) is _status.Check for each in gc.get_objects())


def test_a_long_series_remembers_its_first_fault_and_little_else(each):
    step, table, index = acl.fuse(lambda h, x, i: h + x[i]), each.tensor(TABLE), each.tensor(np.int64([1]))
    h = step(each.tensor(TABLE[:1]), table, each.tensor(np.int64([5])))
    before = live_checks()
    for _ in range(_status.WORDS + 100):
        step(h, table, index, out=h)
    assert live_checks() - before < _status.WORDS
    with out_of_range():
        h.numpy()


@pytest.mark.parametrize("discrete", [False, True])
def test_a_read_that_is_queued_has_the_contents_and_the_fault_of_its_moment(ctx, create_discrete, discrete):
    ctx = create_discrete() if discrete else ctx
    table, ids = ctx.tensor(np.arange(2000, dtype=np.float32).reshape(2, 1000)), ctx.tensor(np.int32([1, 0]))
    rows = ops.gather(table, ids)
    whole, part = rows.numpy_later(), rows[0, 3:9:2].numpy_later()
    ids[...] = 2
    spoilt = ops.gather(table, ids, out=rows).numpy_later()
    assert np.array_equal(whole(), table.numpy()[::-1])
    assert part().tolist() == [1003, 1005, 1007]
    with pytest.raises(IndexError):
        spoilt()
