"""Models with 4-bit and 8-bit weights and float activations, against onnxruntime."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import acl
from acl.onnx._model import Model
from tests.onnx.support import assert_agrees, expected, kinds, model, noise

slow = pytest.mark.slow
INT4, UINT4 = ml_dtypes.int4, ml_dtypes.uint4


def codes(dtype, *shape, seed=0):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max + 1, shape).astype(dtype)


def check(ctx, source, feed, wanted_kinds=None, tolerance=1e-5, **options):
    if wanted_kinds is not None:
        assert kinds(Model.load(source).graph) == wanted_kinds
    results = acl.onnx.Session(source, context=ctx, **options).run(None, feed)
    assert_agrees(results, expected(source, feed), tolerance)


def n_bits(k, n, bits, block, zero=None, **changes):
    blocks = -(-k // block)
    arrays = {"b": codes(np.uint8, n, blocks, block * bits // 8), "s": noise(n * blocks), "bias": noise(n)}
    if zero:
        arrays["z"] = codes(np.uint8, n, -(-blocks * bits // 8)) if zero == "packed" else noise(n, blocks) + 8
    text = f"""(float[r, 2, {k}] x) => (float[r, 2, {n}] y) {{
        y = com.microsoft.MatMulNBits <K={k}, N={n}, bits={bits}, block_size={block}>
            (x, b, s, {"z" if zero else '""'}, "", bias) }}"""
    return model(text, 21, **arrays | changes)


def fed(source, *names):
    """The model with these initializers as inputs, and their values."""
    feed = {}
    for each in [x for x in source.graph.initializer if x.name in names]:
        feed[each.name] = acl.onnx._tensors.read_tensor(each, None)
        source.graph.input.append(helper.make_tensor_value_info(each.name, each.data_type, each.dims))
        source.graph.initializer.remove(each)
    return feed


@pytest.mark.parametrize(
    "form",
    [
        (72, 37, 4, 32, "packed"),
        *(
            pytest.param(each, marks=slow)
            for each in [(40, 5, 4, 16), (300, 33, 8, 128, "packed"), (96, 8, 4, 32, "float"), (96, 8, 2, 32)]
        ),
    ],
)
def test_matmul_n_bits(ctx, form):
    check(ctx, n_bits(*form), {"x": noise(2, 2, form[0])}, ["acl.WeightProduct", "Add"])


@slow
def test_matmul_n_bits_in_f16_and_with_weights_that_are_inputs(ctx):
    source, feed = n_bits(72, 37, 4, 32, "packed"), {"x": noise(9, 2, 72)}
    check(ctx, source, feed, tolerance=2e-3, precision="f16")
    check(ctx, source, feed | fed(source, "b", "z"), ["com.microsoft.MatMulNBits"])


@slow
def test_weights_stay_small_and_serve_every_plan(fresh):
    source = n_bits(2048, 1024, 4, 32, "packed")
    session = acl.onnx.Session(source, context=fresh)
    for rows in 1, 2:
        session.run(None, {"x": noise(rows, 2, 2048)})
    assert session.plan_count == 2
    assert fresh.memory_used + session.memory_shared < 1.1 * source.ByteSize()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"s": noise(5)}, r"scales has the shape \(5,\)"), ({"b": codes(np.uint8, 9)}, "B has")],
)
def test_matmul_n_bits_with_too_few_numbers(ctx, changes, cause):
    with pytest.raises(acl.onnx.ModelError, match=cause):
        acl.onnx.Session(n_bits(64, 4, 4, 32, **changes), context=ctx)


@pytest.mark.parametrize(
    ("dtype", "attributes", "shape", "bits"),
    [
        (INT4, "<axis=0, block_size=32>", (3, 7), 4),
        pytest.param(np.uint8, "<axis=1>", (7,), 8, marks=slow),
        pytest.param(np.int8, "<axis=0>", (73,), 8, marks=slow),
        pytest.param(UINT4, "", (), 4, marks=slow),
    ],
)
def test_a_product_with_dequantised_constants(ctx, dtype, attributes, shape, bits):
    text = f"""(float[r, 73] x) => (float[r, 7] y, float[r, 7] again) {{
        w = DequantizeLinear {attributes} (q, s, z)
        y = MatMul(x, w)
        turned = Transpose(w)
        again = Gemm <transB=1> (x, turned, bias) }}"""
    source = model(text, 21, q=codes(dtype, 73, 7), s=noise(*shape), z=codes(dtype, *shape), bias=noise(7))
    check(ctx, source, {"x": noise(3, 73)}, ["acl.WeightProduct", "acl.WeightProduct", "Add"])
    first, second = (node.attributes["weights"] for node in Model.load(source).graph.nodes[:2])
    assert first is second
    assert first.descriptor.format.startswith(f"int{bits}")


@pytest.mark.parametrize(
    ("dtype", "bits", "has_zero", "axis"),
    [
        (UINT4, 4, False, 1),
        *(
            pytest.param(*each, marks=slow)
            for each in [
                (INT4, 4, True, 0),
                (np.uint8, 4, True, 1),
                (np.uint8, 4, False, 1),
                (np.uint8, 8, True, 1),
            ]
        ),
    ],
)
def test_gather_block_quantized(ctx, dtype, bits, has_zero, axis):
    share, count = 8 // bits if dtype is np.uint8 else 1, (2, 48) if axis == 0 else (20, 3)
    arrays = {"q": codes(dtype, 20, 48 // share), "s": noise(*count)}
    arrays |= {"z": codes(dtype, count[0], -(-count[1] // share))} if has_zero else {}
    text = f"""(int64[r, 2] i) => (float[r, 2, 48] y) {{
        y = com.microsoft.GatherBlockQuantized <block_size=16, quantize_axis={axis}, bits={bits}>
            (q, i, s{", z" * has_zero}) }}"""
    source, feed = model(text, 21, **arrays), {"i": np.array([[0, 19], [-1, 7]])}
    check(ctx, source, feed, ["acl.WeightGather"])
    assert not acl.onnx.Session(source, context=ctx).run(None, {"i": np.array([[20, -21]])})[0].any()
    if has_zero:
        check(ctx, source, feed | fed(source, "s"), ["com.microsoft.GatherBlockQuantized"])


@slow
def test_activations_saturate_in_4_bits(ctx):
    text = "(float[9] x) => (float[9] y) { q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) }"
    source = model(text, 21, s=0.5, z=np.array(-2, INT4))
    check(ctx, source, {"x": np.array([-9, -3.25, -3, -0.25, 0.25, 0.75, 4.25, 4.75, 99], "f4")}, tolerance=0)
