"""Exchange with pyopencl and DLPack."""

import ctypes

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from reference import random
from runtime.support import SQUARE, assert_equal, cpu_context, held_up, is_shared, square, square_gemm

import acl
from acl.runtime._dlpack import _capsule_pointer


def buffer_of(ctx, values, flags=cl.mem_flags.READ_WRITE):
    return cl.Buffer(ctx.cl_ctx, flags | cl.mem_flags.COPY_HOST_PTR, hostbuf=values)


def contents(ctx, buffer):
    values = np.empty(buffer.size // 4, np.float32)
    cl.enqueue_copy(cl.CommandQueue(ctx.cl_ctx), values, buffer)
    return values


class Producer:
    """Offers DLPack and nothing else."""

    def __init__(self, source):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__


def test_an_imported_buffer_has_its_result_once_the_tensor_is_closed(each):
    buffer, op = buffer_of(each, np.stack([square(), square(1)])), square_gemm(each)
    a = each.import_buffer(buffer, SQUARE)
    with held_up(each.default_queue):
        op(a, a, out=each.import_buffer(buffer, SQUARE, 256))
        a.close()
        assert_equal(contents(each, buffer).reshape(2, 8, 8), [square(), square() @ square()])


def test_bad_buffers_are_refused(ctx, fresh):
    buffer = buffer_of(ctx, square())
    for arguments, message in (
        ((buffer, SQUARE, 4), "needs bytes 4 to 260, and the buffer has 256"),
        ((buffer, acl.TensorDescriptor(2, "float32"), 2), "in bytes"),
        ((buffer_of(fresh, square()), SQUARE), "another OpenCL context"),
        ((square(), SQUARE), "buffer must be"),
    ):
        with pytest.raises(acl.InvalidArgumentError, match=message):
            ctx.import_buffer(*arguments)
    with pytest.raises(acl.InvalidArgumentError, match="read-only"):
        ctx.import_buffer(buffer_of(ctx, square(), cl.mem_flags.READ_ONLY), SQUARE)[0] = 1


def test_cl_mem_waits_for_work_and_is_never_reused(each):
    a, op = each.tensor(square()), square_gemm(each)
    with held_up(each.default_queue), op(a, a) as out:
        buffer = out.cl_mem
        assert_equal(contents(each, buffer), (square() @ square()).ravel())
    each.tensor(square(1))
    assert_equal(contents(each, buffer), (square() @ square()).ravel())


def test_a_working_copy_is_not_handed_out(discrete):
    with pytest.raises(BufferError, match="working copy"):
        discrete.import_array(square()).to_pyopencl()


def test_pyopencl_arrays_cross_both_ways_with_their_offsets(each):
    array = cl.array.to_device(cl.CommandQueue(each.cl_ctx), square())
    t = each.import_array(array[2:].T)
    assert_equal(t, square()[2:].T)
    t.T[0] = 4
    each.default_queue.finish()
    assert (array.get()[2] == 4).all()
    assert_equal(each.tensor(square())[3:].to_pyopencl().get(), square()[3:])


def test_reading_a_tensor_waits_for_work_on_its_pyopencl_array(each):
    t, source = each.tensor(square()), buffer_of(each, square(1))
    array = t.to_pyopencl()
    with held_up(each.default_queue):
        cl.enqueue_copy(array.queue, array.base_data, source)
        assert_equal(t, square(1))


def test_work_goes_to_a_pyopencl_queue_of_the_users(ctx):
    own, a, op = cl.CommandQueue(ctx.cl_ctx), ctx.tensor(square()), square_gemm(ctx)
    buffer, result = buffer_of(ctx, square()), np.empty((8, 8), np.float32)
    queue = ctx.create_queue(cl_queue=own)
    out = op(a, a, out=ctx.import_buffer(buffer, SQUARE), queue=queue)
    cl.enqueue_copy(own, result, buffer)
    assert queue.cl_queue == own
    assert_equal(result, square() @ square())
    assert_equal(out, result)


def test_set_cl_queue_keeps_the_order(fresh):
    a, op, queue = fresh.tensor(square()), square_gemm(fresh), fresh.default_queue
    own, result = cl.CommandQueue(fresh.cl_ctx), np.empty((8, 8), np.float32)
    buffer = buffer_of(fresh, square())
    out = fresh.import_buffer(buffer, SQUARE)
    with held_up(queue):
        op(a, a, out=out)
        queue.set_cl_queue(own)
        cl.enqueue_copy(own, result, buffer)
    assert_equal(result, square() @ square())


def test_foreign_and_out_of_order_queues_are_refused(ctx, fresh):
    with pytest.raises(acl.InvalidArgumentError, match="cl_ctx and cl_dev"):
        ctx.create_queue(cl_queue=cl.CommandQueue(fresh.cl_ctx))
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    if ctx.cl_dev.queue_properties & unordered:
        with pytest.raises(acl.InvalidArgumentError, match="out of order"):
            ctx.create_queue(cl_queue=cl.CommandQueue(ctx.cl_ctx, properties=unordered))


def test_dlpack_shares_host_visible_memory_beyond_the_tensors_life():
    with cpu_context() as ctx, ctx.tensor(square()) as t:
        if not is_shared(ctx):
            pytest.skip("the CPU driver copies host memory")
        view = np.from_dlpack(t.T)
        t[0] = 6
    assert (view[:, 0] == 6).all()
    assert_equal(view.T[1:], square()[1:])


def test_dlpack_copies_device_memory_only_when_asked(discrete):
    t = discrete.tensor(square())
    assert t.__dlpack_device__() == (4, 0)
    with pytest.raises(BufferError, match=r"use numpy\(\) or map\(\)"):
        np.from_dlpack(t)
    assert_equal(np.from_dlpack(t, device="cpu"), square())


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("copy", [True, None])
def test_dlpack_says_whether_it_copied(each, dtype, copy):
    t = each.tensor(random((3, 5), dtype))
    capsule = t.__dlpack__(max_version=(1, 0), dl_device=(1, 0), copy=copy)
    flags = ctypes.c_uint64.from_address(_capsule_pointer(capsule, b"dltensor_versioned") + 24).value
    assert flags == (2 if copy or t.__dlpack_device__() != (1, 0) else 0)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_dlpack_producers_are_imported_without_a_copy(each, dtype):
    x = random((3, 5), dtype)
    t = each.import_array(Producer(each.import_array(x)))
    x[0] = 2
    assert t.dtype == dtype
    assert_equal(t, x)


def test_importing_a_tensor_of_the_same_context_gives_a_view(each):
    a, out, op = each.tensor(square()), each.tensor(square()), square_gemm(each)
    again = each.import_array(out)
    with held_up(each.default_queue):
        op(a, a, out=out)
        assert_equal(again, square() @ square())


def test_a_tensor_of_another_context_is_not_imported(ctx, fresh):
    with pytest.raises(acl.InvalidArgumentError, match="another context"):
        fresh.import_array(ctx.tensor(square()))
