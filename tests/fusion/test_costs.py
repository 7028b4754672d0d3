"""Grouping by cost, and concatenation with no copy."""

import numpy as np
import pytest
from fusion.support import assert_matches, check, steps_of
from reference import random

import acl
from acl import ops

LARGE = (8, 56, 56, 64)


def dense_block(o, x, w):
    x = x @ w
    for _ in range(3):
        x = o.concat([x, o.tanh(x[..., -8:] @ w)], -1)
    return x


def roll(o, x):
    x = o.concat([x[:, 2:], x[:, :2]], 1)
    return o.concat([x[:, :, -1:], x[:, :, :-1]], 2)


@pytest.mark.parametrize(
    ("function", "shapes", "reason"),
    [
        (lambda o, x, y: o.sin(o.tanh(x)) + y, [(4096, 64), (64, 4096, 64)], "worked out 64 times"),
        (lambda o, x, w: o.depthwise_conv2d(x, w).mean((1, 2)), [LARGE, (7, 7, 64)], "share their loads"),
        (lambda o, x: o.softmax(o.sin(o.pow(o.tanh(x), x))), [(64, 1 << 18)], "worked out 3 times"),
    ],
)
def test_a_costly_node_is_stored_and_the_reason_is_kept(either, function, shapes, reason):
    first, _ = steps_of(either, function, *shapes)
    assert reason in first.group.cut


def test_a_cheap_or_small_node_is_worked_out_again(either):
    assert len(steps_of(either, lambda o, x, y: o.sin(o.tanh(x)) + y, (8,), (4, 8))) == 1
    assert len(steps_of(either, lambda o, x, y: (x + 1) * y, (4096, 64), (2, 4096, 64))) == 1


def test_a_norm_is_not_cut_in_two_after_a_window(either):
    def function(o, x, w):
        return o.layer_norm(o.depthwise_conv2d(x, w), w[0, 0], w[0, 1])

    assert [bool(step.group.rows) for step in steps_of(either, function, LARGE, (7, 7, 64))] == [False, True]


def test_explain_says_why_a_result_is_stored(quick):
    x = quick.tensor(random((16, 16)))
    explanation = acl.fuse(lambda x: ops.exp(x) @ x).explain(x)
    assert [bool(each.cut) for each in explanation.kernels] == [True, False]
    assert explanation.kernels[0].cut in str(explanation)


def test_products_store_straight_into_their_concatenation(either):
    def function(o, x, w):
        return o.concat([x @ w, o.relu(x @ w.T), x.T @ w], 1)

    assert len(steps_of(either, function, (8, 8), (8, 8))) == 3
    check(either, function, random((8, 8)), random((8, 8), seed=1))


def test_a_part_that_comes_thrice_is_made_before_it_is_copied(quick):
    check(quick, lambda o, x: o.concat([y := x @ x, y.T, y], 1), random((8, 8)))


def test_an_output_may_be_the_input_in_which_a_concatenation_lies(quick):
    x = quick.tensor(values := random((64, 64)))
    acl.fuse(lambda x: x + ops.concat([x[:2], x[2:]]).T)(x, out=x)
    assert_matches(x.numpy(), values + values.T)


def test_a_growing_concatenation_copies_nothing(either):
    steps = steps_of(either, dense_block, (5, 8), (8, 8))
    assert sum(step.group.root.size for step in steps) == 5 * 32
    check(either, dense_block, random((5, 8)), random((8, 8), seed=1))


def test_a_roll_reads_its_source_in_one_way(either):
    assert len(steps_of(either, lambda o, x: roll(o, o.exp(x)), (2, 5, 7, 8))) == 1
    check(either, roll, random((2, 5, 7, 8)))
    check(either, lambda o, x: o.concat([x[3:, ::-2], x[:3, ::-2]]), random((5, 7)))
    check(either, lambda o, x: o.concat([x[3:, :2], x[:3, 2:]]), np.arange(20).reshape(5, 4))


def test_halves_are_stored_before_they_are_widened(either):
    def function(o, x, w):
        y = o.silu(o.depthwise_conv2d(x, w))
        return y * y.mean((1, 2), keepdims=True)

    first, *_ = steps_of(either, function, LARGE, (7, 7, 64), dtype="float16")
    assert [node.dtype for node in first.group.stored] == ["float16"]
