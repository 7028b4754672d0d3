"""The operators of com.microsoft on codes, and the rewrites of QDQ graphs, against onnxruntime.

Weights have 7 bits, since on some CPUs onnxruntime saturates with 8.
"""

import numpy as np
import pytest
from onnx import helper

import acl
from acl.onnx._passes import recognise_dynamic_products, run_on_integers, tabulate
from tests.onnx import support
from tests.onnx.support import assert_agrees, expected, kinds, noise, rewritten

slow = pytest.mark.slow
NUMBERS = {"sa": 0.031, "sb": 0.017, "sy": 0.043, "za": np.uint8(120), "zb": np.uint8(7), "zy": np.uint8(100)}


def model(text, **constants):
    parsed = support.model(text, 21, **NUMBERS | constants)
    parsed.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return parsed


def codes(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def weights(*shape):
    return np.random.default_rng(shape).integers(-64, 64, shape, np.int8)


def assert_same_steps(result, wanted, step=1):
    """But for the rare value so near a tie that the order of float operations decides."""
    assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
    assert len(np.unique(wanted)) > 3
    gaps = np.abs(result.astype(float) - wanted) / step
    assert gaps.max() < 1.001
    assert (gaps > 0.001).mean() < 0.02


UNARY = "(a, sa, za, sy, zy)"
BINARY = "(a, sa, za, b, sb, zb, sy, zy)"


@pytest.mark.parametrize(
    "call",
    [
        f"QLinearAdd{BINARY}",
        f"QLinearGlobalAveragePool<channels_last=0>{UNARY}",
        *(
            pytest.param(each, marks=slow)
            for each in (
                f"QLinearMul{BINARY}",
                "QLinearSigmoid(a, sa, za, fine, zero)",
                f"QLinearLeakyRelu<alpha=0.3>{UNARY}",
                "QLinearSoftmax<opset=13, axis=1>(a, sa, za, fine, zero)",
                "QLinearSoftmax<opset=11, axis=2>(a, sa, za, fine, zero)",
                f"QLinearGlobalAveragePool<channels_last=1>{UNARY}",
                f"QLinearAveragePool<kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 1, 0]>{UNARY}",
                "QLinearConcat<axis=1>(sy, zy, a, sa, za, a, sb, zb)",
                "QLinearWhere(mask, a, sa, za, b, sb, zb, sy, zy)",
            )
        ),
    ],
)
def test_operators_on_codes(load, call):
    text = f"(uint8[2,6,5,7] a, uint8[5,1] b) => (uint8[?,?,?,?] y) {{ y = com.microsoft.{call} }}"
    source = model(text, fine=1 / 256, zero=np.uint8(0), mask=noise(7) > 0)
    feed = {"a": codes(2, 6, 5, 7), "b": codes(5, 1)}
    assert_same_steps(load(source).run(None, feed)[0], expected(source, feed)[0])


def test_zero_points_that_are_left_out_are_0(load):
    text = "(uint8[2,6,5,7] a, uint8[5,1] b) => (uint8[?,?,?,?] y) {{ y = com.microsoft.QLinearAdd({}) }}"
    feed = {"a": codes(2, 6, 5, 7), "b": codes(5, 1)}
    explicit = model(text.format("a, sa, zero, b, sb, zero, sy, zero"), zero=np.uint8(0))
    (result,) = load(model(text.format('a, sa, "", b, sb, "", sy'))).run(None, feed)
    assert_same_steps(result, expected(explicit, feed)[0])


COLUMNS = {"s": np.linspace(1e-4, 1e-3, 24), "z": np.zeros(24, np.int8), "bias": noise(24)}


@pytest.mark.parametrize(
    ("result", "call"),
    [
        ("uint8", "QGemm<transB=1, alpha=0.5>(a, sa, za, wt, s, z, c, sy, zy)"),
        pytest.param("float", "QGemm(a, sa, za, w, s, z)", marks=slow),
        pytest.param("float", "MatMulIntegerToFloat(a, w, sa, s, za, zs, bias)", marks=slow),
        pytest.param("float", "DynamicQuantizeMatMul(x, w, s, z, bias)", marks=slow),
    ],
)
def test_products(load, result, call):
    given = {"w": weights(40, 24), "wt": weights(24, 40), "zs": weights(24), "c": weights(24) * np.int32(99)}
    text = f"(uint8[9,40] a, float[9,40] x) => ({result}[9,24] y) {{ y = com.microsoft.{call} }}"
    source, feed = model(text, **COLUMNS, **given), {"a": codes(9, 40), "x": noise(9, 40)}
    assert_same_steps(
        load(source).run(None, feed)[0], expected(source, feed)[0], 1 if result == "uint8" else 0.01
    )


def test_a_dynamically_quantised_layer_at_any_length(load):
    text = """(float[n,40] x) => (float[n,24] y) {
        q, scale, zero = DynamicQuantizeLinear(x)
        sums = MatMulInteger(q, w, zero, z)
        real = Cast<to=1>(sums)
        both = Mul(scale, s)
        y = Mul(real, both)
    }"""
    source = model(text, w=weights(40, 24), **COLUMNS)
    assert kinds(rewritten(source, recognise_dynamic_products))[1:] == ["com.microsoft.MatMulIntegerToFloat"]
    session = load(source)
    for x in noise(5, 40), np.abs(noise(16, 40)), np.zeros((9, 40), np.float32):
        assert_agrees(session.run(None, {"x": x}), expected(source, {"x": x}))


def qdq(middle, shape="1,8,9,9", axis=0, scale=0.002, **constants):
    """Signed activations around `middle`, which makes r from real, weight and bias."""
    text = f"""(float[{shape}] x) => (float[{",".join("?" * len(shape.split(",")))}] y) {{
        q = QuantizeLinear(x, sa, signed)
        real = DequantizeLinear(q, sa, signed)
        weight = DequantizeLinear<axis={axis}>(w, s, z)
        bias = DequantizeLinear<axis=0>(c, sc)
        {middle}
        out = QuantizeLinear(r, sy, signed)
        y = DequantizeLinear(out, sy, signed)
    }}"""
    scales = np.linspace(scale / 2, scale, 8, dtype=np.float32)
    usual = {"s": scales, "z": np.zeros(8, np.int8), "signed": np.int8(-9), "w": weights(8, 8, 3, 3)}
    usual |= {"c": weights(8) * np.int32(99), "sc": scales * np.float32(NUMBERS["sa"])}
    return model(text, **usual | constants), {"x": noise(*map(int, shape.split(",")))}


CONV = "Conv<pads=[1,1,1,1]>(real, weight, bias)"
REWRITES = {
    "convolution": ("QLinearConv", qdq(f"r = {CONV}")),
    "relu": ("ConvInteger", qdq(f"t = {CONV} r = Relu(t)")),
    "bias at another scale": ("ConvInteger", qdq(f"r = {CONV}", sc=np.full(8, 1e-4))),
    "depthwise": ("QLinearConv", qdq("r = Conv<group=8>(real, weight)", w=weights(8, 1, 3, 3))),
    "signal": ("QLinearConv", qdq("r = Conv(real, weight, bias)", "2,8,19", w=weights(8, 8, 3))),
    "scales along the depth": ("Conv", qdq(f"r = {CONV}", axis=1)),
    "negative scales": ("Conv", qdq(f"r = {CONV}", scale=-0.002)),
    "matmul": (
        "com.microsoft.MatMulIntegerToFloat",
        qdq("r = MatMul(real, weight)", axis=1, w=weights(9, 8)),
    ),
    "gemm": (
        "com.microsoft.MatMulIntegerToFloat",
        qdq("r = Gemm<transB=1>(real, weight, bias)", "30,9", w=weights(8, 9)),
    ),
    "scales along k": ("MatMul", qdq("r = MatMul(real, weight)", "30,8", w=weights(8, 8))),
    "pool": ("Identity", qdq("r = MaxPool<kernel_shape=[2,2]>(real)", sy=NUMBERS["sa"])),
}


@pytest.mark.parametrize("name", REWRITES)
def test_what_a_qdq_graph_becomes(name):
    kind, (source, _) = REWRITES[name]
    assert kind in kinds(rewritten(source, run_on_integers))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[slow] * (name not in ("convolution", "gemm"))) for name in REWRITES]
)
def test_a_qdq_graph_keeps_its_result(load, name):
    source, feed = REWRITES[name][1]
    assert_same_steps(load(source).run(None, feed)[0], expected(source, feed)[0], NUMBERS["sy"])


