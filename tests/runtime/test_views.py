"""Views, against NumPy's."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from runtime.support import assert_equal, square

import acl


def draw_shape(data, size):
    shape = []
    for _ in range(data.draw(st.integers(0, 3))):
        shape.append(data.draw(st.sampled_from([n for n in range(1, 7) if size % n == 0])))
        size //= shape[-1]
    return (*shape, data.draw(st.sampled_from([size, -1])))


def take_step(data, t, x):
    step = data.draw(st.sampled_from(["index", "transpose", "reshape", "broadcast"]))
    if step == "index":
        key = data.draw(arrays.basic_indices(x.shape, max_dims=6, allow_newaxis=True))
        items = key if isinstance(key, tuple) else (key,)
        return t[key], x[items if ... in items else (*items, ...)]
    if step == "transpose":
        axes = data.draw(st.permutations(range(x.ndim)))
        return t.transpose(axes), x.transpose(axes)
    if step == "broadcast":
        shape = [2, *(3 if extent == 1 else extent for extent in x.shape)][-6:]
        return t.broadcast_to(shape), np.broadcast_to(x, shape)
    shape = draw_shape(data, x.size)
    try:
        reshaped = np.reshape(x, shape, copy=False)
    except ValueError:
        with pytest.raises(acl.InvalidArgumentError, match=r"copy\(\) it first"):
            t.reshape(shape)
        return t, x
    return t.reshape(shape), reshaped


@settings(max_examples=300)
@given(shape=arrays.array_shapes(min_dims=0, max_dims=4, min_side=1, max_side=6), data=st.data())
def test_chains_of_views_match_numpy(each, shape, data):
    base = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    t, x = each.tensor(base), base
    for _ in range(4):
        t, x = take_step(data, t, x)
        assert t.descriptor == acl.TensorDescriptor(x.shape, x.dtype, x.strides)
        assert not x.size or t.offset == x.ctypes.data - base.ctypes.data
        assert_equal(t, x)


def test_views_share_memory_and_take_none(fresh):
    t = fresh.tensor(square())
    used = fresh.memory_used
    view = t.reshape(2, 4, 8).mT[1]
    assert fresh.memory_used == used
    t[4] = 5
    assert_equal(view[:, 0], np.full(8, 5))


def test_iteration_gives_rows(ctx):
    t = ctx.tensor(square())
    assert_equal([row.numpy() for row in t], square())
    with pytest.raises(TypeError, match="no length"):
        list(t[0, 0])


def test_a_step_beyond_any_address_picks_one_row(ctx):
    assert_equal(ctx.tensor(square())[:: 1 << 70], square()[:1])


@pytest.mark.parametrize("key", [8, -9, (0, 0, 0), (..., ...), [0, 1], True, 1.0, np.s_[::0], "a"], ids=str)
def test_bad_indices(ctx, key):
    with pytest.raises(IndexError) as caught:
        ctx.tensor(square())[key]
    assert isinstance(caught.value, acl.AclError)


def test_bad_views(ctx):
    t = ctx.tensor(square())
    for view, message in (
        (lambda: t.reshape(3, -1), "cannot reshape"),
        (lambda: t.reshape(-1, -1), "cannot reshape"),
        (lambda: t.transpose(0, 0), "not an order"),
        (lambda: t.broadcast_to((8, 9)), "cannot broadcast"),
        (lambda: t[square() > 0], "cannot index with an array; use"),
        (lambda: t[0].mT, "two dimensions"),
        (lambda: t[(None,) * 5], "at most 6"),
    ):
        with pytest.raises(acl.InvalidArgumentError, match=message):
            view()
