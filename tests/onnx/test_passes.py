"""Each pass alone: what it rewrites, what it must leave, and that the result still means the same."""

import math
import tracemalloc

import numpy as np
import pytest

from acl.onnx import _passes as passes
from acl.onnx._model import supported_graph
from tests.onnx.support import assert_agrees, expected, kinds, model, noise, rewritten, sentences

NUMBERS = {"root": math.sqrt(2), "inverse": math.sqrt(0.5), "one": 1.0, "half": 0.5, "two": 2.0, "tiny": 1e-3}


@pytest.fixture
def check(load):
    def check(source, **feed):
        assert_agrees(load(source).run(None, feed), expected(source, feed))

    return check


def test_constants_fold_to_one_array():
    text = "(float[3,2] x) => (float[3,2] y) { t = Transpose(w) s = Mul(t, two) y = Add(x, s) }"
    graph = supported_graph(model(text, w=noise(2, 3), two=2.0))
    assert (kinds(graph), list(graph.constants)) == (["Add"], ["s"])
    np.testing.assert_array_equal(graph.constants["s"], 2 * noise(2, 3).T)


@pytest.mark.parametrize(("code", "dtype"), [(2, "uint8"), (6, "int32"), (7, "int64"), (13, "uint64")])
def test_a_folded_cast_saturates_as_the_device_does(code, dtype):
    text = f"() => ({dtype}[5] y) {{ y = Cast<to={code}>(x) }}"
    y = supported_graph(model(text, x=[np.nan, 1e30, -1e30, np.inf, 2.9])).constants["y"]
    limits = np.iinfo(dtype)
    assert (y.dtype, y.tolist()) == (dtype, [0, limits.max, limits.min, limits.max, 2])


@pytest.mark.parametrize("shape", ["Identity(size)", "Shape(x)"], ids=["at load", "in a plan"])
def test_folding_keeps_only_what_is_still_needed(load, shape):
    chain = " ".join(f"v{i + 1} = Add(v{i}, one)" for i in range(60))
    text = f"(float[n] x) => (float[n] y) {{ s = {shape} v0 = ConstantOfShape(s) {chain} y = Add(v60, x) }}"
    source, x = model(text, size=[1 << 18], one=1.0), noise(1 << 18)
    np.testing.assert_array_equal(load(source).run(None, {"x": x}), [x + 60])
    tracemalloc.start()
    try:
        load(source).compile({"x": x.shape})
        assert tracemalloc.get_traced_memory()[1] < 15 * x.nbytes
    finally:
        tracemalloc.stop()


def test_shape_arithmetic_costs_no_kernel(load, check):
    text = """(float[a,b,c] x) => (float[?,?] y) {
        s = Shape(x) first = Gather(s, zero) twice = Mul(first, two) wanted = Concat<axis=0>(twice, rest)
        flat = Reshape(x, wanted) y = Neg(flat) }"""
    source = model(text, zero=[0], two=[2], rest=[-1])
    assert len(load(source).compile({"x": (3, 4, 5)}).kernels) == 1
    check(source, x=noise(3, 4, 5))


@pytest.mark.parametrize(
    "nodes",
    [
        "i = Cast<to=6>(s) r = Relu(i) k = Cast<to=7>(r)",
        "n = BitwiseNot(s) a = BitwiseAnd(n, six) o = BitwiseOr(a, s) k = BitwiseXor(o, six)",
        "f = Cast<to=1>(s) m = ReduceMean(f) k = Cast<to=7>(m)",
        "f = Cast<to=1>(s) m = MatMul(f, w) k = Cast<to=7>(m)",
    ],
)
def test_less_usual_shape_arithmetic(check, nodes):
    text = f"(float[a,b] x) => (float[] y) {{ s = Shape(x) {nodes} y = ConstantOfShape(k) }}"
    check(model(text, 18, six=[6], w=[[1.0, 2], [0, 1]]), x=noise(2, 5))


