"""Events."""

import numpy as np
import pyopencl as cl
import pytest
from runtime.support import aligned, assert_equal, held_up, square, square_gemm

import acl


def test_an_event_waits_for_earlier_work_and_not_for_later(each):
    (y, _), a, op, queue = aligned(square()), each.tensor(square()), square_gemm(each), each.create_queue()
    out, gate = each.import_array(y), cl.UserEvent(each.cl_ctx)
    with held_up(queue):
        op(a, a, out=out, queue=queue)
        first = queue.event()
        cl.enqueue_barrier(queue.cl_queue, wait_for=[gate])
        try:
            second = queue.event()
            first.wait()
            assert_equal(y, square() @ square())
            assert (first.done, second.done) == (True, False)
        finally:
            gate.set_status(cl.command_execution_status.COMPLETE)
    queue.close()
    second.wait()
    assert second.done


def test_waiting_raises_a_fault_once(each):
    x, queue = each.tensor(square()), each.default_queue
    before = queue.event()
    acl.ops.gather(x, each.tensor(np.int32([8])))
    after = queue.event()
    before.wait()
    with pytest.raises(IndexError):
        after.wait()
    after.wait()
    queue.finish()


def test_it_is_a_child_of_its_context(fresh):
    with fresh.default_queue.event() as event:
        assert fresh.refcount == 1
    assert fresh.refcount == 0
    with pytest.raises(acl.InvalidStateError, match="closed"):
        event.wait()
