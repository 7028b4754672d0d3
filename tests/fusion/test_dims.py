"""Sizes that are bound at run time, in fused functions, sketches and operators."""

import random as choices
from functools import partial

import numpy as np
import pytest
from fusion import oracle
from fusion.support import assert_matches, expected_of, listed
from numpy.testing import assert_array_equal
from reference import GENERAL_FAMILIES, assert_close, random, small_integers, wide

import acl
from acl import ops
from acl.fusion import ClWorkloadRuntime, GpuWorkloadContext, GpuWorkloadSketch
from acl.kernels._registry import objection
from acl.kernels.gemm._kind import GEMM
from acl.runtime import _program

N = acl.Dim("tokens", max=70)
EDGES = 1, 2, 3, 4, 5, 8, 16, 17, 33, 64, 65, 70  # the least, the greatest, and either side of each band


def described(*shape, dtype="float32"):
    return acl.TensorDescriptor(shape, dtype)


@pytest.fixture
def plans(monkeypatch):
    """One item for each graph that is compiled during the test."""
    seen, plan = [], _program.plan_graph
    monkeypatch.setattr(_program, "plan_graph", lambda *given: seen.append(given) or plan(*given))
    return seen


def layer(o, x, w):
    return o.softmax(x @ w, 0) * x.shape[0] + x.mean(0)


def test_after_compiling_any_length_only_binds(either, plans, traces):
    fused, w = acl.fuse(partial(layer, ops)), random((12, 12), seed=1)
    weight = acl.constant(either.tensor(w))
    compiled = fused.compile(described(N, 12), weight)
    assert compiled.output_descriptors == (described(N, 12),)
    before = len(plans), len(traces), either.compile_context.programs_compiled
    whole = either.tensor(np.full((80, 12), np.nan, np.float32))  # what lies past the length must not count
    for n in EDGES:
        whole[:n] = x = random((n, 12), seed=n)
        for function in (fused, compiled):
            assert_matches(function(whole[:n], weight), expected_of(layer, x, w), name=n)
    assert (len(plans), traces.count(fused)) == (before[0], 2)


def test_a_size_past_the_bound_is_an_error_that_gives_both(quick):
    fused, long = acl.fuse(lambda x: x + 1), quick.tensor(random((71, 4)))
    compiled = fused.compile(described(N, 4))
    product = acl.Gemm(quick, described(N, 4), described(4, 4))
    for call in (
        fused,
        compiled,
        lambda x: product(x, x[:4]),
        acl.Activation(quick, described(N, 4), "relu"),
    ):
        assert call(long[:70]).shape == (70, 4)
        for wrong in (71, 0):
            with pytest.raises(acl.InvalidArgumentError, match=f"tokens is {wrong}, .* 1 to 70"):
                call(long[:wrong])
    assert fused(long[:, :3]).shape == (71, 3)  # nothing was declared of this


def test_tensors_that_share_a_dim_must_agree(quick):
    x = quick.tensor(random((9, 4)))
    compiled = acl.fuse(lambda a, b: ops.concat([a, b])).compile(described(N, 4), described(2 * N + 1, 4))
    assert compiled(x[:4], x).shape == (13, 4)
    assert compiled.output_descriptors[0].shape == (3 * N + 1, 4)
    with pytest.raises(acl.InvalidArgumentError, match="differ from those compiled for"):
        compiled(x[:3], x)
    with pytest.raises(acl.InvalidArgumentError, match="no input's shape gives tokens"):
        acl.fuse(lambda a: -a).compile(described(N * N))


def test_a_function_may_branch_on_a_size_and_return_one(quick):
    fused = acl.fuse(lambda x: (x[:3] * 2 if x.shape[0] > 5 else -x, x.shape[0] + 1))
    fused.compile(described(N))
    for n in (7, 5, 1, 6):
        y, size = fused(quick.tensor(x := random(n)))
        assert_array_equal(y.numpy(), x[:3] * 2 if n > 5 else -x)
        assert (type(size), size) == (int, n + 1)


