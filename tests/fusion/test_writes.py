"""`+=` and assignment, on real tensors and in fused functions, against the same code on NumPy arrays."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import acl
from acl import ops
from acl.fusion import ClWorkloadRuntime, GpuWorkloadContext, GpuWorkloadSketch
from acl.writer import KernelWriter

X = np.arange(12, dtype=np.float32).reshape(3, 4)


def filled(ctx, value):
    return ctx.tensor(np.full((2, 2), value, np.float32))


def test_adding_in_place_reaches_views_lists_and_imported_arrays(ctx):
    array = np.zeros(4, np.float32)
    tensors = [ctx.tensor(array), ctx.import_array(array)]
    view = tensors[0][:2]
    for each in tensors:
        each += 1
    ctx.default_queue.finish()
    assert_array_equal(view.numpy(), [1, 1])
    assert_array_equal([array, *(each.numpy() for each in tensors)], np.ones((3, 4)))


def test_adding_in_place_is_seen_by_a_function_that_captured_the_tensor(ctx):
    x, w = filled(ctx, 1), filled(ctx, 1)
    scaled = acl.fuse(lambda x, w=w: x * w)
    scaled(x)
    w += 1
    assert_array_equal(scaled(x).numpy(), 2)


@pytest.mark.parametrize(
    ("name", "dtype", "other"),
    [
        *[(name, "int32", "int64") for name in ("isub", "ifloordiv", "imod", "ipow", "iand", "ior", "ixor")],
        *[("imul", "float16", "float32"), ("itruediv", "float32", "int8"), ("imatmul", "float32", "float32")],
    ],
)
def test_each_operator_writes_in_the_type_of_its_tensor(quick, name, dtype, other):
    x, y = np.array([[7, 8], [9, 5]], dtype), np.array([[1, 2], [4, 2]], other)
    tensor = quick.tensor(x)
    assert getattr(operator, name)(tensor, quick.tensor(y)) is tensor
    assert_array_equal(tensor.numpy(), getattr(operator, name)(x, y), strict=True)


def test_a_write_that_numpy_refuses_is_refused_and_changes_nothing(ctx):
    whole, fixed = ctx.tensor(np.int32([1, 2])), acl.constant(filled(ctx, 1))
    for tensor, value, message in [
        (whole, 0.5, "gives float32, which int32 cannot hold"),
        (whole, whole[:, None], r"has the shape \(2, 2\)"),
        (whole.broadcast_to((2, 2)), 1, "share memory"),
        (fixed, 1, "read-only"),
    ]:
        for add in (operator.iadd, acl.fuse(lambda x, y: operator.iadd(x, y))):
            with pytest.raises(acl.InvalidArgumentError, match=message):
                add(tensor, value)
    assert (whole.numpy().tolist(), fixed.numpy().sum()) == ([1, 2], 4)


def write_an_argument(x):
    x += 1
    return x * 2


def write_through_views(x):
    y = x * 1
    row, alias, before = y[1], y, y.copy()
    y += 1
    y.T[::2] *= row[:2, None]
    y[0] = 7
    return row, alias, before


def write_an_overlapping_part(x):
    x[1:] += x[:-1]
    x.reshape(-1)[::-5] = np.float32([1, 2, 3])


@pytest.mark.parametrize("function", [write_an_argument, write_through_views, write_an_overlapping_part])
@pytest.mark.parametrize("wrap", [acl.fuse, lambda function: function], ids=["fused", "plain"])
def test_writes_happen_at_each_call(ctx, function, wrap):
    array, tensor, call = X.copy(), ctx.tensor(X), wrap(function)
    for _ in range(2):
        results, expected = call(tensor), function(array)
        assert_array_equal(tensor.numpy(), array)
        for result, wanted in zip(results, expected, strict=True) if expected is not None else ():
            assert_array_equal(result.numpy(), wanted)


ends = st.none() | st.integers(-5, 5)
picks = st.builds(slice, ends, ends, st.sampled_from([1, -1, 2, -3])) | st.integers(-3, 2)


@settings(max_examples=12)
@given(st.tuples(picks, picks))
def test_any_slice_can_be_assigned(ctx, key):
    def assign(x, y):
        x[key] = y[key]

    array, tensor = X.copy(), ctx.tensor(X)
    assign(array, -X)
    acl.fuse(assign)(tensor, ctx.tensor(-X))
    assert_array_equal(tensor.numpy(), array)


def test_writes_to_captured_tensors_happen_at_each_call(ctx):
    x, state, total = filled(ctx, 1), filled(ctx, 0), filled(ctx, 0)

    @acl.fuse
    def step(x):
        before = x + state
        state[...] = 5
        total[0] += x[0]
        return before, x + state

    for _ in range(2):
        state[...] = 0
        assert [each.numpy()[0, 0] for each in step(x)] == [1, 6]
        assert_array_equal(state.numpy(), 5)
    assert total.numpy().tolist() == [[2, 2], [0, 0]]


def test_a_tensor_that_the_function_makes_starts_afresh_at_each_call(ctx):
    @acl.fuse
    def step(x):
        total = ctx.tensor(np.zeros((2, 2), np.float32))
        total[0, 0] = 10
        total += x
        return total

    assert [step(filled(ctx, 1)).numpy().tolist() for _ in range(2)] == [[[11, 1], [1, 1]]] * 2


def test_writing_one_of_two_tensors_that_share_memory_is_refused(ctx):
    x = ctx.tensor(X)
    add = acl.fuse(lambda x, y: operator.iadd(x, 1) + y)
    add(x[:1], x[1:2])
    with pytest.raises(acl.InvalidArgumentError, match="shares memory with tensor argument 1"):
        add(x[:1], x[:1])


def test_work_that_a_trace_cannot_hold_is_refused(quick):
    x, a = filled(quick, 0), filled(quick, 1)
    square, product = (
        acl.Activation(quick, a.descriptor, "square"),
        acl.Gemm(quick, a.descriptor, a.descriptor),
    )
    source = "kernel void clear(global float *x) { x[0] = 0; }"
    kernel, pack = quick.compile_context.create_kernel("clear", "mine", source), quick.create_tensor_pack()
    pack.add_many([a, a], [acl.Slot.SRC, acl.Slot.DST])
    writer = KernelWriter()
    writer.declare_tensor_argument("x", "float32", ndim=2)
    written, negate = acl.KernelOperator(quick, writer.emit_kernel("idle"), 1), ops.negative.compile(a)
    for effect in [
        lambda: acl.gemm(a, a, out=a),
        lambda: square(a),
        lambda: square.run(None, pack),
        lambda: product(a, a),
        lambda: written(a),
        lambda: negate(a, out=a),
        lambda: quick.default_queue.launch(kernel, 1, None, a),
        lambda: a.map(),
        lambda: a.cl_mem,
    ]:
        with pytest.raises(acl.InvalidArgumentError, match="cannot be part of a fused function"):
            acl.fuse(lambda x, effect=effect: (effect(), x + a)[1])(x)
    assert_array_equal(a.numpy(), 1)


def test_a_sketch_writes_the_users_tensors_in_program_order(ctx):
    workload = GpuWorkloadContext(ctx)
    sketch, x = GpuWorkloadSketch(workload), workload.create_tensor_info(acl.TensorDescriptor((3, 4), "f32"))
    position = workload.create_tensor_info(acl.TensorDescriptor((), "int32"))
    y = x * 2
    row = y[0]
    y += 1
    x[position] = row
    x[:, 1:] += x[:, :-1]
    result = sketch.output(x.sum(0))
    runtime, tensor, out = ClWorkloadRuntime(sketch), ctx.tensor(X), ctx.tensor(X[0])
    runtime({x: tensor, position: ctx.tensor(np.int32(2)), result: out})
    expected = X.copy()
    expected[2] = X[0] * 2 + 1
    expected[:, 1:] += expected[:, :-1]
    assert_array_equal(tensor.numpy(), expected)
    assert_array_equal(out.numpy(), expected.sum(0))

    later = GpuWorkloadSketch(workload)
    result = later.output(x.sum(0))
    ClWorkloadRuntime(later)({x: (tensor := ctx.tensor(X)), result: out})
    assert_array_equal(tensor.numpy(), X)
    assert_array_equal(out.numpy(), X.sum(0))
    with pytest.raises(acl.InvalidArgumentError, match="one after the other"):
        ops.relu.create_op(sketch, x)


KEYS = [
    lambda i: i,
    lambda i: (slice(None), i),
    lambda i: (..., i),
    lambda i: (1, i, slice(1, None, 2)),
    lambda i: (0, slice(None), i),
    lambda i: (None, slice(None, None, -1), i),
]


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize(
    "indices", [[[1, 2], [1, -3]], *(pytest.param(each, marks=pytest.mark.slow) for each in (2, [3, -1, 0]))]
)
def test_a_tensor_of_positions_reads_and_writes_as_in_numpy(either, key, indices):
    def update(x, i, value):
        before = x[key(i)] * 1
        x[key(i)] = value
        return before

    x, i = np.arange(4 * 4 * 16, dtype=np.float32).reshape(4, 4, 16), np.array(indices)
    value = -np.arange(x[key(i)].size, dtype=np.float32).reshape(x[key(i)].shape)
    expected = x.copy()
    before = update(expected, i, value)
    for function in (update, acl.fuse(update)):
        tensor = either.tensor(x)
        read = function(tensor, either.tensor(i), either.tensor(value))
        assert_array_equal(tensor.numpy(), expected)
        assert_array_equal(read.numpy(), before)


def test_a_position_out_of_range_is_an_error_and_writes_nothing(either):
    @acl.fuse
    def step(x, cache, position):
        cache[position] = x

    whole = either.tensor(np.zeros((6, 4), np.float32))
    step(either.tensor(X[0]), whole[1:4], either.tensor(np.int64([3])))
    with pytest.raises(IndexError, match="length 3"):
        whole.numpy()
    step(either.tensor(X[0]), whole[1:4], either.tensor(np.int64([-1])))
    assert_array_equal(whole.numpy(), np.arange(6)[:, None] // 3 * (np.arange(6)[:, None] < 4) * X[0])


def test_a_write_touches_only_its_part_and_takes_the_kernel_that_computes_it(quick):
    def step(x, w, cache):
        cache[5:8] = ops.relu(x @ w)

    cache = acl.TensorDescriptor((1 << 20, 4), "float32")
    x, w = quick.tensor(X), quick.tensor(X.T @ X)
    compiled = acl.fuse(step).compile(x, w, quick.create_tensor(cache, allocate=False))
    assert (len(compiled.kernels), compiled.scratch_bytes) == (1, 0)
