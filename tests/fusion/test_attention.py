import dataclasses

import numpy as np
import pytest
from reference import Guarded, assert_close, random, wide

import acl
from acl import ops


def expected(q, k, v, mask=None, causal=False, scale=None):
    scores = wide(q) @ wide(k).mT * (scale or q.shape[-1] ** -0.5)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + wide(mask)
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ wide(v)


def operands(queries, keys, size, value_size, dtype):
    shapes = (2, 3, queries, size), (2, 1, keys, size), (2, 1, keys, value_size)
    return [random(shape, dtype, seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    ("dtype", "size", "value_size", "mask_shape", "mask_type", "causal"),
    [
        ("float32", 5, 7, None, None, True),
        ("float16", 32, 32, (2, 1, 1), "float16", False),
        ("float16", 24, 128, (None,), "bool", False),
        ("bfloat16", 64, 40, (3, None), "float32", True),
    ],
)
def test_against_numpy(ctx, dtype, size, value_size, mask_shape, mask_type, causal):
    for queries, keys in [(3, 5), (67, 131), (131, 67)]:
        arrays = operands(queries, keys, size, value_size, dtype)
        if mask_shape:
            mask = random((*(each or queries for each in mask_shape), keys), seed=5)
            mask[..., 0] = 1
            arrays.append(mask > 0 if mask_type == "bool" else mask.astype(mask_type))
        out = Guarded(ctx, np.full((2, 3, queries, value_size), np.nan, arrays[0].dtype), padding=2)
        ops.attention(*map(ctx.tensor, arrays), causal=causal, out=out.tensor)
        assert_close(out.read(), expected(*arrays, causal=causal))


def test_as_written_for_other_gpus(ctx):
    arrays = operands(70, 21, 8, 12, "float32")
    with acl.create_context(device=ctx.cl_dev) as other:
        other._engine.info = dataclasses.replace(other.device, is_cpu=False, vendor="", sm_version=0)
        result = ops.attention(*map(other.tensor, arrays), scale=0.7, causal=True)
        assert_close(result.numpy(), expected(*arrays, causal=True, scale=0.7))


@pytest.mark.parametrize("queries", [3, 9])
def test_a_query_that_sees_no_key_gives_zeros(ctx, queries):
    arrays, mask = operands(queries, 5, 24, 128, "float16"), np.ones((queries, 5), bool)
    mask[1] = False
    result = ops.attention(*map(ctx.tensor, (*arrays, mask))).numpy()
    assert not result[:, :, 1].any()
    assert_close(result[:, :, ::2], expected(*arrays)[:, :, ::2])


@pytest.mark.parametrize("queries", [3, 9])
def test_an_infinite_last_value_stays_infinite(ctx, queries):
    q, k, v = operands(queries, 5, 24, 128, "float16")
    v[..., -1, 0] = np.inf
    result = ops.attention(*map(ctx.tensor, (q, k, v, np.ones((queries, 5), bool)))).numpy()
    assert np.isposinf(result[..., 0]).all()
    assert_close(result[..., 1:], expected(q, k, v[..., 1:]))


@pytest.mark.slow
@pytest.mark.parametrize("factors", [(0, 1, -3, 200), (0, 1, -3, 200, 0.01)], ids=["few queries", "more"])
def test_ten_million_keys(ctx, factors):
    """The scores are level, creep up, fall, and leap. Equal terms are the worst for a running sum."""
    ramp = np.linspace(0, 1, 10_000_001, dtype=np.float32)
    q = np.float32(factors)[:, None]
    k, v = ramp[:, None], np.stack([np.full_like(ramp, 0.7), ramp], 1)
    result = ops.attention(*map(ctx.tensor, (q, k, v))).numpy()
    np.testing.assert_allclose(result, expected(q, k, v), rtol=1e-5)


def test_ten_million_keys_of_16_bits(ctx):
    """Every key is the same row, so the mask alone weighs them. The first thousands are hidden."""
    keys, (q, k, v) = 10_000_001, (each[0, 0] for each in operands(3, 1, 64, 64, "float16"))
    mask = np.linspace(0, 2, keys, dtype=np.float32)
    mask[:10_000] = -np.inf
    repeated = (ctx.tensor(each).broadcast_to((keys, 64)) for each in (k, v))
    result = ops.attention(ctx.tensor(q), *repeated, ctx.tensor(mask)).numpy()
    np.testing.assert_allclose(result, np.broadcast_to(v, (3, 64)), rtol=1e-3)


def test_splitting_and_joining_heads_costs_no_kernel_and_no_scratch(ctx):
    def heads(attend, qkv):
        q, k, v = (qkv[:, :, i].transpose(0, 2, 1, 3) for i in range(3))
        return attend(q, k, v).transpose(0, 2, 1, 3).reshape(2, 40, 64)

    x = random((2, 40, 3, 4, 16), "float16")
    with acl.fuse(heads).compile(ops.attention, tensor := ctx.tensor(x)) as compiled:
        assert (len(compiled.kernels), compiled.scratch_bytes) == (1, 0)
        assert any(each in compiled.kernels[0].name for each in ("mma", "hopper")) == (
            ctx.device.sm_version >= 80
        )
        assert_close(compiled(ops.attention, tensor).numpy(), heads(expected, x))


def test_shapes_that_do_not_fit_are_refused(ctx):
    q, k, v = map(ctx.tensor, operands(3, 5, 4, 6, "float32"))
    with pytest.raises(ValueError, match=r"attention of .*\(2, 1, 5, 6\).*expected"):
        ops.attention(q, v, k)
    with pytest.raises(ValueError, match="broadcast"):
        ops.attention(q, k, v, q)