def normalised_convolution(outputs="float[?,?,?,?] y", bias=", b"):
    text = f"""(float[1,4,6,6] x) => ({outputs}) {{
        c = Conv(x, w{bias}) y = BatchNormalization<epsilon=0.25>(c, scale, shift, mean, variance) }}"""
    vectors = {name: noise(8, seed=i) for i, name in enumerate(("b", "scale", "shift", "mean"))}
    return model(text, w=noise(8, 4, 3, 3), variance=noise(8) ** 2, **vectors)


@pytest.mark.parametrize("bias", [", b", ""])
def test_batch_norm_folds_into_its_convolution(check, bias):
    source = normalised_convolution(bias=bias)
    assert kinds(rewritten(source, passes.fold_batch_norm)) == ["Conv"]
    check(source, x=noise(1, 4, 6, 6))


def test_batch_norm_stays_if_the_convolution_has_another_use():
    source = normalised_convolution("float[?,?,?,?] y, float[?,?,?,?] c")
    assert kinds(rewritten(source, passes.fold_batch_norm)) == ["Conv", "BatchNormalization"]


@pytest.mark.parametrize(
    ("scaled", "product", "found"),
    [
        ("Div(x, root)", "p = Mul(x, g) y = Mul(p, half)", True),
        ("Mul(inverse, x)", "p = Mul(half, x) y = Mul(g, p)", True),
        ("Div(x, root)", "p = Mul(g, half) y = Mul(x, p)", True),
        ("Div(x, two)", "p = Mul(x, g) y = Mul(p, half)", False),
        ("Div(x, root)", "p = Mul(s, g) y = Mul(p, half)", False),
    ],
)
def test_gelu(check, scaled, product, found):
    text = f"(float[40] x) => (float[40] y) {{ s = {scaled} e = Erf(s) g = Add(e, one) {product} }}"
    source = model(text, **NUMBERS)
    assert (kinds(rewritten(source, passes.recognise_gelu)) == ["Gelu"]) == found
    check(source, x=noise(40))


@pytest.mark.parametrize("one", [1.0, [1.0]])
def test_gelu_of_a_scalar_has_the_rank_of_its_constants(check, one):
    text = """(float x) => (float[] y) {
        s = Div(x, root) e = Erf(s) g = Add(e, one) p = Mul(x, g) y = Mul(p, half) }"""
    check(model(text, **{**NUMBERS, "one": one}), x=np.array(0.7, np.float32))


@pytest.mark.parametrize(
    ("square", "axis", "found"), [("Pow(c, two)", -1, True), ("Mul(c, c)", -1, True), ("Mul(c, c)", 0, False)]
)
def test_layer_norm(check, square, axis, found):
    text = f"""(float[5,24] x) => (float[5,24] y) {{
        m = ReduceMean<axes=[-1]>(x) c = Sub(x, m) s = {square} v = ReduceMean<axes=[{axis}]>(s)
        e = Add(v, tiny) d = Sqrt(e) y = Div(c, d) }}"""
    source = model(text, **NUMBERS)
    assert (kinds(rewritten(source, passes.recognise_layer_norm)) == ["acl.Standardize"]) == found
    check(source, x=noise(5, 24))


@pytest.mark.parametrize(
    ("scores", "axis", "fused"),
    [
        ("p = MatMul(q, k) d = Div(p, two) s = Add(d, mask)", -1, True),
        ("p = MatMul(q, k) s = Mul(half, p)", 3, True),
        ("a = Mul(q, half) b = Mul(k, root) p = MatMul(a, b) s = Add(mask, p)", -1, True),
        ("p = MatMul(q, k) b = Add(p, bias) s = Add(b, mask)", -1, True),
        ("p = MatMul(q, k) h = Less(mask, half) s = Where(h, least, p)", -1, True),
        ("p = MatMul(q, k) h = Less(mask, half) s = Where(h, p, least)", -1, True),
        ("p = MatMul(q, k) z = Size(q) f = Cast<to=1>(z) d = Div(p, f) s = Cast<to=1>(d)", -1, True),
        ("p = MatMul(q, k) s = Mul(p, mask)", -1, False),
        ("p = MatMul(q, k) a = Exp(mask) s = Div(p, a)", -1, False),
        ("s = MatMul(q, k)", 2, False),
    ],
)
def test_attention(load, check, scores, axis, fused):
    text = f"""(float[2,3,7,16] q, float[2,3,16,9] k, float[2,3,9,16] v, float[2,1,1,9] mask)
        => (float[2,3,7,16] y) {{ {scores} w = Softmax<axis={axis}>(s) y = MatMul(w, v) }}"""
    source = model(text, bias=noise(3, 7, 9), least=np.finfo("f").min, **NUMBERS)
    assert kinds(rewritten(source, passes.recognise_attention))[-1] == "acl.Attend"
    names = [kernel.name for kernel in load(source).compile().kernels]
    assert any("attention" in name for name in names) == fused
    check(source, q=noise(2, 3, 7, 16), k=noise(2, 3, 16, 9), v=noise(2, 3, 9, 16), mask=noise(2, 1, 1, 9))


