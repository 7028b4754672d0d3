"""Work on constants is done once, shared, and never stale."""

import numpy as np
import pytest
from fusion import oracle
from fusion.support import assert_matches
from reference import Guarded, random, wide

import acl
from acl import ops
from acl.fusion import ClWorkloadRuntime, GpuWorkloadContext, GpuWorkloadSketch
from acl.runtime import _constants

X, W = random((16, 16)), random((16, 16), seed=1)


@pytest.fixture
def prepared(monkeypatch):
    """The steps on constants that have been run."""
    steps, run_step = [], _constants.run_step
    monkeypatch.setattr(_constants, "run_step", lambda e, step: steps.append(step) or run_step(e, step))
    return steps


def test_it_runs_once_and_is_shared_between_functions_and_shapes(fresh, prepared):
    x, w = fresh.tensor(X), acl.constant(fresh.tensor(W))
    add, scale = acl.fuse(lambda x, w: x + ops.exp(w)), acl.fuse(lambda x: x * ops.exp(w))
    assert (len(add.compile(x, w).kernels), prepared) == (1, [])
    for _ in range(2):
        assert_matches(add(x, w), X + np.exp(wide(W)))
        assert_matches(add(x[0], w), X[0] + np.exp(wide(W)))
        assert_matches(scale(x), X * np.exp(wide(W)))
    assert len(prepared) == 1


def test_the_product_operator_packs_a_constant_once(ctx, prepared):
    a, b = random((200, 300)), random((300, 400), seed=1)
    x, w = ctx.tensor(a), acl.constant(ctx.tensor(b))
    assert_matches(x @ w, wide(a) @ wide(b))
    packings = len(prepared)
    assert packings or not ctx.device.is_cpu
    assert_matches(x @ w, wide(a) @ wide(b))
    assert len(prepared) == packings


def test_other_constants_and_numbers_give_other_results(fresh):
    function, x = acl.fuse(lambda x, w, s: x + w * s), fresh.tensor(X)
    stack = acl.constant(fresh.tensor(np.stack([W, X])))
    odd = acl.constant(Guarded(fresh, W * 3, offset=3).tensor)
    for w, values, s in [(stack[0], W, 2), (stack[1], X, 2), (stack[0], W, 3), (odd, W * 3, 2)] * 2:
        assert_matches(function(x, w, s), X + wide(values) * s)


def test_results_go_with_their_constant(fresh):
    function, x = acl.fuse(lambda x, w: x + w * 2), fresh.tensor(X)
    before = fresh.memory_used
    for i in range(3):
        assert_matches(function(x, acl.constant(fresh.tensor(W + i))), X + wide(W + i) * 2)
    assert fresh.memory_used == before


def test_weights_are_packed_once(obeying, prepared):
    with obeying("reshaped-only-rhs []") as ctx:
        x, w = ctx.tensor(X), acl.constant(ctx.tensor(W))
        layer = acl.fuse(lambda x: ops.relu(x @ w.T))
        for rows in (16, 16, 8):
            assert_matches(layer(x[:rows]), oracle.relu(wide(X[:rows]) @ wide(W).T))
        assert (len(layer.compile(x).kernels), len(prepared)) == (1, 1)


def test_a_result_of_constants_alone_is_a_new_tensor_each_time(fresh):
    w = acl.constant(fresh.tensor(W))
    (w * 2)[...] = 0
    assert_matches(w * 2, W * 2)


def test_half_precision_weights_are_not_widened_in_memory(fresh, prepared):
    x, w = random((16, 16), "float16"), random(16, "float16")
    weight = acl.constant(fresh.tensor(w))
    assert_matches(
        ops.layer_norm(fresh.tensor(x), weight, weight), oracle.layer_norm(wide(x), wide(w), wide(w))
    )
    assert prepared == []


def test_a_constant_is_read_only(fresh):
    w = fresh.tensor(W)
    with w.map(), pytest.raises(acl.InvalidStateError, match="unmap"):
        acl.constant(w)
    acl.constant(w[0])
    with pytest.raises(ValueError, match="read-only"):
        w[1] = 0
    with pytest.raises(ValueError, match="read-only"):
        ops.negative(fresh.tensor(X), out=w)
    with pytest.raises(acl.InvalidStateError, match="is constant"):
        w.import_memory(X.copy())


def adding_twice(x, w):
    """A function that runs a new sketch of x + 2 w, in which w is constant."""
    sketch = GpuWorkloadSketch(GpuWorkloadContext(x.context))
    a, b = (sketch.context.create_tensor_info(x.descriptor, constant=each) for each in (False, True))
    tensors = {a: x, b: w, sketch.output(a + b * 2): (out := x.context.create_tensor(x.descriptor))}
    runtime = ClWorkloadRuntime(sketch)
    return lambda: runtime(tensors) or out


@pytest.mark.parametrize("make", ["tensor", "import_array"])
def test_a_sketch_notices_a_rewritten_constant(fresh, prepared, make):
    x, w = fresh.import_array(X.copy()), getattr(fresh, make)(W.copy())
    run = adding_twice(x, w)
    run()
    x[...] = X
    run()
    assert len(prepared) == 1
    w[...] = 1
    assert_matches(run(), wide(X) + 2)
    with w.map() as view:
        view[...] = 2
    assert_matches(run(), wide(X) + 4)
    ops.negative(w, out=w)
    assert_matches(run(), wide(X) - 4)


def test_a_new_sketch_reads_an_imported_constant_anew(fresh):
    x, w = fresh.tensor(X), fresh.import_array(array := W.copy())
    old = adding_twice(x, w)
    assert_matches(old(), wide(X) + 2 * wide(W))
    array[...] = 5
    assert_matches(adding_twice(x, w)(), wide(X) + 10)
