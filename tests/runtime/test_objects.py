"""Reference counts, closing, and the relations between contexts."""

import copy
import pickle
import weakref

import numpy as np
import pyopencl as cl
import pytest
from runtime.support import NATIVE, SQUARE, assert_equal, cpu_context, square, square_gemm

import acl

MAKERS = {
    "queue": lambda ctx: ctx.create_queue(),
    "tensor": lambda ctx: ctx.tensor(square()),
    "unallocated": lambda ctx: ctx.create_tensor(SQUARE, allocate=False),
    "import": lambda ctx: ctx.import_array(square()),
    "pack": lambda ctx: ctx.create_tensor_pack(),
    "gemm": square_gemm,
    "activation": lambda ctx: acl.Activation(ctx, SQUARE, "relu"),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_a_child_counts_until_it_is_closed_or_dropped(fresh, make, no_collector):
    with make(fresh) as child:
        other = make(fresh)
        assert (fresh.refcount, child.context, child.closed) == (2, fresh, False)
    child.close()
    assert (fresh.refcount, child.closed) == (1, True)
    del other
    assert fresh.refcount == 0


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_a_closed_context_makes_nothing(fresh, make):
    survivor = fresh.create_queue()
    fresh.close()
    with pytest.raises(acl.InvalidStateError, match="closed"):
        make(fresh)
    survivor.close()
    with pytest.raises(acl.InvalidStateError, match="closed"):
        make(fresh)
    assert fresh.refcount == 0


def test_views_count_and_internal_objects_do_not(fresh):
    a = fresh.tensor(square())
    view, queue = a.T, fresh.default_queue
    acl.gemm(a, a, out=a, config=NATIVE)
    assert fresh.refcount == 2
    assert queue is fresh.default_queue
    a.close()
    assert_equal(view, (square() @ square()).T)


def test_children_go_on_working_after_their_context_is_closed(fresh, no_collector):
    a, out = fresh.tensor(square()), fresh.create_tensor(SQUARE)
    op, queue, engine = square_gemm(fresh), fresh.create_queue(), weakref.ref(fresh._engine)
    fresh.close()
    op(a, a, out=out, queue=queue)
    assert_equal(out, square() @ square())
    for child in (a, out, op):
        child.close()
    assert engine() is not None
    queue.close()
    assert engine() is None


def test_dropping_everything_frees_the_context_without_the_collector(no_collector):
    ctx = acl.create_context()
    a, queue, pack = ctx.tensor(square()), ctx.default_queue, ctx.create_tensor_pack()
    op = square_gemm(ctx, constant_rhs=True)
    pack.add(acl.gemm(op(a, a).copy(), a, config=NATIVE), 0)
    with a.map():
        pass
    watched = [weakref.ref(each) for each in (ctx, ctx._engine, ctx._engine.pool, ctx._engine.stream)]
    del ctx, a, queue, pack, op
    assert [each() for each in watched] == [None] * 4


def test_every_use_of_a_closed_object_is_a_state_error(fresh):
    live, live_op = fresh.tensor(square()), square_gemm(fresh)
    t, queue, pack, op, relu = (
        MAKERS[name](fresh) for name in ("tensor", "queue", "pack", "gemm", "activation")
    )
    for child in (t, queue, pack, op, relu):
        child.close()
    uses = [
        *(t.numpy, t.map, t.copy, t.allocate, t.to_pyopencl, t.__dlpack__, queue.finish, queue.flush),
        *(lambda: t.T, lambda: t[0], lambda: t.cl_mem, lambda: t.offset, lambda: t @ live, lambda: live @ t),
        lambda: t.import_memory(square()),
        lambda: t.__setitem__(0, 1),
        lambda: live.__setitem__(..., t),
        lambda: fresh.tensor(t),
        lambda: pack.add(live, 0),
        lambda: op(live, live),
        lambda: op.kernels,
        lambda: relu(live),
        lambda: live_op(live, live, out=t),
        lambda: live_op(live, live, queue=queue),
        lambda: live_op.run(None, pack),
    ]
    for use in uses:
        with pytest.raises(acl.InvalidStateError, match="closed"):
            use()
    assert repr(t) == "ClTensor((8, 8), 'float32', closed)"


def test_a_failed_call_leaves_refcount_unchanged_while_its_error_lives(fresh):
    a, small, empty = fresh.tensor(square()), fresh.tensor(square()[:4]), fresh.create_tensor(SQUARE, False)
    op, relu = square_gemm(fresh), acl.Activation(fresh, SQUARE, "relu")
    before, errors = fresh.refcount, []
    for call in (
        lambda: op(a, small),
        lambda: op(a, a, queue="default"),
        lambda: relu(small),
        lambda: acl.gemm(a, empty, config=NATIVE),
        lambda: empty.astype("float16"),
        lambda: fresh.create_tensor(acl.TensorDescriptor(1 << 50, "uint8")),
        lambda: square_gemm(fresh, config="native [m0=99]"),
    ):
        with pytest.raises(acl.AclError) as caught:
            call()
        errors.append(caught)
        assert fresh.refcount == before


def test_objects_cannot_be_duplicated(ctx):
    for duplicate in (pickle.dumps, copy.copy, copy.deepcopy):
        with pytest.raises(acl.InvalidArgumentError, match="cannot be pickled"):
            duplicate(ctx.tensor(square()))


def test_closing_one_context_leaves_another_working(ctx, fresh):
    a = ctx.tensor(square())
    square_gemm(fresh)(fresh.tensor(square()), fresh.tensor(square()))
    fresh.close()
    assert_equal(square_gemm(ctx)(a, a), square() @ square())


def test_objects_of_two_contexts_do_not_mix(ctx, fresh):
    mine, theirs, op = ctx.tensor(square()), fresh.tensor(square()), square_gemm(ctx)
    for mix in (
        lambda: mine @ theirs,
        lambda: op(theirs, mine),
        lambda: op(mine, mine, out=theirs),
        lambda: op(mine, mine, queue=fresh.default_queue),
        lambda: op.run(None, fresh.create_tensor_pack()),
        lambda: ctx.create_tensor_pack().add(theirs, 0),
        lambda: mine.__setitem__(..., theirs),
    ):
        with pytest.raises(acl.InvalidArgumentError, match="another context"):
            mix()


def test_set_cl_ctx_waits_for_refcount_0_and_then_rebuilds_the_queue_and_caches(fresh):
    old, new, queue = fresh.cl_ctx, cl.Context([fresh.cl_dev]), fresh.default_queue
    with fresh.tensor(square()) as a:
        acl.gemm(a, a, config=NATIVE)
        assert fresh.set_cl_ctx(new) is False
        assert fresh.cl_ctx == old
    assert fresh.set_cl_ctx(new) is True
    a = fresh.tensor(square(1))
    assert fresh.cl_ctx == fresh.compile_context.context == queue.cl_queue.context == a.cl_mem.context == new
    assert_equal(acl.gemm(a, a, config=NATIVE, queue=queue), square(1) @ square(1))
    with pytest.raises(TypeError, match="must be a Context"):
        fresh.set_cl_ctx(None)


def test_a_cpu_context_has_the_result_in_host_memory_when_a_run_returns():
    with cpu_context() as ctx:
        assert isinstance(ctx, acl.CpuContext)
        assert isinstance(ctx, acl.IContext)
        assert (ctx.target, ctx.device.is_cpu, hasattr(ctx, "set_cl_ctx")) == (acl.Target.CPU, True, False)
        x, y = np.ones((200, 200), np.float32), np.zeros((200, 200), np.float32)
        a, out = ctx.import_array(x), ctx.import_array(y)
        acl.gemm(a, a, out=out, config=NATIVE)
        assert (y == 200).all()


@pytest.mark.parametrize(
    ("error", "built_in", "status"),
    [
        (acl.DeviceError, RuntimeError, 1),
        (acl.BuildError, RuntimeError, 1),
        (acl.OutOfMemoryError, MemoryError, 2),
        (acl.UnsupportedTargetError, RuntimeError, 4),
        (acl.InvalidTargetError, ValueError, 5),
        (acl.InvalidArgumentError, ValueError, 6),
        (acl.UnsupportedConfigError, ValueError, 7),
        (acl.InvalidStateError, RuntimeError, 8),
    ],
)
def test_errors_carry_their_status_and_are_built_ins(error, built_in, status):
    revived = pickle.loads(pickle.dumps(error("why")))
    assert isinstance(revived, acl.AclError)
    assert isinstance(revived, built_in)
    assert (revived.status, str(revived)) == (status, "why")


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda ctx: ctx.create_tensor((2, 2), "float32"), r"acl\.TensorDescriptor\(shape, dtype\)"),
        (lambda ctx: ctx.create_tensor_pack().add(0, 0), "must be an ITensor"),
        (lambda ctx: ctx.set_cl_ctx(ctx), "pass a pyopencl context"),
        (acl.CompileContext, r"ctx\.cl_ctx"),
        (lambda ctx: acl.configs.parse("tiled"), r"'native \[\]'"),
        (lambda ctx: acl.configs.parse(None), "must be a str"),
    ],
)
def test_a_usual_mistake_is_told_what_to_do(ctx, mistake, advice):
    with pytest.raises(acl.InvalidArgumentError, match=advice):
        mistake(ctx)