@slow
def test_in_f16_too(load):
    source, feed = REWRITES["relu"][1]
    assert_same_steps(
        load(source, precision="f16").run(None, feed)[0], expected(source, feed)[0], NUMBERS["sy"]
    )


SILU = """({0}[{1}] a, {0}[{1}] b) => ({0}[{1}] y) {{
    gate = com.microsoft.QLinearSigmoid(a, sa, z, fine, least)
    y = com.microsoft.QLinearMul({2}, sa, z, gate, fine, least, sy, z)
}}"""


def silu(dtype, shape, factor):
    return model(
        SILU.format(dtype, shape, factor),
        fine=1 / 256,
        z=np.array(100, dtype),
        least=np.array(np.iinfo(dtype).min, dtype),
    )


@pytest.mark.parametrize("dtype", ["int8", pytest.param("uint8", marks=slow)])
def test_a_table_gives_what_the_operators_give(load, dtype):
    source, a = silu(dtype, "n,101", "a"), codes(170, 101).view(dtype)
    session = load(source)
    (looked_up,), (computed,) = (session.run(None, {"a": x, "b": x}) for x in (a, a[:16]))
    np.testing.assert_array_equal(looked_up[:16], computed)
    assert_same_steps(looked_up, expected(source, {"a": a, "b": a})[0])


def test_only_a_function_of_one_tensor_has_a_table():
    assert kinds(rewritten(silu("uint8", "9", "a"), tabulate))[-1] == "acl.Lookup"
    assert kinds(rewritten(silu("uint8", "9", "b"), tabulate))[-1] == "com.microsoft.QLinearMul"


def test_signed_codes_that_others_see_stay_signed():
    text = """(float[4] x) => (int8[4] q, float[4] y) {
        q = QuantizeLinear(x, sa, signed)
        y = DequantizeLinear(q, sa, signed)
    }"""
    graph = rewritten(model(text, signed=np.int8(3)), run_on_integers)
    assert [node.inputs[2] for node in graph.nodes] == ["signed"] * 2


def test_scales_of_the_wrong_shape(load):
    source = model("(uint8[2,3] a) => (float[2,3] y) { y = DequantizeLinear(a, s) }", s=np.ones(4))
    with pytest.raises(acl.AclError, match=r"has the shape \(4,\); expected \(\) or \(3,\)"):
        load(source).run(None, {"a": codes(2, 3)})
