"""Making quantised weights, and using them through every face."""

import gc

import gguf
import ml_dtypes
import numpy as np
import pytest
from quantized.weights import FORMATS, gguf_blocks, weights
from reference import assert_close, random, wide

import acl
from acl import ops
from acl.core import GGUF_FORMATS

slow = pytest.mark.slow
from_codes, from_gguf = acl.QuantizedTensor.from_codes, acl.QuantizedTensor.from_gguf
CODES = np.zeros((4, 64), np.uint8)


@pytest.mark.parametrize("name", [pytest.param(x, marks=[slow] * (x not in GGUF_FORMATS)) for x in FORMATS])
def test_every_format_decodes_bit_for_bit(ctx, name):
    q, values = weights(ctx, name, (37, 512))
    np.testing.assert_array_equal(q.dequantize().numpy(), values)


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_weights_are_about_as_small_as_in_the_file(name):
    block, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name.upper()]]
    assert acl.QuantizedDescriptor((1000, 768), name).nbytes <= 1.06 * 1000 * 768 // block * size


def test_nothing_is_expanded_or_kept_twice(fresh, tmp_path, monkeypatch):
    monkeypatch.setattr("acl.runtime._packing._PIECE_BYTES", 1 << 18)
    raw, values = gguf_blocks("q4_0", (2000, 1024))
    raw.tofile(tmp_path / "weights")
    mapped = np.memmap(tmp_path / "weights", np.uint8, "r")
    q = from_gguf(fresh, mapped, gguf.GGMLQuantizationType.Q4_0, values.shape)
    tied = acl.fuse(lambda ids: ops.gather(q, ids) @ q.T)
    for ids in [-1], [1999, 0, 5] * 5:
        assert_close(tied(fresh.tensor(np.array(ids))).numpy(), wide(values[ids]) @ values.T)
        gc.collect()
        assert fresh.memory_used < 1.1 * raw.size


@pytest.mark.parametrize(
    ("dtype", "zero"), [(np.uint8, 0), (np.uint8, 255), (np.int8, -128), (np.int8, 127), (np.int8, 0)]
)
def test_zero_points_at_the_ends_of_their_type(ctx, dtype, zero):
    codes = np.arange(768).reshape(3, 256).astype(dtype)
    q, values = from_codes(ctx, codes, 0.5, zero), (wide(codes) - zero) / 2
    np.testing.assert_array_equal(q.numpy(), values)
    np.testing.assert_array_equal((ctx.tensor(np.ones(256, "f4")) @ q.T).numpy(), values.sum(1))


