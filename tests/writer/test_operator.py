"""KernelOperator."""

import numpy as np
import pytest
from reference import Guarded, small_integers

import acl
from acl import KernelOperator
from acl.writer import KernelWriter


def doubling():
    w = KernelWriter()
    x, y = w.declare_tensor_argument("x", "float32", 2), w.declare_tensor_argument("y", "float32", 2, id=30)
    column, row = w.op_get_global_id(0) * 4, w.op_get_global_id(1)
    w.op_store(y, 2 * w.op_load(x, column, row, width=4), column, row)
    return w.emit_kernel("double")


@pytest.fixture
def op(ctx):
    with KernelOperator(ctx, doubling(), lambda x, y: (-(-x.shape[1] // 4), x.shape[0])) as operator:
        yield operator


@pytest.mark.parametrize("transposed", [False, True])
def test_any_shape_offset_and_strides(ctx, op, transposed):
    sources = set()
    for shape in [(3, 7), (70, 9)]:
        x = small_integers(shape)
        a = Guarded(ctx, x, transposed=transposed, padding=2, offset=3)
        b = Guarded(ctx, x * np.nan, padding=1, offset=5)
        op(a.tensor, b.tensor)
        np.testing.assert_array_equal(b.read(), 2 * x)
        sources.add(op.kernels[0].source)
    assert len(sources) == 1


def test_an_empty_range_launches_nothing(ctx, op):
    op(*(ctx.tensor(np.zeros((0, 5), np.float32)) for _ in "xy"))
    assert op.kernels == ()


def test_a_pack_holds_tensors_by_id(ctx, op):
    x = small_integers((3, 7))
    a, b = ctx.tensor(x), ctx.tensor(x)
    with ctx.create_queue() as queue, acl.TensorPack(ctx) as pack:
        pack.add(a, 1)
        with pytest.raises(acl.InvalidArgumentError, match=r"slot 30 \(y\)"):
            op.run(queue, pack)
        pack.add(b, 30)
        op.run(queue, pack)
    np.testing.assert_array_equal(b.numpy(), 2 * x)


def test_an_input_that_overlaps_an_output_is_read_as_it_was(ctx, op):
    x = np.arange(45, dtype=np.float32).reshape(5, 9)
    tensor = ctx.tensor(x)
    op(tensor[:3], tensor[1:])
    x[1:4] = 2 * x[:3]
    np.testing.assert_array_equal(tensor.numpy(), x)


def test_refusals(ctx, op):
    x, y = (ctx.tensor(np.zeros((2, 4), np.float32)) for _ in "xy")
    for call, message in [
        (lambda: op(x), r"takes the tensors \(x, y\), but got 1"),
        (lambda: op(x[0], y), "declared as float32 with 2 dimensions"),
        (lambda: op(ctx.tensor(np.zeros((2, 4), np.int32)), y), "x is int32"),
        (lambda: op(x.numpy(), y), "x must be a ClTensor"),
        (lambda: op(x, y[0].broadcast_to((2, 4))), "may share memory"),
        (lambda: KernelOperator(ctx, "kernel void f() {}", 1), "emit_kernel"),
        (lambda: KernelOperator(ctx, doubling(), 4)(x, y), "expected 2 to 3 sizes"),
        (lambda: KernelOperator(ctx, doubling(), (1 << 16, 1 << 15))(x, y), "work items at most"),
        (lambda: KernelOperator(ctx, doubling(), (1, 1), work_group_size=1 << 20), "the device allows"),
    ]:
        with pytest.raises(acl.AclError, match=message):
            call()
    op.close()
    with pytest.raises(acl.InvalidStateError, match="closed"):
        op(x, y)
