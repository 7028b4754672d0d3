"""Gemm and gemm as operators: arguments, packs and constant weights."""

import numpy as np
import pytest
from reference import assert_close, small_integers, wide
from runtime.support import NATIVE, SQUARE, assert_equal, held_up, square, square_gemm

import acl

X, W = square(1), square(2)
PACKING = "reshaped-only-rhs []"


def f32(*shape):
    return acl.TensorDescriptor(shape, "float32")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"a": f32(3, 4), "b": f32(5, 6)},
            r"cannot multiply \(3, 4\) by \(5, 6\): inner sizes 4 and 5 differ",
        ),
        ({"a": f32(2, 8, 8), "b": f32(3, 8, 8)}, "do not broadcast"),
        ({"a": f32()}, "at least one dimension"),
        ({"a": (8, 8)}, "a must be a TensorDescriptor"),
        ({"b": acl.TensorDescriptor((8, 8), "float16")}, "float32 by float16"),
        (dict.fromkeys("ab", acl.TensorDescriptor((8, 8), "int32")), "cannot multiply int32"),
        ({"beta": 1}, "no c"),
        ({"alpha": "2"}, "alpha must be a real number"),
        ({"alpha": 1e39}, "alpha is too large"),
        ({"c": f32(7, 8), "beta": 1}, "c's shape"),
        ({"bias": acl.TensorDescriptor(8, "float16")}, "bias is float16"),
        ({"out": f32(8, 7)}, "the result is"),
        ({"out": acl.TensorDescriptor((8, 8), "float32", (0, 4))}, "may share memory"),
        ({"activation": "swish"}, "expected one of"),
        ({"activation": "lu_bounded_relu"}, "no usual upper bound"),
        ({"constant_rhs": "yes"}, "True or False"),
        ({"config": 4}, "see acl.configs"),
        ({"config": "native [m0"}, "cannot read the config"),
    ],
)
def test_bad_arguments_when_configuring(ctx, arguments, message):
    with pytest.raises(acl.InvalidArgumentError, match=message):
        acl.Gemm(ctx, **{"a": SQUARE, "b": SQUARE, **arguments})


def test_bad_arguments_when_running_leave_the_operator_working(ctx):
    a, op, adding = ctx.tensor(X), square_gemm(ctx), square_gemm(ctx, c=SQUARE, beta=1)
    for call, message in (
        (lambda: op(X, a), r"ctx.tensor\(\) makes one"),
        (lambda: op(a), "b must be a ClTensor, not None"),
        (lambda: op(a[:4], a), r"a is TensorDescriptor\(\(4, 8\).*configured for"),
        (lambda: op(a, a.T), "b is .*strides=.*configured for"),
        (lambda: op(a, a, out=ctx.tensor(X, "float16")), "out is .*configured for"),
        (lambda: op(a, a, out=a[0].broadcast_to((8, 8))), "may share memory"),
        (lambda: op(a, a, a), "c was passed"),
        (lambda: op(a, a, bias=a), "bias was passed"),
        (lambda: adding(a, a), "c must be a ClTensor"),
        (lambda: op.run(None, {0: a}), "pack must be a TensorPack"),
        (lambda: acl.Gemm(SQUARE, SQUARE, SQUARE), "must be a context"),
    ):
        with pytest.raises(acl.InvalidArgumentError, match=message):
            call()
        assert_equal(op(a, a), X @ X)


@pytest.mark.parametrize(
    ("left", "right"),
    [((8,), (8,)), ((8,), (2, 8, 8)), ((2, 8, 8), (8,)), ((2, 1, 8, 8), (3, 8, 8))],
    ids=str,
)
def test_vectors_and_batches_follow_numpy(ctx, left, right):
    x, w = small_integers(left, seed=1), small_integers(right, seed=2)
    assert_equal(acl.gemm(ctx.tensor(x), ctx.tensor(w), config=NATIVE), x @ w)


def test_one_operator_serves_tensors_that_change_move_and_lose_alignment(ctx):
    op, x = square_gemm(ctx), small_integers(200)
    t, queues = ctx.tensor(x), (None, ctx.create_queue())
    for step, start in enumerate((0, 64, 64, 1, 8, 3, 0, 0)):
        a, expected = t[start : start + 64].reshape(8, 8), x[start : start + 64].reshape(8, 8) @ square(step)
        assert_equal(op(a, ctx.tensor(square(step)), queue=queues[step % 3 == 2]), expected)


def test_gemm_tells_apart_calls_that_differ_only_in_a_number(ctx):
    a = ctx.tensor(X)
    for alpha, slope in ((2, 0.5), (3, 0.5), (3, 0.25)):
        result = acl.gemm(a, a, alpha=alpha, activation=("leaky_relu", slope), config=NATIVE)
        assert_equal(result, alpha * np.maximum(X @ X, slope * X @ X))


def test_a_pack_fills_every_slot_and_keeps_closed_tensors_alive(ctx):
    op = square_gemm(ctx, c=SQUARE, alpha=0.5, beta=2, bias=f32(8), activation="tanh")
    out, pack = ctx.create_tensor(SQUARE), ctx.create_tensor_pack()
    pack.add(out, acl.Slot.DST)
    pack.add(out, 0)
    for slot, values in enumerate((X, W, square(3), W[0])):
        with ctx.tensor(values) as t:
            pack.add(t, slot)
    assert pack.slots == (0, 1, 2, 3, 30)
    op.run(ctx.create_queue(), pack)
    assert_close(out, np.tanh(0.5 * wide(X) @ W + 2 * square(3) + W[0]))


