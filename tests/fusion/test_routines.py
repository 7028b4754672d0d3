"""Sorting, running sums, scatters, suppression, recurrent layers and random numbers, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import acl
from acl import ops

slow = pytest.mark.slow


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def whole(most, *shape):
    return np.random.default_rng(shape).integers(0, most, shape)


def stable_order(x, descending):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, kind="stable")


def check_sort(ctx, length, k, descending, dtype="float32"):
    x = (noise(3, length) * 4).round().clip(-100, 100)
    if dtype.startswith("float"):
        x[0, ::5], x[1, ::7], x[1, 1::7] = np.nan, -np.inf, -0.0
    x = x.astype(np.int64).astype(dtype) if "int" in dtype else x.astype(dtype)
    found = ops.argsort(ctx.tensor(x), descending=descending, k=k).numpy()
    assert_array_equal(found, stable_order(x, descending)[:, :k], strict=True)


@pytest.mark.parametrize(("length", "k"), [(2, 1), (16, 16), (17, 0), (33, 33), (1025, 5), (5000, 2100)])
def test_a_sort_is_stable_and_puts_nan_last(ctx, length, k):
    check_sort(ctx, length, k, True)


@slow
@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "uint16", "int32", "int64", "uint64"])
def test_a_sort_of_each_type(ctx, dtype):
    check_sort(ctx, 100, 100, False, dtype)


@slow
def test_a_sort_across_rows_of_a_view(ctx):
    x = noise(40, 9)
    assert_array_equal(ops.sort(ctx.tensor(x)[::-1, 1::2], 0, k=3).numpy(), np.sort(x[:, 1::2], 0)[:3])


@slow
def test_one_plan_sorts_a_band_of_lengths(ctx):
    top = acl.fuse(lambda x: ops.sort(x, descending=True))
    top.compile(acl.TensorDescriptor((acl.Dim("n", min=65, max=256),), "float32"), context=ctx)
    for length in (65, 128, 129, 256):
        assert_array_equal(top(ctx.tensor(noise(length))).numpy(), np.sort(noise(length))[::-1])


def check_running_sum(ctx, length):
    x = whole(9, 2, length, 3).astype(np.float32)
    assert_array_equal(ops.cumsum(ctx.tensor(x), 1).numpy(), np.cumsum(x, 1))


@pytest.mark.parametrize("length", [1, 256, 257, pytest.param(70_000, marks=slow)])
def test_running_sums_either_side_of_a_piece(ctx, length):
    check_running_sum(ctx, length)


@slow
def test_long_sums_stay_right(ctx):
    x = ctx.tensor(np.full(10**7, 0.1, np.float32))
    assert_allclose(ops.cumsum(x).numpy()[-1], 1e6, rtol=1e-4)
    places, zeros = ctx.tensor(np.ones(10**7, np.int32)), ctx.tensor(np.zeros(2, np.float32))
    assert_allclose(ops.scatter_elements(zeros, places, x, reduction="add").numpy(), [0, 1e6], rtol=1e-4)
    assert ops.cumsum(ctx.tensor(np.ones(4096, np.float16))).numpy()[-1] == 4096


def check_scatter(ctx, reduction):
    x, updates, rows = noise(7, 3), noise(40, 3), whole(11, 40, 1) - 5
    wanted = x.copy()
    for (row,), update in zip(rows, updates, strict=True):
        combine = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}.get(reduction)
        wanted[row] = combine(wanted[row], update) if combine else update
    found = ops.scatter_nd(*map(ctx.tensor, (x, rows, updates)), reduction=reduction)
    assert_array_equal(found.numpy(), wanted)


@pytest.mark.parametrize(
    "reduction", ["none", "add", *(pytest.param(x, marks=slow) for x in ("mul", "max", "min"))]
)
def test_a_scatter_takes_equal_indices_in_order(ctx, reduction):
    check_scatter(ctx, reduction)


def test_a_scatter_out_of_range_is_an_error(ctx):
    rows = whole(7, 40, 1)
    rows[9] = 7
    with pytest.raises(IndexError, match="out of range"):
        ops.scatter_nd(*map(ctx.tensor, (noise(7, 3), rows, noise(40, 3)))).numpy()


def suppressed(boxes, scores, most, limit, floor):
    kept = []
    for place in np.argsort(-scores, kind="stable"):
        others, box = boxes[kept], boxes[place]
        shared = (np.minimum(others[:, 2:], box[2:]) - np.maximum(others[:, :2], box[:2])).clip(0).prod(1)
        union = (others[:, 2:] - others[:, :2]).prod(1) + (box[2:] - box[:2]).prod() - shared
        if scores[place] > floor and len(kept) < most and not (shared / union > limit).any():
            kept.append(place)
    return kept + [-1] * (most - len(kept))


def check_suppression(ctx, count, most):
    corners = whole(30, 2, count, 2).astype(np.float32)
    boxes, scores = np.concatenate([corners, corners + 6], 2), noise(2, 3, count)
    limit, floor = (ctx.tensor(np.float32([each])) for each in (0.3, -0.5))
    found = ops.suppress(ctx.tensor(boxes), ctx.tensor(scores), most, limit, floor).numpy()
    for image, kind in np.ndindex(2, 3):
        assert found[image, kind].tolist() == suppressed(boxes[image], scores[image, kind], most, 0.3, -0.5)


@pytest.mark.parametrize(("count", "most"), [(200, 200), (130, 7)])
def test_suppression(ctx, count, most):
    check_suppression(ctx, count, most)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(cell, ahead, r, bias, h, c):
    sums = np.split(ahead + r @ h + bias, len(bias) // len(h))
    if cell == "rnn":
        return np.tanh(sums[0]), c
    if cell == "lstm":
        c = sigmoid(sums[2]) * c + sigmoid(sums[0]) * np.tanh(sums[3])
        return sigmoid(sums[1]) * np.tanh(c), c
    (update, reset), last = map(sigmoid, sums[:2]), slice(-len(h), None)
    inner = reset * (r[last] @ h + bias[last]) if cell == "gru-after" else r[last] @ (reset * h) + bias[last]
    return (1 - update) * np.tanh(ahead[last] + inner) + update * h, c


def check_recurrence(ctx, cell, size):
    columns, lengths = size * {"rnn": 1, "lstm": 4}.get(cell, 3), np.int32([5, 0, 2])
    x, w, r = noise(5, 3, 6), noise(2, columns, 6) / 2, noise(2, columns, size) / size**0.5
    bias, h = noise(2, 2 * columns), noise(2, 3, size)
    wanted = np.zeros((7, 2, 3, size))
    for way, sample in np.ndindex(2, 3):
        state = h[way, sample].astype(float), 0
        for time in range(lengths[sample])[:: 1 - 2 * way]:
            ahead = w[way].astype(float) @ x[time, sample] + bias[way, :columns]
            state = step(cell, ahead, r[way], bias[way, columns:], *state)
            wanted[time, way, sample] = wanted[5, way, sample] = state[0]
            wanted[6, way, sample] = state[1]
    options = {"linear_before_reset": True} if cell == "gru-after" else {}
    given = map(ctx.tensor, (x, w, r, bias, h))
    found = getattr(ops, cell.removesuffix("-after"))(
        *given, lengths=ctx.tensor(lengths), direction="bidirectional", **options
    )
    assert_allclose(found.numpy(), wanted[: 6 + (cell == "lstm")], atol=2e-5)


CELLS = [("lstm", 5), ("lstm", 200), ("gru", 24), ("gru-after", 24), ("gru", 1), ("rnn", 600)]


@pytest.mark.parametrize(("cell", "size"), [("lstm", 24), *(pytest.param(*x, marks=slow) for x in CELLS)])
def test_a_recurrent_layer(ctx, cell, size):
    check_recurrence(ctx, cell, size)


@slow
def test_a_length_past_the_steps_is_an_error(ctx):
    given = map(ctx.tensor, (noise(5, 1, 6), noise(1, 4, 6), noise(1, 4, 4)))
    with pytest.raises(acl.RangeError, match="more than the steps"):
        ops.rnn(*given, lengths=ctx.tensor(np.int32([6]))).numpy()


def test_random_numbers_follow_their_seed_and_their_distribution(ctx):
    def draw(function, seed):
        return function(ctx.tensor(np.array(seed)), 100_000).numpy()

    uniform, normal = draw(ops.random_uniform, 1), draw(ops.random_normal, 1)
    assert_array_equal(uniform, draw(ops.random_uniform, 1))
    assert 0 <= uniform.min() < uniform.max() < 1
    assert_allclose(np.histogram(uniform, 10, (0, 1))[0], 10_000, rtol=0.04)
    assert_allclose(np.quantile(normal, [0.02275, 0.15866, 0.5, 0.84134, 0.97725]), range(-2, 3), atol=0.03)
    for other in draw(ops.random_normal, 2), np.roll(normal, 1):
        assert abs(np.corrcoef(normal, other)[0, 1]) < 0.015


@slow
@pytest.mark.parametrize("name", ["tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"])
def test_trigonometry(ctx, name):
    x = np.float32([*np.linspace(-3, 3, 61), np.inf, np.nan])
    with np.errstate(all="ignore"):
        assert_allclose(getattr(ops, name)(ctx.tensor(x)).numpy(), getattr(np, name)(x.astype(float)), 2e-6)


@slow
@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64"])
def test_shifts_by_any_count(ctx, dtype):
    x, counts = (whole(200, 70) - 100).astype(dtype), np.arange(70).astype(dtype)
    for name in ("left_shift", "right_shift"):
        assert_array_equal(
            getattr(ops, name)(ctx.tensor(x), ctx.tensor(counts)).numpy(), getattr(np, name)(x, counts)
        )