@slow
@pytest.mark.parametrize(
    ("shape", "axis", "block"),
    [
        ((5, 7), 0, None),
        ((5, 7), 1, None),
        ((7,), 0, None),
        ((9, 7), 0, 2),
        ((2, 50, 3), 1, 24),
        ((2, 3, 5), 1, None),
    ],
)
def test_scales_along_any_axis(ctx, shape, axis, block):
    rng, others = np.random.default_rng(0), [each for each in range(len(shape)) if each != axis]
    codes = rng.integers(-8, 8, shape).astype(ml_dtypes.int4)
    count = [-(-n // block) if at == axis else n for at, n in enumerate(shape)] if block else [shape[axis]]
    scale, zero = random(count), rng.integers(-8, 8, count, np.int8)
    q = from_codes(ctx, codes, scale, zero, block=block, axis=axis)
    scales, zeros = (
        np.repeat(x, block, axis).take(range(shape[axis]), axis) if block else np.expand_dims(x, others)
        for x in (scale, zero)
    )
    values = (codes.astype("f4") - zeros) * scales
    np.testing.assert_array_equal(q.numpy(), values)
    for turned, expected in (q, values), (q.T, values.T):
        x = random((3, expected.shape[-min(2, q.ndim)]))
        assert_close((ctx.tensor(x) @ turned).numpy(), wide(x) @ expected)


@slow
def test_a_product_across_the_blocks(ctx):
    q, values = weights(ctx, "uint4-32", (37, 70))
    x = random((3, 37))
    for config in "quantized-tiled []", None:
        assert_close(acl.gemm(ctx.tensor(x), q, config=config).numpy(), wide(x) @ values)


def test_gemm_with_an_epilogue(ctx):
    q, values = weights(ctx, "q4_0", (40, 64))
    x, c, bias = random((3, 64)), random((3, 40), seed=1), random(40, seed=2)
    expected = np.maximum(2 * wide(x) @ values.T + c + bias, 0)
    x, c, bias = map(ctx.tensor, (x, c, bias))
    assert_close(acl.gemm(x, q.T, c, alpha=2, bias=bias, activation="relu").numpy(), expected)
    for rows in 3, acl.Dim("rows", max=4):
        a, added = (acl.TensorDescriptor((rows, n), "float32") for n in (64, 40))
        options = {"alpha": 2, "bias": bias.descriptor, "activation": "relu", "constant_rhs": True}
        gemm = acl.Gemm(ctx, a, q.T.descriptor, added, **options)
        gemm.prepare(q.T)
        assert_close(gemm(x, c=c, bias=bias).numpy(), expected)


def test_a_gemm_refuses_weights_of_another_format(ctx):
    q, other = (weights(ctx, name, (40, 64))[0] for name in ("q4_0", "q8_0"))
    x = ctx.tensor(random((1, 64)))
    for wrong in other.T, ctx.tensor(random((40, 64))).T:
        with pytest.raises(acl.InvalidArgumentError, match="q4_0"):
            acl.Gemm(ctx, x.descriptor, q.T.descriptor)(x, wrong)


def test_a_fused_function_sees_the_weights_that_it_has_now(ctx):
    layer, traces = {}, []
    feed_forward = acl.fuse(lambda x, up: x + ops.relu(x @ up.T) @ layer["down"].T)
    for seed, rows in enumerate((1, 1, 2, 3, 4, 2)):
        (up, a), (layer["down"], b) = (weights(ctx, "q4_0", x, seed) for x in ((96, 64), (64, 96)))
        x = random((rows, 64))
        assert_close(feed_forward(ctx.tensor(x), up).numpy(), x + np.maximum(wide(x) @ a.T, 0) @ b.T)
        traces.append(feed_forward.compile(ctx.tensor(x), up))
    assert [each.name.split("_")[0] for each in traces[0].kernels] == ["quantized"] * 2
    assert [each.config.family[:9] for each in traces[0].explain().kernels] == ["quantized"] * 2
    assert traces[0]._program is traces[1]._program


@slow
@pytest.mark.parametrize("rows", [1, 11, 40, 300])
def test_layers_of_mixed_formats_in_f16(ctx, rows):
    """On an NVIDIA GPU, few rows of this run as one chain."""
    shapes = {"q4_k": (512, 256), "q5_0": (512, 256), "q6_k": (256, 512)}
    (gate, a), (up, b), (down, c) = (weights(ctx, *each) for each in shapes.items())
    layer = acl.fuse(lambda x: x + (ops.tanh(x @ gate.T) * (x @ up.T)) @ down.T)
    x = random((rows, 256), "float16") / np.float16(8)
    assert_close(layer(ctx.tensor(x)).numpy(), x + (np.tanh(wide(x) @ a.T) * (wide(x) @ b.T)) @ c.T, 2e-3)


@slow
def test_any_operator_reads_the_decoded_values(ctx):
    q, values = weights(ctx, "q4_0", (40, 64))
    x, images = random((5, 64)), random((1, 4, 4, 16))
    for function, given in [
        (lambda q, x: q @ x.T, x),
        (lambda q, x: q @ x[0], x),
        (lambda q, x: x @ q[8:30].T + q.sum(1)[8:30], x),
        (lambda q, x: x[:, :40] @ q, x),
        (lambda q, x: x @ q.reshape(2, 20, 64).mT, x),
        (lambda q, x: x @ q.T.reshape(40, 64).T, x),
        (lambda q, x: ops.concat([q, x]) * 2, x),
        (lambda q, x: ops.attention(x[None], q[None], q[None]), x),
        (lambda q, x: ops.conv2d(x, q.reshape(40, 2, 2, 16)), images),
        (lambda q, x: q, x),
    ]:
        fused = acl.fuse(function)
        assert_close(
            fused(q, ctx.tensor(given)).numpy(), wide(fused(ctx.tensor(values), ctx.tensor(given)).numpy())
        )


def test_an_index_out_of_range_is_an_error(ctx):
    with pytest.raises(IndexError):
        ops.gather(weights(ctx, "q4_0", (40, 64))[0], ctx.tensor(np.array([40]))).numpy()


def test_empty_weights(ctx):
    for n, k in (0, 32), (3, 0):
        q = acl.quantize(ctx.tensor(np.zeros((n, k), "f4")), "q4_0")
        np.testing.assert_array_equal((ctx.tensor(np.ones((2, k), "f4")) @ q.T).numpy(), np.zeros((2, n)))


@pytest.mark.parametrize(
    "name", ["q4_0", *(pytest.param(x, marks=slow) for x in ("q4_1", "q5_0", "q5_1", "q8_0"))]
)
def test_quantize_rounds_as_the_gguf_package_does(ctx, name):
    w, kind = random((33, 96)), gguf.GGMLQuantizationType[name.upper()]
    w[0, :32], w[1, :32], w[2, :32] = (
        0,
        np.arange(-16, 16) / 2,
        [127, *np.arange(-15.5, 15)],
    )  # zeros, and ties
    expected = gguf.quants.dequantize(gguf.quants.quantize(w, kind), kind)
    np.testing.assert_array_equal(acl.quantize(ctx.tensor(w), name).numpy(), expected)


@slow
@pytest.mark.parametrize(
    ("name", "options", "error"),
    [
        ("iq4_nl", {}, 0.085),
        ("q4_k", {}, 0.085),
        ("q5_k", {}, 0.042),
        ("q6_k", {}, 0.021),
        ("int4", {"block": 32}, 0.105),
        ("uint4", {"block": 24, "axis": 0}, 0.085),
        ("int8", {}, 0.011),
        ("uint8", {"axis": 1}, 0.006),
    ],
)
def test_quantize_loses_what_its_steps_must(ctx, name, options, error):
    w = random((33, 512))
    w[3] = w[:, 7] = 0
    decoded = acl.quantize(ctx.tensor(w), name, **options).numpy()
    assert_close(decoded, w, error)
    assert not decoded[3].any()


@slow
def test_quantize_takes_ties_to_even_in_onnx_s_types(ctx):
    w = np.array([[7, 0.5, 1.5, 2.5, -0.5, -1.5]], np.float16)
    q = acl.quantize(ctx.tensor(w), "int4")
    assert (q.dtype, q.numpy().tolist()) == ("float16", [[7, 0, 2, 2, 0, -2]])


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e9, "too large")])
def test_quantize_refuses_what_it_cannot_hold(ctx, value, cause):
    w = random((33, 96))
    w[20, 50] = value
    with pytest.raises(acl.InvalidArgumentError, match=cause):
        acl.quantize(ctx.tensor(w), "q4_0")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda c: from_codes(c, CODES, np.ones((4, 3)), block=32), r"\(4, 3\).*need \(4, 2\)"),
        (lambda c: from_codes(c, CODES, np.ones(5)), r"\(5,\).*axis 0.*need \(4,\)"),
        (lambda c: from_codes(c, CODES, np.ones(4), np.ones(3, "u1")), "zero points have the shape"),
        (lambda c: from_codes(c, CODES, 1.0, 16, bits=4), "zero point 16 is outside uint4"),
        (lambda c: from_codes(c, CODES, 1.0, -1), "zero point -1 is outside uint8"),
        (lambda c: from_codes(c, CODES.view("i1"), 1.0, 128), "zero point 128 is outside int8"),
        (lambda c: from_codes(c, CODES.view("i1") + 8, 1.0, bits=4), "code 8 is outside int4"),
        (lambda c: from_codes(c, CODES, np.nan), "NaN"),
        (lambda c: from_codes(c, CODES, 1.0, 0.5), "zero_point must be integers"),
        (lambda c: from_codes(c, CODES, 1.0, bits=3), "4 or 8"),
        (lambda c: from_codes(c, CODES, np.ones((4, 2)), block=0), "1 or more"),
        (lambda c: from_codes(c, CODES, 1.0, dtype="int8"), "decode to"),
        (lambda c: from_gguf(c, bytes(35), "q4_0", (2, 32)), "take 36 bytes, but 35"),
        (lambda c: from_gguf(c, bytes(144), "q4_k", (8, 32)), "blocks of 256.*row of 32"),
        (lambda c: from_gguf(c, bytes(18), "q3_k", (1, 32)), "expected one of q4_0"),
        (lambda c: from_gguf(c, "text", "q4_0", (1, 32)), "bytes or an array"),
        (lambda c: acl.quantize(c.tensor(np.ones((2, 40), "f4")), "q8_0"), "row of 40"),
        (lambda c: acl.quantize(c.tensor(np.ones((2, 32), "f4")), "q8_0", block=16), "own blocks"),
        (lambda c: acl.quantize(c.tensor(np.ones((2, 32), "f4")), "int3"), "uint8"),
        (lambda c: acl.quantize(c.tensor(CODES), "q4_0"), "not uint8"),
    ],
)
def test_bad_input_names_its_cause(ctx, make, cause):
    with pytest.raises(acl.AclError, match=cause):
        make(ctx)


def test_weights_are_never_written_or_taken_for_elements(ctx):
    q, values = weights(ctx, "q4_0", (32, 32))
    plain = ctx.tensor(values)
    assert acl.constant(q) is q
    for misuse in (
        q.map,
        lambda: q[0],
        lambda: q.cl_mem,
        lambda: q.__setitem__(0, 1),
        lambda: q.__iadd__(1),
        lambda: plain.__setitem__(..., q),
        lambda: ops.relu(plain, out=q),
        lambda: acl.gemm(plain, plain, out=q),
        lambda: acl.fuse(lambda q: q.__setitem__(0, 1))(q),
        lambda: q.import_memory(values),
        lambda: acl.Activation(ctx, plain.descriptor, "relu")(q),
        lambda: ctx.create_tensor(q.descriptor),
    ):
        with pytest.raises(acl.AclError):
            misuse()
    np.testing.assert_array_equal(q.numpy(), values)
