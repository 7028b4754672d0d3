"""Fused functions across queues, over many runs and over many shapes."""

import gc
import tracemalloc

import numpy as np
from fusion.support import steps_of
from reference import random

import acl


def two_kernels(x, w):
    return x + (x * w).max(0) + x.min(1, keepdims=True) * 0


def test_each_run_waits_for_the_one_before_on_another_queue(quick):
    function = acl.fuse(two_kernels)
    x, w = quick.tensor(np.ones((512, 1024), np.float32)), quick.tensor(np.ones(1024, np.float32))
    with quick.create_queue() as first, quick.create_queue() as second:
        for queue in [first, second] * 10:
            x = function(x, w, queue=queue)
        assert (x.numpy() == 2**20).all()


def test_new_constants_functions_and_queues_leave_nothing_behind(quick):
    x, values = quick.tensor(random((8, 16))), random(16)
    kept = acl.fuse(lambda x, w: two_kernels(x, -w))

    def held_after(rounds):
        for _ in range(rounds):
            with quick.create_queue() as queue:
                kept(x, acl.constant(quick.tensor(values)), queue=queue)
            acl.fuse(lambda x: -x)(x).numpy()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    held_after(1)
    tracemalloc.start()
    try:
        before = held_after(50)
        assert held_after(100) - before < 100 * 500
    finally:
        tracemalloc.stop()


def test_many_batch_sizes_share_a_handful_of_programs(either):
    def function(o, x):
        return o.layer_norm(o.gelu(x) + x)

    steps = [step for m in range(1, 65) for step in steps_of(either, function, (m, 96))]
    assert len({launch.source for step in steps for launch in step.recipe.launches}) <= 4
