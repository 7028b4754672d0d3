"""Views, pad, concat and gather; and tensors that are strided, unaligned or aliased."""

import numpy as np
import pytest
from fusion.support import assert_matches, check, expected_of
from reference import GENERAL_FAMILIES, Guarded, random, wide

import acl
from acl import ops
from acl.kernels._registry import objection
from acl.kernels.gemm._kind import GEMM


def test_views(either):
    def function(o, x):
        turned = x.transpose(2, 0, 1).reshape(10, -1)
        return (
            turned[1:, ::-1][::2, 3:][:, ::3] + 1,
            turned.T.reshape(-1)[16:],
            x[-1, None, ..., 4:] * x[0, 0, 0],
        )

    check(either, function, random((4, 6, 20)))


def test_slice(ctx):
    x = random((4, 6, 5))
    assert_matches(ops.slice(ctx.tensor(x), [-1, 1], [-100, 100], [2, 0], [-2, 2]), x[1::2, :, ::-2])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(either, mode):
    def function(o, x):
        return o.concat([o.pad(x + 1, [(2, 0), (7, 8), ends], -3, mode) for ends in [(16, 2), (1, 17)]])

    check(either, function, random((1, 3, 19), "float16"))


def test_concat_of_many_parts_and_types(either):
    def function(o, x, y):
        return o.concat([x[:, :i] * i if i % 2 else y[:, :i] for i in range(9)], -1), o.concat(
            [x[:, :16], y], 1
        )

    check(either, function, np.arange(57, dtype=np.int16).reshape(3, 19), np.ones((3, 19), np.int8))


def test_results_that_need_no_arithmetic_are_copies(ctx):
    x = ctx.tensor(np.float32([1, 2]))
    results = acl.fuse(lambda x: (x, x, h := x + 1, h, h[::-1]))(x)
    results[0][...] = results[2][...] = x[...] = 0
    assert [each.numpy().tolist() for each in results] == [[0, 0], [1, 2], [0, 0], [2, 3], [3, 2]]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    "function",
    [lambda o, x, y: x * y + 1, lambda o, x, y: o.softmax(x + y), lambda o, x, y: o.relu(x @ y) + x],
    ids=["map", "rows", "product"],
)
def test_reversed_and_padded_tensors_at_odd_offsets(either, function, transposed):
    x, y = random((19, 19), "float16"), random((19, 19), "float16", 1)
    a, b = Guarded(either, x, offset=3, padding=2), Guarded(either, y, transposed=transposed, offset=1)
    out = Guarded(either, np.full_like(x, np.nan), transposed=transposed, offset=5, padding=1)
    acl.fuse(lambda x, y: function(ops, x, y))(a.tensor[::-1], b.tensor[:, ::-1], out=out.tensor[::-1, ::-1])
    assert_matches(out.read()[::-1, ::-1], expected_of(function, x[::-1], y[:, ::-1]))


@pytest.mark.parametrize("family", GENERAL_FAMILIES)
def test_every_family_takes_any_epilogue(ctx, obeying, family):
    config = GEMM.families[family].config_type()
    if reason := objection(config, acl.DataType.FLOAT16, ctx.device):
        pytest.skip(reason)

    def function(o, x, w, r, i):
        h = x @ w + o.pad(r, [(0, 0), (8, 3)])[i] * r[0, 0]
        return h.reshape(2, -1, h.shape[1]).transpose(1, 0, 2), (h * 8).astype("int32"), h > 0

    rng = np.random.default_rng(0)
    with obeying(config) as context:
        for m, n, k in [(70, 43, 24), (264, 136, 1096)][: 1 if ctx.device.is_cpu else 2]:
            x, w, r = (rng.integers(-1, 2, s).astype("float16") for s in [(m, k), (k, n), (4, n - 11)])
            check(context, function, x, w, r + 2, rng.integers(0, 4, m))


def test_a_product_of_a_tensor_that_is_all_one_number(quick):
    check(quick, lambda o, x: (x[:, :0] @ x[:0]) @ x.T, random((5, 7)))


def test_an_output_may_be_an_input(fresh):
    x = random((16, 16))
    t = fresh.tensor(x)
    ops.multiply(t, 2, out=t)
    assert fresh.memory_pooled == 0  # no spare copy was needed
    acl.fuse(lambda x: (x + 1).T)(t, out=t)
    ops.add(t, t[0], out=t)
    ops.negative(t[:-1], out=t[1:])
    acl.fuse(lambda x: x + x[::-1])(t, out=t)
    ops.matmul(t, t, out=t)
    y = (wide(x) * 2 + 1).T
    y = y + y[0]
    y[1:] = -y[:-1]
    assert_matches(t, (y + y[::-1]) @ (y + y[::-1]), 1e-4)


def test_outputs_may_swap_the_inputs(ctx):
    a, b = ctx.tensor(np.float32([1, 2])), ctx.tensor(np.float32([30, 40]))
    acl.fuse(lambda a, b: (a + b, b - a))(a, b, out=(b, a))
    assert (a.numpy().tolist(), b.numpy().tolist()) == ([29, 38], [31, 42])


def test_a_thousand_outputs_may_each_overwrite_an_input(ctx):
    tensors = [ctx.tensor(np.float32([i, -i])) for i in range(1000)]
    acl.fuse(lambda *xs: tuple(x + 1 for x in reversed(xs)))(*tensors, out=tuple(tensors))
    assert [each.numpy().tolist() for each in tensors] == [[i + 1, 1 - i] for i in reversed(range(1000))]


def test_outputs_may_lie_side_by_side_within_an_input(ctx):
    x = ctx.tensor(np.arange(6, dtype=np.float32))
    acl.fuse(lambda x: (x[:2] * 2, x[4:] * 3, x[2:4] + x[:2]))(x, out=(x[4:], x[:2], x[2:4]))
    assert x.numpy().tolist() == [12, 15, 2, 4, 0, 2]


def test_outputs_may_not_overlap(ctx):
    x, out = ctx.tensor(random(4)), ctx.tensor(random(6))
    with pytest.raises(acl.InvalidArgumentError, match="result 0 and result 1 overlap"):
        acl.fuse(lambda x: (x + 1, x + 2))(x, out=(out[:4], out[2:]))
    with pytest.raises(acl.InvalidArgumentError, match="may share memory"):
        ops.negative(x, out=out[:1].broadcast_to(4))
