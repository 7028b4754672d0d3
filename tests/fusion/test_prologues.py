"""Work before a small product, in the product's kernel. Without tensor cores, mma.sync is emulated."""

import dataclasses
from functools import partial

import numpy as np
import pytest
from fusion.support import assert_matches, check, expected_of, steps_of
from reference import random

import acl
from acl import ops
from acl.kernels.gemm.panel import _family

# Lane 4 * r + q holds k = 2 * q and the next, and those 8 further on, of rows r and r + 8 and of column r.
EMULATION = """
#define HALF(word, i) ({widened})
#define multiply(sum, left, right) {{ \\
    const int me = get_local_id(0), first = me / 32 * 32; \\
    lefts[me] = left; rights[me] = right; barrier(CLK_LOCAL_MEM_FENCE); \\
    for (int e = 0; e < 32; e++) {{ \\
        const uint4 a = lefts[first + lane / 4 * 4 + e / 8]; \\
        const uint2 b = rights[first + (lane % 4 * 2 + e % 2) * 4 + e / 8]; \\
        const uint4 both = e & 2 ? (uint4)(a.y, a.w, b) : (uint4)(a.x, a.z, b); \\
        const int i = e / 4 % 2; \\
        sum[e % 4] += HALF(both.x, i) * HALF(both.z, i) + HALF(both.y, i) * HALF(both.w, i); \\
    }} \\
    barrier(CLK_LOCAL_MEM_FENCE); }}
INLINE float widened(const ushort bits) {{ return vload_half(0, (const private half *)&bits); }}
"""
WIDENED = {"float16": "widened(word >> 16 * i)", "bfloat16": "as_float(word >> 16 * i << 16)"}


@pytest.fixture(scope="module")
def cores(ctx):
    if _family.PanelFamily().is_default_on(ctx.device):
        yield ctx
        return
    launch = _family.GemmWriter.launch

    def with_exchange(*arguments):
        made = launch(*arguments)
        arrays = "local uint4 lefts[256]; local uint2 rights[256]; local union {"
        return dataclasses.replace(made, source=made.source.replace("local union {", arrays))

    with pytest.MonkeyPatch.context() as patch, acl.create_context() as context:
        context._engine.info = dataclasses.replace(
            context.device, is_cpu=False, vendor="", max_work_group_size=256, compute_units=128
        )
        patch.setattr(_family, "mma_functions", lambda dtype: EMULATION.format(widened=WIDENED[dtype]))
        patch.setattr(_family.GemmWriter, "launch", with_exchange)
        patch.setattr(_family.PanelFamily, "objections", lambda *_: iter(()))
        patch.setattr(_family.PanelFamily, "is_default_on", lambda *_: True)
        patch.setattr(_family.PanelFamily, "trial", None)
        yield context


def encoder(o, x, r, w, gain):
    normed = (
        (o.layer_norm(x + r) * gain + 0.5).astype(x.dtype) if o is ops else o.layer_norm(x + r) * gain + 0.5
    )
    return normed, o.relu(normed @ w.T * 0.25)


def excite(o, x, gate, w):
    return (x * gate) @ w.T - 1


def names(compiled):
    return [each.name for each in compiled.kernels]


@pytest.mark.parametrize(
    ("m", "n", "k", "dtype"),
    [
        (21, 75, 136, "float16"),
        pytest.param(32, 128, 384, "bfloat16", marks=pytest.mark.slow),
        pytest.param(5, 20, 1152, "float16", marks=pytest.mark.slow),
    ],
)
def test_a_norm_shares_the_kernel_of_its_product(cores, m, n, k, dtype):
    x, r, w = (random(shape, dtype, seed) for seed, shape in enumerate([(m, k), (m, k), (n, k)]))
    compiled = check(cores, encoder, x, r, w / w.dtype.type(k**0.5), random(k))
    assert names(compiled) == ["gemm_panel"]


def test_a_gate_shares_it_at_many_sizes_and_no_nan_spreads(cores):
    images, w = acl.Dim("images", min=2, max=3), random((24, 40), "float16") / np.float16(8)
    fused, weight = acl.fuse(partial(excite, ops)), acl.constant(cores.tensor(w))
    described = (acl.TensorDescriptor((images, *shape, 40), "float16") for shape in [(3, 3), (1, 1)])
    assert names(fused.compile(*described, weight)) == ["gemm_panel"]
    for count in 2, 3:
        x, gate = random((count, 3, 3, 40), "float16"), random((count, 1, 1, 40), "float16", 1)
        x[0, 1, 1, 39], x[-1, 2, 2, 0] = np.nan, np.inf
        result = fused(cores.tensor(x), cores.tensor(gate), weight).numpy()
        assert_matches(result, expected_of(excite, x, gate, w), 4e-3)


@pytest.mark.parametrize(
    "function",
    [
        lambda o, x, w: (y := o.layer_norm(x)) @ w + y,
        lambda o, x, w: (y := o.layer_norm(x)) @ y,
        lambda o, x, w: o.layer_norm(x).T @ w,
        lambda o, x, w: o.softmax(x, 0) @ w,
        lambda o, x, w: (y := o.layer_norm(x), y[:16] @ w),
    ],
)
def test_work_that_crosses_work_groups_keeps_its_kernel(cores, function):
    steps = steps_of(cores, function, (32, 32), (32, 32), dtype="float16")
    assert [step.prologue for step in steps] == [None, None]


def test_a_large_product_keeps_its_own_family(ctx):
    def function(o, x, w):
        return o.layer_norm(x) @ w.T

    with acl.create_context() as large_gpu:
        facts = {
            "sm_version": 80,
            "compute_units": 108,
            "max_work_group_size": 1024,
            "local_memory": 48 << 10,
        }
        large_gpu._engine.info = dataclasses.replace(ctx.device, is_cpu=False, vendor="", **facts)
        steps = [steps_of(large_gpu, function, (m, 384), (1536, 384), dtype="float16") for m in (128, 4096)]
    assert [*map(len, steps)] == [1, 2]