def test_pytorchs_attention_is_one_kernel_and_gives_zeros_where_all_is_hidden(load, check):
    text = """(float[2,7,3,16] x, float[2,1,1,7] mask) => (float[2,3,7,16] y) {
        q = Transpose<perm=[0,2,1,3]>(x) a = Reshape(q, merged) b = Transpose<perm=[0,2,1]>(a)
        k = Reshape(b, parted) p = MatMul(q, k) s = Add(p, mask) w = Softmax(s)
        n = IsNaN(w) g = Where(n, zero, w) y = MatMul(g, q) }"""
    source, mask = model(text, merged=[-1, 7, 16], parted=[2, 3, 16, 7], zero=0.0), noise(2, 1, 1, 7)
    assert len(load(source).compile().kernels) == 1
    mask[1] = -np.inf
    check(source, x=noise(2, 7, 3, 16), mask=mask)


def test_projections_merge_unless_more_work_follows(check):
    text = """(float[6,16] x) => (float[?,?] q, float[?,?] k, float[?,?] v) {
        p = MatMul(x, a) q = Add(bias, p) k = MatMul(x, b) r = MatMul(x, c) v = Relu(r) }"""
    source = model(text, a=noise(16, 8), b=noise(16, 24), c=noise(16, 16), bias=noise(8))
    graph = rewritten(source, passes.merge_projections)
    assert kinds(graph) == ["MatMul", "Add", "Split", "MatMul", "Relu"]
    assert graph.constants[graph.nodes[0].inputs[1]].shape == (16, 32)
    check(source, x=noise(6, 16))


def test_layers_that_share_their_weights_still_do(check):
    text = """(float[6,32] x) => (float[6,32] y) {
        q = MatMul(x, a) k = MatMul(x, b) t = Transpose(q) u = Transpose(k) s = Add(t, u) h = Transpose(s)
        c = Identity(a) d = Identity(b) e = MatMul(h, c) f = MatMul(h, d) m = Transpose(e) n = Transpose(f)
        o = Add(m, n) p = MatMul(w, o) also = Identity(w) r = MatMul(also, p) y = Transpose(r) }"""
    source = model(text, **{name: noise(32, 32, seed=seed) for seed, name in enumerate("abw")})
    weights = {id(each): each for each in rewritten(source, passes.optimise).constants.values()}
    assert sorted(each.shape for each in weights.values() if each.ndim == 2) == [(32, 32), (32, 64)]
    check(source, x=noise(6, 32))


def test_a_table_that_is_also_used_transposed_is_kept_once(check):
    text = "(int64[3] x) => (float[3,80] y) { e = Gather(w, x) t = Transpose(w) y = MatMul(e, t) }"
    source = model(text, w=noise(80, 32))
    constants = rewritten(source, passes.lay_out_weights).constants
    assert np.shares_memory(constants["w"], constants["t"])
    check(source, x=np.array([0, 79, 5]))


def test_filters_are_stored_channels_last():
    weight = rewritten(normalised_convolution(), passes.lay_out_weights).constants["w"]
    assert weight.transpose(0, 2, 3, 1).flags.c_contiguous
    np.testing.assert_array_equal(weight, noise(8, 4, 3, 3))