@pytest.mark.parametrize("family", GENERAL_FAMILIES)
def test_each_family_takes_all_its_sizes_at_run_time(ctx, family):
    config = GEMM.families[family].config_type()
    dtype = next(
        (each for each in ("f32", "f16") if not objection(config, described(dtype=each).dtype, ctx.device)),
        None,
    )
    if dtype is None:
        pytest.skip("the device does not run it")
    b, m, n, k = (acl.Dim(name, min=17, max=64) for name in "bmnk")
    shapes = (b - 15, m, k), (b - 15, k, n), (n,)
    left, right, bias = (described(*shape, dtype=dtype) for shape in shapes)
    op = acl.Gemm(ctx, left, right, bias=bias, config=config)
    for b, m, n, k in (2, 17, 64, 17), (3, 64, 17, 40), (5, 33, 48, 64):
        x, y, z = (small_integers(shape, left.dtype) for shape in ((b, m, k), (b, k, n), n))
        result = op(ctx.tensor(x), ctx.tensor(y), bias=ctx.tensor(z)).numpy()
        assert_array_equal(wide(result), wide(x) @ wide(y) + wide(z))


def test_a_constant_is_read_once_for_all_the_sizes_of_a_gemm(ctx, plans):
    w = random((40, 24), seed=1)
    op, weight = acl.Gemm(ctx, described(N, 40), described(40, 24), constant_rhs=True), ctx.tensor(w)
    assert op.output_descriptor == described(N, 24)
    op.prepare(weight)
    weight[...], before = 0, len(plans)
    for n in EDGES:
        assert_close(op(ctx.tensor(x := random((n, 40)))).numpy(), wide(x) @ w)
    assert len(plans) == before


def test_a_sketch_with_a_cache_that_grows(either):
    workload = GpuWorkloadContext(either)
    sketch, past = GpuWorkloadSketch(workload), acl.Dim("past", min=0, max=9)
    x, cache = (
        workload.create_tensor_info(described(N, 4)),
        workload.create_tensor_info(described(past + N, 4)),
    )
    cache[past:] = x * N
    result = sketch.output(ops.softmax.create_op(sketch, cache[:8], 0))
    runtime = ClWorkloadRuntime(sketch)
    for old, n in (0, 1), (1, 1), (3, 2), (9, 70), (0, 8):
        values, expected = random((n, 4)), random((old + n, 4), seed=1)
        tensor, out = either.tensor(expected), either.tensor(expected[:8])
        expected[old:] = values * n
        if old + n < 8:
            with pytest.raises(acl.InvalidArgumentError, match=r"declared as .*\(8, 4\)"):
                runtime({x: either.tensor(values), cache: tensor, result: out})
            continue
        runtime({x: either.tensor(values), cache: tensor, result: out})
        assert_array_equal(tensor.numpy(), expected)
        assert_matches(out, oracle.softmax(wide(expected[:8]), 0))


UNDECLARED = {
    "that never sees a size": lambda o, x, w: o.relu(x @ w) + x,
    "that computes with one": lambda o, x, w: (x @ w).reshape(x.shape[0] * 3, 4) / x.shape[0],
}


@pytest.mark.parametrize("kind", UNDECLARED)
def test_a_function_that_meets_many_sizes_is_not_planned_for_each(quick, plans, kind):
    fused, w = acl.fuse(partial(UNDECLARED[kind], ops)), random((12, 12), seed=1)
    for n in range(17, 60):
        x = random((n, 12))
        assert_matches(fused(quick.tensor(x), quick.tensor(w)), expected_of(UNDECLARED[kind], x, w), name=n)
    assert len(plans) == 3


@pytest.mark.parametrize(
    "factor",
    [lambda n: 2 if isinstance(n, int) else 3, lambda n: {21: 5}.get(n, 1), lambda n: len(f"{n}"), np.sqrt],
)
def test_one_that_can_tell_a_dim_from_a_number_still_does_what_it_does_with_numbers(quick, factor):
    fused = acl.fuse(lambda x: x * float(factor(x.shape[0])))
    for n in (7, 8, 9, 10, 21, 22):
        assert_matches(fused(quick.tensor(x := random(n))), wide(x) * factor(n), name=n)


