"""Workload contexts, sketches and their runtime."""

import numpy as np
import pytest
from fusion.support import assert_matches
from reference import Guarded, random, wide

import acl
from acl import ops
from acl.fusion import ClWorkloadRuntime, GpuWorkloadContext, GpuWorkloadSketch, MemoryType

SQUARE = acl.TensorDescriptor((16, 16), "float32")


@pytest.fixture
def workload(quick):
    return GpuWorkloadContext(quick)


@pytest.fixture
def sketch(workload):
    return GpuWorkloadSketch(workload)


def run(ctx, function, x, constant=False):
    """The result of a new sketch of one input, and its runtime."""
    sketch = GpuWorkloadSketch(GpuWorkloadContext(ctx))
    tensor = ctx.tensor(x)
    source = sketch.context.create_tensor_info(tensor.descriptor, constant=constant)
    result = sketch.output(function(source))
    runtime, out = ClWorkloadRuntime(sketch), ctx.create_tensor(result.descriptor)
    runtime({source: tensor, result: out})
    return out.numpy(), runtime


def test_the_context_describes_its_target(quick, workload):
    assert (workload.target, workload.language) == (quick.ip_target, "OpenCL C")
    assert workload.compile_context is quick.compile_context


def test_ids_come_from_one_counter_and_are_negative_for_virtual_tensors(workload, sketch):
    x, empty = workload.create_tensor_info(SQUARE), workload.create_tensor_info()
    y = ops.relu.create_op(sketch, x)
    z = ops.relu.create_op(GpuWorkloadSketch(workload), x)
    assert [each.id for each in (x, empty, y, z)] == [1, 2, -3, -4]
    assert (x.memory_type, y.memory_type) == (MemoryType.USER, MemoryType.VIRTUAL)
    assert sketch.output(y, empty) is empty
    assert (empty.descriptor, sketch.outputs) == (SQUARE, (empty,))


def test_one_runtime_runs_on_any_tensors_by_id(quick, workload, sketch):
    x, y = workload.create_tensor_info(SQUARE), workload.create_tensor_info(SQUARE)
    product = ops.multiply.create_op(sketch, x, y)
    first, second = sketch.output(product), sketch.output(ops.subtract.create_op(sketch, product, y))
    runtime = ClWorkloadRuntime()
    runtime.configure(sketch)
    assert (len(runtime.kernels), runtime.auxiliary_tensors) == (1, ())
    for offset in (16, 3):
        values = [random((16, 16), seed=offset + i) for i in range(4)]
        a, b, c, d = (Guarded(quick, each, offset=offset) for each in values)
        if offset == 16:
            runtime({second: d.tensor, first.id: c.tensor, y: b.tensor, x: a.tensor})
        else:
            pack = quick.create_tensor_pack()
            pack.add_many([each.tensor for each in (d, c, b, a)], [second.id, first.id, y.id, x.id])
            runtime.run(quick.create_queue(), pack)
        assert_matches(c.read(), wide(values[0]) * values[1])
        assert_matches(d.read(), wide(values[0]) * values[1] - values[1])


def test_auxiliary_tensors_share_memory_by_liveness(quick):
    def function(x):
        for _ in range(8):
            x = x + x.T * 0.5
        return x

    x = random((16, 16))
    result, runtime = run(quick, function, x)
    assert_matches(result, function(wide(x)), 1e-4)
    between = runtime.auxiliary_tensors
    assert {(each.info.memory_type, each.info.descriptor) for each in between} == {
        (MemoryType.AUXILIARY, SQUARE)
    }
    assert len({each.info.id for each in between if each.info.id > 0}) == 7
    assert {each.offset for each in between} == {0, SQUARE.nbytes}
    assert runtime.scratch_bytes == 2 * SQUARE.nbytes


def test_sketches_that_differ_in_a_shape_or_a_number_get_their_own_results(fresh):
    def differ(shape, number):
        x = random(shape)
        result, _ = run(fresh, lambda x: (x[1:] * number).sum(1), x)
        assert_matches(result, (wide(x)[1:] * number).sum(1))
        return len(fresh.compile_context.built_programs), fresh.compile_context.programs_compiled

    programs = differ((5, 7), 2.0)
    assert differ((5, 7), 3.0) == differ((6, 7), 2.0) == programs
    differ((5, 64), 2.0)