def test_images_move_to_nhwc_once(load):
    text = """(float[1,16,6,6] x) => (float[1,16,?,?] y) {
        a = Conv<pads=[1,1,1,1]>(x, w) b = Mul(a, gain) c = Conv<pads=[1,1,1,1]>(b, w) d = Add(c, b)
        y = MaxPool<kernel_shape=[2,2]>(d) }"""
    source, feed = model(text, w=noise(16, 16, 3, 3), gain=noise(16, 1, 1)), {"x": noise(1, 16, 6, 6)}
    session = load(source)
    work = dict.fromkeys(kernel.operators for kernel in session.profile(feed).kernels)
    assert list(work) == [("copy",), ("conv2d", "multiply"), ("conv2d", "add"), ("max_pool2d",)]
    assert_agrees(session.run(None, feed), expected(source, feed))


def test_together_they_leave_seven_steps_in_an_encoder_layer(load, bert):
    steps = {(kernel.nodes, kernel.operators) for kernel in load(bert).profile(sentences(20, 9)).kernels}
    assert len(steps) == 2 + 2 * 7


SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, -30, 30, -1e30, 1e30])
GELU = "s = Div(x, root) e = Erf(s) g = Add(e, one) p = Mul(x, g) y = Mul(p, half)"
LAYER_NORM = """m = ReduceMean<axes=[-1]>(x) c = Sub(x, m) s = Pow(c, two) v = ReduceMean<axes=[-1]>(s)
    e = Add(v, tiny) d = Sqrt(e) y = Div(c, d)"""
PROJECTIONS = "p = MatMul(x, a) y = Add(p, bias) s = MatMul(x, b)"


def assert_same_where_special(load, source, x):
    for result, wanted in zip(load(source).run(None, {"x": x}), expected(source, {"x": x}), strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("nodes", [GELU, LAYER_NORM, PROJECTIONS], ids=["gelu", "layer norm", "projections"])
def test_a_rewrite_keeps_special_values_and_what_others_read(load, nodes):
    text = f"(float[8,16] x) => (float[] y, float[] s) {{ {nodes} }}"
    source, x = model(text, a=noise(16, 8), b=noise(16, 16), bias=noise(8), **NUMBERS), noise(8, 16)
    x[:, 3] = SPECIAL
    assert kinds(rewritten(source, passes.optimise)) != kinds(supported_graph(source))
    assert_same_where_special(load, source, x)


@pytest.mark.parametrize(
    ("nodes", "changed"),
    [
        (GELU, {"half": 0.500004}),
        (GELU, {"root": 1.41421}),
        (GELU, {"one": np.ones((1, 1))}),
        (LAYER_NORM, {"two": 2.00001}),
        (LAYER_NORM, {"tiny": -0.5}),
        (LAYER_NORM, {"tiny": noise(16) ** 2}),
    ],
)
def test_a_lookalike_is_left_alone(load, nodes, changed):
    source = model(f"(float[8,16] x) => (float[] y) {{ {nodes} }}", **{**NUMBERS, **changed})
    assert kinds(rewritten(source, passes.optimise)) == kinds(supported_graph(source))
    assert_same_where_special(load, source, noise(8, 16))


@pytest.mark.parametrize("variance", [1.0, 0.0])
def test_batch_norm_after_a_convolution_keeps_special_values(load, variance):
    text = """(float[1,2,1,8] x) => (float[] y) {
        c = Conv(x, w) y = BatchNormalization<epsilon=0.0>(c, scale, shift, mean, variance) }"""
    x = np.stack([SPECIAL, noise(8)]).reshape(1, 2, 1, 8)
    vectors = {"scale": [2.0], "shift": [1.0], "mean": [3.0], "variance": [variance]}
    source = model(text, w=np.reshape([1.0, -1], (1, 2, 1, 1)), **vectors)
    with np.errstate(all="ignore"):
        wanted = (x[:, :1].astype(float) - x[:, 1:] - 3) / np.sqrt(variance) * 2 + 1
    np.testing.assert_allclose(load(source).run(None, {"x": x})[0], wanted, rtol=1e-5)
