"""@fuse: tracing, its cache, compiled functions, explain, threads and lifetimes."""

import collections
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from fusion import oracle
from fusion.support import assert_matches
from reference import random, wide

import acl
from acl import ops
from acl.fusion import _fuse

X = random((16, 16))


def test_it_is_traced_once_for_each_signature(ctx, traces):
    function = acl.fuse(lambda x, scale=2: x * scale)
    x, y = ctx.tensor(X), ctx.tensor(-X)
    for tensor, scale in [(x, 2), (y, 2), (x[1:], 2), (x, 0.0), (x, -0.0), (x, np.nan), (y, float("nan"))]:
        result = function(tensor, scale=scale).numpy()
        assert_matches(result, tensor.numpy() * scale)
        assert np.isnan(scale) or (np.signbit(result) == np.signbit(tensor.numpy() * scale)).all()
    assert traces.count(function) == 5


def test_the_signature_used_longest_ago_is_dropped(ctx, monkeypatch, traces):
    monkeypatch.setattr(_fuse, "MAX_SIGNATURES", 2)
    function, x, counts = acl.fuse(lambda x, scale: x * scale), ctx.tensor(X), []
    for scale in (1, 2, 1, 3, 1, 2):
        function(x, scale)
        counts.append(traces.count(function))
    assert counts == [1, 2, 2, 3, 3, 4]


def test_out_is_matched_by_key(ctx):
    function = acl.fuse(lambda x: {"p": x + 1, "rest": [x * 2, x * 3]})
    x, p, q, r = (ctx.tensor(X) for _ in range(4))
    for call in (function, function.compile(x)):
        result = call(x, out={"rest": [q, r], "p": p})
        assert result["p"] is p
        for tensor, expected in ((p, X + 1), (q, X * 2), (r, X * 3)):
            assert_matches(tensor, expected)
        with pytest.raises(acl.InvalidArgumentError, match=r"out has the keys \['P', 'rest', 'rest'\]"):
            call(x, out={"P": p, "rest": [q, r]})
        p, q, r = q, r, p


def test_nests_methods_and_inner_functions(ctx):
    Pair = collections.namedtuple("Pair", "first second")
    double = acl.fuse(lambda x: x * 2)

    class Layer:
        bias = ctx.tensor(X)

        @acl.fuse
        def __call__(self, given):
            return {"pair": Pair(double(given["x"][0]) + self.bias, None), "rows": [len(self.bias)]}

    layer, given = Layer(), {"x": [ctx.tensor(X)]}
    result = layer(given)
    assert (result["pair"].second, result["rows"]) == (None, [16])
    assert_matches(result["pair"].first, X * 3)
    layer.bias[...] = 1
    assert_matches(layer(given)["pair"].first, X * 2 + 1)


def test_a_tensor_passed_twice_is_not_mistaken_for_two(ctx):
    x, y = ctx.tensor(X), ctx.tensor(X * 2)
    assert_matches(x - x, X * 0)
    assert_matches(x - y, -X)


def test_a_compiled_function_is_an_operator(ctx):
    x, y, out = ctx.tensor(X), ctx.tensor(X * 2), ctx.tensor(X)
    with (
        ops.subtract.compile(x, y) as compiled,
        ctx.create_tensor_pack() as pack,
        ctx.create_queue() as queue,
    ):
        assert compiled.output_descriptors == (out.descriptor,)
        pack.add_many([y, x, out], [0, 1, acl.Slot.DST])
        compiled.run(queue, pack)
        assert_matches(compiled(out, y, queue=queue), -X)
        with pytest.raises(ValueError, match="differ from those compiled for"):
            compiled(x.T, y)
    with pytest.raises(acl.InvalidStateError, match="closed"):
        compiled(x, y)


def test_explain(quick):
    function = acl.fuse(lambda x, w: ops.softmax(ops.relu(x @ w).T[1:]))
    x, w = quick.tensor(X), quick.tensor(X)
    for explanation in (function.explain(x, w), function.compile(x, w).explain()):
        product, rows = explanation.kernels
        assert (product.operators, rows.operators) == (("matmul",), ("relu", "softmax"))
        assert (rows.launches, rows.shape, rows.config.family) == (("fused_rows",), (15, 16), "rows")
        assert product.config_source == ("file" if quick.device.is_cpu else "built-in")
        assert f"{product.config} ({product.config_source})" in str(explanation)
        assert min(product.seconds, rows.seconds) > 0
        assert explanation.scratch_bytes >= X.nbytes
        assert (explanation.dot.count("subgraph cluster"), explanation.dot.count("->")) == (2, 6)
    assert ops.negative.explain(x[:0]).kernels == ()


