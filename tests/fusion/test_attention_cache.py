"""What a key-value cache needs of attention: a length, and heads of keys that several of queries share."""

import dataclasses

import numpy as np
import pytest
from reference import assert_close, random, wide

import acl
from acl import ops
from acl.fusion import ClWorkloadRuntime, GpuWorkloadContext, GpuWorkloadSketch

KEYS = 200


def operands(queries, dtype="float32", size=32):
    shapes = (2, 6, queries, size), (2, 2, KEYS, size), (2, 2, KEYS, size), (queries, KEYS)
    return [random(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def expected(q, k, v, mask=0.0, lengths=(KEYS, KEYS), causal=False):
    result, queries = np.zeros(q.shape), q.shape[-2]
    for item, length in enumerate(lengths):
        keys, values = (wide(x[item, :, :length]).repeat(3, 0) for x in (k, v))
        weights = np.exp(wide(q[item]) @ keys.mT / q.shape[-1] ** 0.5)
        weights *= np.exp(wide(np.broadcast_to(mask, (queries, KEYS))[:, :length]))
        if causal:
            weights *= np.tri(queries, length, length - queries)
        result[item] = weights @ values / np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    return result


def stale(q, k, v, mask, lengths):
    k, v, mask = k.copy(), v.copy(), mask.copy()
    for item, length in enumerate(lengths):
        k[item, :, length:] = v[item, :, length:] = np.nan
    mask[:, max(lengths) :] = np.nan
    return q, k, v, mask


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("queries", "dtype", "size"), [(1, "float16", 32), (3, "float32", 21), (70, "float16", 32)]
)
def test_nothing_past_the_length_is_read(ctx, queries, dtype, size, causal):
    arrays = operands(queries, dtype, size)
    for lengths in (0, 1), (2, 63), (64, 65), (129, 128), (KEYS, KEYS - 1):
        tensors = map(ctx.tensor, stale(*arrays, lengths))
        result = ops.attention(*tensors, key_length=ctx.tensor(np.int32(lengths)), causal=causal)
        assert_close(result.numpy(), expected(*arrays, lengths, causal))


@pytest.mark.parametrize("queries", [3, 70])
def test_a_length_that_is_an_int(ctx, queries):
    arrays = operands(queries, "float16")
    for length in 0, 2, 131, KEYS:
        tensors = map(ctx.tensor, stale(*arrays, (length, length)))
        result = ops.attention(*tensors, key_length=length, causal=True)
        assert_close(result.numpy(), expected(*arrays, (length, length), causal=True))


def test_as_written_for_other_gpus(ctx):
    arrays, lengths = operands(3), (2, 77)
    with acl.create_context(device=ctx.cl_dev) as other:
        other._engine.info = dataclasses.replace(other.device, is_cpu=False, vendor="", sm_version=0)
        tensors = map(other.tensor, (*stale(*arrays, lengths), np.uint8(lengths)))
        assert_close(ops.attention(*tensors, causal=True).numpy(), expected(*arrays, lengths, causal=True))


def test_a_length_that_a_fused_function_computes(ctx):
    @acl.fuse
    def step(q, k, v, position):
        return ops.attention(q, k, v, key_length=position + 1, causal=True)

    arrays = operands(1)[:3]
    for position in 0, 17, KEYS - 1:
        result = step(*map(ctx.tensor, arrays), ctx.tensor(np.array(position)))
        assert_close(result.numpy(), expected(*arrays, lengths=[position + 1] * 2))


def test_a_length_in_a_sketch(ctx):
    arrays = [*operands(1)[:3], np.array([17])]
    sketch = GpuWorkloadSketch(workload := GpuWorkloadContext(ctx))
    tensors = [*map(ctx.tensor, arrays), ctx.tensor(np.zeros_like(arrays[0]))]
    q, k, v, length, out = infos = [workload.create_tensor_info(each.descriptor) for each in tensors]
    sketch.output(ops.attention.create_op(sketch, q, k, v, key_length=length), out)
    pack = ctx.create_tensor_pack()
    for info, tensor in zip(infos, tensors, strict=True):
        pack.add(tensor, info.id)
    ClWorkloadRuntime(sketch).run(ctx.create_queue(), pack)
    assert_close(tensors[-1].numpy(), expected(*arrays[:3], lengths=(17, 17)))


@pytest.mark.parametrize("queries", [1, 70])
def test_a_length_out_of_range_is_an_error(ctx, queries):
    q, k, v = map(ctx.tensor, operands(queries, "float16")[:3])
    for length in -1, KEYS + 1, 2**32 + 5, -(2**32):
        with pytest.raises(acl.RangeError, match="attention: key_length is negative, or greater"):
            ops.attention(q, k, v, key_length=ctx.tensor(np.array([5, length]))).numpy()
        with pytest.raises(ValueError, match=f"key_length is {length}; expected 0 to {KEYS}"):
            ops.attention(q, k, v, key_length=length)


def test_with_no_keys_the_length_must_be_zero(ctx):
    q, k, v = map(ctx.tensor, operands(1)[:3])
    k, v = k[:, :, :0], v[:, :, :0]
    assert not ops.attention(q, k, v, key_length=ctx.tensor(np.array([0]))).numpy().any()
    with pytest.raises(acl.RangeError, match="key_length"):
        ops.attention(q, k, v, key_length=ctx.tensor(np.array([1]))).numpy()


def test_lengths_and_heads_that_do_not_fit_are_refused(ctx):
    q, k, v = map(ctx.tensor, operands(1)[:3])
    with pytest.raises(ValueError, match=r"key_length has the shape \(6,\)"):
        ops.attention(q, k, v, key_length=ctx.tensor(np.arange(6)))
    for wrong in 2.0, ctx.tensor(np.float32([2])):
        with pytest.raises(TypeError, match="key_length"):
            ops.attention(q, k, v, key_length=wrong)
    with pytest.raises(ValueError, match="2 heads of keys do not divide 5"):
        ops.attention(q[:, :5], k, v)


def test_shared_heads_need_no_copy_and_no_further_axis(ctx):
    arrays = operands(3)[:3]
    tensors = [ctx.tensor(each[:, None, None]) for each in arrays]
    with acl.fuse(lambda *tensors: ops.attention(*tensors)).compile(*tensors) as compiled:
        assert (len(compiled.kernels), compiled.scratch_bytes) == (1, 0)
        assert_close(compiled(*tensors).numpy()[:, 0, 0], expected(*arrays))


@pytest.mark.parametrize(
    ("axis", "is_free"), [(2, True), (1, False), (3, False)], ids=["neighbours", "all heads in turn", "keys"]
)
def test_only_a_repeat_of_each_head_is_taken_for_sharing(ctx, axis, is_free):
    def attend(library, attention, q, k, v):
        shape = (*k.shape[:axis], 3, *k.shape[axis:])
        k, v = (library.broadcast_to(x[(*[slice(None)] * axis, None)], shape) for x in (k, v))
        return attention(q, k.reshape(2, 6, KEYS, 32), v.reshape(2, 6, KEYS, 32))

    def plain(q, k, v):
        weights = np.exp(wide(q) @ wide(k).mT / 32**0.5)
        return weights @ wide(v) / weights.sum(-1, keepdims=True)

    tensors = [ctx.tensor(each) for each in operands(3)[:3]]
    with acl.fuse(lambda *tensors: attend(ops, ops.attention, *tensors)).compile(*tensors) as compiled:
        assert (len(compiled.kernels) == 1) == is_free
        assert_close(compiled(*tensors).numpy(), attend(np, plain, *operands(3)[:3]))
