"""One row times weights, with the work before it in one kernel. Any device runs it; NVIDIA chooses it."""

import dataclasses

import numpy as np
import pytest
from fusion.support import check, steps_of
from reference import random

import acl
from acl import ops
from acl.kernels._family import EARLIER_RESULTS
from acl.kernels.gemm.gemv import GemvFamily

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def gpu(ctx):
    if GemvFamily().is_default_on(ctx.device):
        yield ctx
        return
    with pytest.MonkeyPatch.context() as patch, acl.create_context() as context:
        facts = {"max_work_group_size": 256, "local_memory": 48 << 10, "compute_units": 4, "vendor": ""}
        context._engine.info = dataclasses.replace(context.device, is_cpu=False, **facts)
        patch.setattr(GemvFamily, "is_default_on", lambda *_: True)
        yield context


def normed(o, x, r, w):
    y = o.rms_norm(x + r)
    return x + r, (y.astype(x.dtype) if o is ops else y) @ w.T


def gated(o, x, r, w):
    return (o.silu(x) * r) @ w.T + 1


@pytest.mark.parametrize(
    ("function", "n", "k", "dtype"),
    [
        (normed, 301, 584, "float16"),
        pytest.param(normed, 4500, 2048, "bfloat16", marks=slow),
        pytest.param(normed, 9, 4100, "float32", marks=slow),
        pytest.param(gated, 130, 11008, "float16", marks=slow),
        pytest.param(gated, 1, 8, "float16", marks=slow),
    ],
)
def test_the_row_is_made_in_the_kernel_of_its_product(gpu, function, n, k, dtype):
    x, r, w = (random(shape, dtype, seed) for seed, shape in enumerate([(1, k), (1, k), (max(n, 2), k)]))
    compiled = check(gpu, function, x, r, w / w.dtype.type(k**0.5))
    assert [each.name for each in compiled.kernels] == ["gemv"]


def test_a_nan_among_the_weights_spoils_only_its_own_column(gpu):
    x, r, w = random((1, 584), "float16"), random((1, 584), "float16", 1), random((301, 584), "float16", 2)
    w[7, 583], w[300, 0] = np.nan, np.inf
    _, result = acl.fuse(lambda *given: normed(ops, *given))(*map(gpu.tensor, (x, r, w)))
    assert np.flatnonzero(~np.isfinite(result.numpy())).tolist() == [7, 300]


@pytest.mark.parametrize(("weights", "is_early"), [(lambda w: w, True), (lambda w: w * w, False)])
def test_only_weights_that_no_kernel_writes_are_read_early(gpu, weights, is_early):
    *_, step = steps_of(gpu, lambda o, x, w: x @ weights(w).T, (1, 512), (256, 512), dtype="float16")
    (launch,) = step.recipe.launches
    assert (launch.name, EARLIER_RESULTS in launch.source) == ("gemv", is_early)


def test_a_bare_row_can_still_be_tuned(gpu):
    x, w = gpu.tensor(random((1, 584), "float16")), gpu.tensor(random((301, 584), "float16"))
    with acl.tuning.record_shapes(gpu) as problems:
        assert [each.name for each in acl.fuse(lambda x, w: x @ w.T).compile(x, w).kernels] == ["gemv"]
        acl.fuse(lambda x, w: normed(ops, x, x, w)).compile(x, w[:300])
    assert [(each.m, each.n, each.k) for each in problems] == [(1, 301, 584)]