def test_bad_packs(ctx):
    a, pack = ctx.tensor(X), ctx.create_tensor_pack()
    pack.add(a, 0)
    for call, message in (
        (lambda: pack.add(X, 1), "tensor must be"),
        (lambda: pack.add(a, "b"), "slot must be an integer"),
        (lambda: pack.add_many([a], [1, 2]), "1 tensors for 2 slots"),
        (lambda: pack.add_many([a, None], [1, 2]), "tensor must be"),
        (lambda: pack.add_many(None, [1]), "tensors must be"),
        (lambda: square_gemm(ctx).run(None, pack), r"no tensor in slot 1 \(b\), 30 \(out\)"),
    ):
        with pytest.raises(acl.InvalidArgumentError, match=message):
            call()
    assert pack.slots == (0,)


@pytest.mark.parametrize("config", [NATIVE, PACKING], ids=["in place", "packing"])
def test_a_constant_is_read_at_the_first_run_and_at_prepare(each, config):
    op, a, b = square_gemm(each, constant_rhs=True, config=config), each.tensor(X), each.tensor(W)
    with pytest.raises(acl.InvalidArgumentError, match="none has been prepared"):
        op(a)
    assert_equal(op(a, b), X @ W)
    b[...] = square(3)
    assert_equal(op(a, b[...]), X @ W)
    op.prepare(b)
    b.close()
    pack, out = each.create_tensor_pack(), each.create_tensor(SQUARE)
    pack.add_many([a, out], [0, 30])
    op.run(None, pack)
    assert_equal(out, X @ square(3))


def test_another_tensor_is_an_error_even_in_the_constants_old_memory(fresh):
    op, a = square_gemm(fresh, constant_rhs=True), fresh.tensor(X)
    with fresh.tensor(W) as b:
        op.prepare(b)
    other = fresh.tensor(square(3))
    with pytest.raises(acl.InvalidArgumentError, match=r"call prepare\(b\) first"):
        op(a, other)
    op.prepare(other)
    assert_equal(op(a, other), X @ square(3))


def test_prepare_checks_its_tensor_and_needs_a_constant(ctx):
    with pytest.raises(acl.InvalidArgumentError, match="configured for"):
        square_gemm(ctx, constant_rhs=True).prepare(ctx.tensor(W[:4]))
    with pytest.raises(acl.InvalidStateError, match="constant_rhs=True"):
        square_gemm(ctx).prepare(ctx.tensor(W))


def test_packed_weights_are_shared_by_tensor_and_layout_and_go_with_their_last_user(fresh):
    a, b = fresh.tensor(X), fresh.tensor(W)
    base = fresh.memory_used
    ops = [acl.Gemm(fresh, f32(m, 8), SQUARE, constant_rhs=True, config=PACKING) for m in (8, 4)]
    ops.append(square_gemm(fresh, constant_rhs=True))
    growth = []
    for op in ops:
        op.prepare(b)
        growth.append(fresh.memory_used - base)
    assert growth == [256, 256, 512]
    ops[0].close()
    assert_equal(ops[1](a[:4]), X[:4] @ W)
    for op in ops:
        op.close()
    assert fresh.memory_used == base


def write_by_map(ctx, b, host):
    with b.map() as view:
        view[...] = X @ X


CHANGES = {
    "assignment": lambda ctx, b, host: b.__setitem__(..., X @ X),
    "operator": lambda ctx, b, host: square_gemm(ctx)(ctx.tensor(X), ctx.tensor(X), out=b),
    "map": write_by_map,
    "import": lambda ctx, b, host: np.copyto(host, X @ X),
}


@pytest.mark.parametrize("change", CHANGES)
def test_weights_that_have_changed_are_not_shared(each, change):
    host, a = W.copy(), each.tensor(X)
    b = each.import_array(host) if change == "import" else each.tensor(host)
    old, new = (square_gemm(each, constant_rhs=True, config=PACKING) for _ in range(2))
    assert_equal(old(a, b), X @ W)
    CHANGES[change](each, b, host)
    assert_equal(new(a, b), X @ X @ X)
    assert_equal(old(a, b), X @ W)


def test_a_run_waits_for_packing_on_another_queue(ctx):
    op, slow = square_gemm(ctx, constant_rhs=True, config=PACKING), ctx.create_queue()
    a, b = ctx.tensor(X), ctx.tensor(square(4))
    with held_up(slow):
        op.prepare(b, slow)
        assert_equal(op(a), X @ square(4))


def test_a_c_is_added_unless_beta_says_otherwise(ctx):
    a, b, c = (ctx.tensor(np.full((2, 2), value, np.float32)) for value in (1, 1, 10))
    operator = acl.Gemm(ctx, a.descriptor, b.descriptor, c.descriptor)
    results = acl.gemm(a, b, c), operator(a, b, c), acl.gemm(a, b, c, beta=0)
    assert [each.numpy()[0, 0] for each in results] == [12, 12, 2]