def test_eight_threads_each_get_their_own_answer(fresh):
    w = acl.constant(fresh.tensor(X))
    function = acl.fuse(lambda x, shift: ops.softmax((h := x + w * 2) + h.T) + shift)

    def work(seed):
        x, queue = random((16, 16), seed=seed), fresh.create_queue() if seed % 2 else None
        h = wide(x) + wide(X) * 2
        for shift in range(10):
            result = function(fresh.tensor(x), shift % 3, queue=queue)
            assert_matches(-result, -oracle.softmax(h + h.T) - shift % 3)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_only_what_the_user_holds_is_counted(fresh):
    x = fresh.tensor(X)
    function = acl.fuse(lambda y: y * x[0])
    function(x)
    function.explain(x)
    assert fresh.refcount == 1
    compiled, unallocated = function.compile(x), fresh.create_tensor(x.descriptor, allocate=False)
    with pytest.raises(acl.InvalidStateError, match="no memory") as raised:
        compiled(unallocated)
    assert raised.traceback
    assert fresh.refcount == 3


def test_everything_is_freed_without_the_cycle_collector(create_quick):
    def use():
        ctx = create_quick()
        x, w = ctx.tensor(X), acl.constant(ctx.tensor(X))
        function = acl.fuse(lambda x: ops.softmax(x @ (w * 2)))
        function(-x)
        program = weakref.ref(function.compile(x)._program)
        del function
        assert program() is None
        return weakref.ref(ctx), weakref.ref(ctx._engine), weakref.ref(w._body.storage)

    gc.disable()
    try:
        assert [each() for each in use()] == [None] * 3
    finally:
        gc.enable()


def test_a_closed_context_still_runs_what_makes_nothing_new(fresh):
    x = fresh.tensor(X)
    compiled = ops.negative.compile(x)
    fresh.close()
    assert_matches(compiled(x, out=x), -X)
    with pytest.raises(acl.InvalidStateError, match="closed"):
        ops.negative(x)


@pytest.mark.parametrize(
    ("function", "others", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, (), "use acl.ops.where"),
        (lambda x: np.asarray(x), (), "has no contents"),
        (lambda x: 3, (), "must return a tensor"),
        (lambda x: (x, SimpleNamespace(y=x * 2)), (), "cannot return a SimpleNamespace"),
        (lambda x: ops.relu(x, out=x), (), "out= and queue= have no meaning"),
        (lambda x, y: x + y, (X,), r"ctx.tensor\(\) makes a tensor"),
    ],
)
def test_what_cannot_be_traced_says_why(ctx, function, others, message):
    with pytest.raises(acl.InvalidArgumentError, match=message):
        acl.fuse(function)(ctx.tensor(X), *others)


def test_foreign_and_misfit_tensors_are_refused(ctx, fresh):
    x, kept = ctx.tensor(X), []
    with pytest.raises(acl.InvalidArgumentError, match="stores a traced tensor"):
        acl.fuse(lambda x: kept.append(x) or -x)(x)
    for wrong, message in [
        (lambda: x + fresh.tensor(X), "context"),
        (lambda: acl.fuse(lambda x: x + kept[0])(x), "different traces"),
        (lambda: ops.negative(x, out=x[1:]), r"out is .*\(15, 16\).* results are .*\(16, 16\)"),
        (lambda: ops.add(1, 2), "add needs a ClTensor"),
    ]:
        with pytest.raises(acl.InvalidArgumentError, match=message):
            wrong()


def test_a_new_trace_with_out_works_after_the_context_is_closed():
    with acl.create_context() as ctx:
        x = ctx.tensor(np.ones(4, np.float32))
    assert ops.add(x, x, out=x).numpy().tolist() == [2] * 4
    with pytest.raises(acl.InvalidStateError, match="closed"):
        ops.add(x, x)
