"""Random graphs, shapes, broadcasts and layouts against NumPy.

ACL_TEST_GRAPHS sets how many are run, and ACL_TEST_SEED the first seed.
"""

import os
from functools import partial

import numpy as np
import pytest
from fusion.graphs import Graph
from fusion.support import expected_of, steps_of
from reference import Guarded, wide

import acl

SHARES = 6


def placed(ctx, array, rng):
    if array.dtype.kind != "f" or array.ndim < 2 or rng.random() < 0.5:
        tensor = ctx.tensor(array)
    else:
        offset, padding = rng.choice([16, 16, 3]), rng.choice([0, 1, 8])
        tensor = Guarded(ctx, array, transposed=rng.random() < 0.3, padding=padding, offset=offset).tensor
    return acl.constant(tensor) if rng.random() < 0.2 else tensor


def check_graph(ctx, seed):
    graph = Graph(seed)
    rng, arrays = graph.rng, list(graph.arrays.values())
    expected = expected_of(graph.function, *arrays)
    outs = [
        Guarded(
            ctx,
            np.full(np.shape(y) or 1, np.nan, graph.dtype.numpy),
            transposed=np.ndim(y) > 1 and rng.random() < 0.2,
            padding=rng.choice([0, 0, 3]),
        )
        for y in expected
    ]
    out = [each.tensor if np.ndim(y) else each.tensor[0] for each, y in zip(outs, expected, strict=True)]
    try:
        acl.fuse(partial(graph.function, acl.ops))(*(placed(ctx, x, rng) for x in arrays), out=out)
        bound = 2e-4 if graph.dtype == "float32" else 3e-2
        for each, y in zip(outs, expected, strict=True):
            np.testing.assert_allclose(wide(each.read()).reshape(np.shape(y)), y, rtol=bound, atol=bound)
    except Exception as error:
        error.add_note(f"seed {seed}:\n{graph}")
        raise


@pytest.mark.parametrize("share", range(SHARES))
def test_results_agree_with_numpy(quick, gpu, share):
    first = int(os.environ.get("ACL_TEST_SEED", "0"))
    count = int(os.environ.get("ACL_TEST_GRAPHS", "12" if quick.device.is_cpu else "120"))
    for seed in range(first + share, first + count, SHARES):
        check_graph(gpu if seed % 2 else quick, seed)


def test_every_kernel_reads_only_what_is_written_before_it(either):
    for seed in range(1000, 1100):
        graph = Graph(seed, 30 if seed % 5 == 0 else None)
        layouts = [acl.TensorDescriptor(x.shape, x.dtype) for x in graph.arrays.values()]
        written = {f"input {i}" for i in range(len(layouts))}
        for step in steps_of(either, graph.function, *layouts):
            assert written.issuperset(step.reads), graph
            assert written.isdisjoint(step.writes) or "concat" in str(graph), graph  # whose parts share one
            written.update(step.writes)
            for launch in step.recipe.launches:
                assert launch.argument_bytes <= 1024, graph
        assert written.issuperset(f"output {i}" for i in range(len(graph.results))), graph