def test_a_dims_name_never_reaches_a_source(quick):
    size = acl.Dim("secret", min=5, max=6)
    q, k = (described(2, tokens, size) for tokens in (1, 9))
    compiled = acl.fuse(lambda q, k: ops.attention(q, k, k)).compile(q, k)
    arrays = random((2, 1, 5)), random((2, 9, 5))
    asked, keys = map(wide, arrays)
    assert_matches(compiled(*map(quick.tensor, arrays)), oracle.softmax(asked @ keys.mT / 5**0.5) @ keys)
    assert not any("secret" in kernel.source for kernel in compiled.kernels)


def random_function(seed):
    """Of x (n, 6), y (m, 6), w (6, 6), a cache (n + m, 6) and two rows of that. It reads and writes them."""
    steps = [
        lambda o, a, b, v: o.tanh(a @ v["w"]),
        lambda o, a, b, v: o.tanh(a @ b.T) @ b / b.shape[0],
        lambda o, a, b, v: a - b.mean(0),
        lambda o, a, b, v: o.softmax(a, 0),
        lambda o, a, b, v: o.layer_norm(a) + b[-1],
        lambda o, a, b, v: o.concat([a, b])[1:],
        lambda o, a, b, v: o.pad(a, ((1, b.shape[0]), (0, 0)))[::2],
        lambda o, a, b, v: a.T.reshape(-1, 6) * 1,
        lambda o, a, b, v: a[::-1] * b.max(0),
        lambda o, a, b, v: a[: (a.shape[0] + 1) // 2] + 1,
        lambda o, a, b, v: v["cache"][v["rows"]] + a[0],
        lambda o, a, b, v: a.copy(),
    ]

    def assign(target, key, value):
        target[key] = value

    writes = [
        lambda a, b, v: assign(v["cache"], slice(v["y"].shape[0], None), v["x"] * a[0]),
        lambda a, b, v: assign(v["cache"], v["rows"], a[-1] - b[0]),
        lambda a, b, v: assign(a, slice(1, None), a[:-1]),
        lambda a, b, v: assign(a, (..., slice(0, 3)), b.sum(0)[3:] / b.shape[0]),
        lambda a, b, v: a.__iadd__(b[0] * 0.5),
        lambda a, b, v: assign(a.T, 2, a.max(1)),
    ]

    def function(o, x, y, w, cache, rows):
        pick, given, values = (
            choices.Random(seed),
            {"x": x, "y": y, "w": w, "cache": cache, "rows": rows},
            [x, y, cache],
        )
        for _ in range(7):
            a, b = pick.choice(values[-4:]), pick.choice(values)
            if pick.random() < 0.4:
                pick.choice(writes)(a, b, given)
            else:
                values.append(pick.choice(steps)(o, a, b, given))
        return values[-1] * 1, pick.choice(values) * 1

    return function


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(each, marks=pytest.mark.slow) for each in range(3, 40))]
)
def test_random_graphs_with_dims_and_writes_are_compiled_once_and_right_at_many_sizes(either, plans, seed):
    n, m = acl.Dim("n", min=5, max=16), acl.Dim("m", min=17, max=50)
    function = random_function(seed)
    fused = acl.fuse(partial(function, ops))
    fused.compile(
        described(n, 6), described(m, 6), described(6, 6), described(n + m, 6), described(2, dtype="int32")
    )
    for place, (n, m) in enumerate([(9, 20), (5, 17), (16, 50), (6, 32), (12, 18), (7, 49), (8, 24)]):
        shapes = (n, 6), (m, 6), (6, 6), (n + m, 6)
        arrays = [
            *(random(shape, seed=i) for i, shape in enumerate(shapes, place)),
            np.int32([n, -1 - place]),
        ]
        tensors, expected = [*map(either.tensor, arrays)], [*map(wide, arrays[:4]), arrays[4]]
        results = [*listed(fused(*tensors)), *tensors]
        for result, wanted in zip(results, [*function(oracle, *expected), *expected], strict=True):
            assert_matches(result, wanted, 2e-4, (n, m))
    assert len(plans) == 1