def test_a_chain_of_2000_operators_runs(quick):
    def function(x):
        for i in range(1000):
            x = -x + i
        return x

    x = np.arange(32, dtype=np.float32)
    result, runtime = run(quick, function, x)
    np.testing.assert_array_equal(result, function(x))
    assert runtime.scratch_bytes == 2 * 256


def test_asking_changes_nothing(workload, sketch):
    x, row = (workload.create_tensor_info(each) for each in (SQUARE, acl.TensorDescriptor(3, "float32")))
    assert ops.add.is_supported_op(workload, x, x)
    assert not ops.add.is_supported_op(workload, x, row)
    assert not ops.clamp.is_supported_op(workload, x, 1, 0)
    assert not ops.relu.is_supported_op(workload, workload.create_tensor_info())
    ops.add.validate_op(sketch, x, x)
    for ask in (ops.add.validate_op, ops.add.create_op):
        with pytest.raises(acl.InvalidArgumentError, match=r"add of float32 \(16, 16\), float32 \(3,\)"):
            ask(sketch, x, row)
    assert workload.create_tensor_info().id == 4


def test_tensors_of_another_workload_are_refused(quick, workload, sketch):
    x, stranger = workload.create_tensor_info(SQUARE), GpuWorkloadContext(quick).create_tensor_info(SQUARE)
    assert ops.relu.is_supported_op(workload, stranger)
    y, tensor = sketch.output(-x), quick.create_tensor(SQUARE)
    for wrong in (
        lambda: ops.relu.validate_op(sketch, stranger),
        lambda: sketch.output(x, stranger),
        lambda: x + stranger,
        lambda: ClWorkloadRuntime(sketch)({stranger: tensor, y: tensor}),
    ):
        with pytest.raises(acl.InvalidArgumentError, match="workload"):
            wrong()
    with pytest.raises(TypeError, match="create_tensor_info"):
        x + tensor


def test_bad_outputs_are_refused(workload, sketch):
    x = workload.create_tensor_info(SQUARE)
    with pytest.raises(ValueError, match="has no output"):
        ClWorkloadRuntime(sketch)
    y = sketch.output(-x)
    for destination, message in [
        (y, "already an output"),
        (x + 1, "must come from create_tensor_info"),
        (workload.create_tensor_info(acl.TensorDescriptor((16, 16), "float16")), "cannot store float32"),
        (workload.create_tensor_info(SQUARE, constant=True), "is constant"),
    ]:
        with pytest.raises(ValueError, match=message):
            sketch.output(x, destination)
    with pytest.raises(ValueError, match="use the value stored in it"):
        ops.relu.create_op(sketch, y)
    sketch.output(y + 1)
    with pytest.raises(ValueError, match="use the value stored in it"):
        ClWorkloadRuntime(sketch)


def test_misuse_of_the_runtime(fresh):
    sketch, runtime = GpuWorkloadSketch(GpuWorkloadContext(fresh)), ClWorkloadRuntime()
    x = sketch.context.create_tensor_info(SQUARE)
    y = sketch.output(-x)
    for use in (lambda: runtime({}), lambda: runtime.kernels, runtime.explain):
        with pytest.raises(acl.InvalidStateError, match="configure"):
            use()
    runtime.configure(sketch)
    assert fresh.refcount == 1
    with pytest.raises(acl.InvalidStateError, match="already configured"):
        runtime.configure(sketch)
    a, b = fresh.create_tensor(SQUARE), fresh.create_tensor(SQUARE)
    with pytest.raises(ValueError, match=f"no tensor in slot {y.id}"):
        runtime({x: a})
    with pytest.raises(ValueError, match=r"tensor 1 is .*strides.* configured for"):
        runtime({x: a.T, y: b})
    with pytest.raises(acl.InvalidStateError, match="tensor 1 has no memory"):
        runtime({x: fresh.create_tensor(SQUARE, allocate=False), y: b})
    runtime.close()
    with pytest.raises(acl.InvalidStateError, match="closed"):
        runtime({x: a, y: b})


def test_a_tensor_for_a_virtual_result_is_refused(ctx):
    sketch = GpuWorkloadSketch(GpuWorkloadContext(ctx))
    x = sketch.context.create_tensor_info(SQUARE)
    doubled = x + x
    infos = x, doubled, sketch.output(-doubled)
    with pytest.raises(acl.InvalidArgumentError, match="is virtual"):
        ClWorkloadRuntime(sketch)({each: ctx.create_tensor(SQUARE) for each in infos})
