"""Attention on masked rows, NaN and infinities. On NVIDIA, f16 with heads of 64 reaches the tensor cores."""

import numpy as np
import pytest

from tests.onnx.support import assert_agrees, expected, model, noise

TYPES = {"float": (np.float32, 1e-5), "float16": (np.float16, 4e-3)}
SPECIALS = (np.nan, np.inf, -np.inf)
GUARD = "w = Softmax(s) n = IsNaN(w) g = Where(n, zero, w)"


def spoiled(dtype, queries=5, keys=67):
    """q, k, v and what is hidden. In all batches but the first, one element is not finite.

    Query 0 sees no key, and query 1 only the last. No query sees key 2.
    """
    places = [("q", 0), ("q", 3), *((name, key) for name in "kv" for key in (0, 2, keys - 1))]
    spoils = [(*place, special) for place in places for special in SPECIALS]
    arrays = {
        name: (noise(1 + len(spoils), 1, length, 64, seed=ord(name)) / 2).astype(dtype)
        for name, length in (("q", queries), ("k", keys), ("v", keys))
    }
    for batch, (name, token, special) in enumerate(spoils, 1):
        arrays[name][batch, 0, token, 9] = special
    hidden = np.zeros((queries, keys), bool)
    hidden[0] = hidden[1, :-1] = hidden[:, 2] = True
    return *arrays.values(), hidden


def scores_of(q, k):
    with np.errstate(invalid="ignore"):
        return q.astype(float) @ k.astype(float).mT / 8


def assert_attends(result, scores, v, tolerance, zeroed=lambda weights: False):
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        weights /= weights.sum(-1, keepdims=True)
        wanted = np.where(zeroed(weights), 0, weights) @ v.astype(float)
    np.testing.assert_allclose(result, wanted, rtol=0, atol=tolerance)


def spelled_out(load, kind, masking, guarded, feed, fill=0, fused=True):
    text = f"""({kind}[] q, {kind}[] k, {kind}[] v, {"bool" if "Where" in masking else kind}[] m)
        => ({kind}[] y) {{ t = Transpose<perm=[0,1,3,2]>(k) p = MatMul(q, t) d = Div(p, eight) s = {masking}
        {GUARD if guarded else "g = Softmax(s)"} y = MatMul(g, v) }}"""
    numbers = {"eight": 8, "zero": 0, "fill": fill}
    session = load(model(text, **{name: TYPES[kind][0](each) for name, each in numbers.items()}))
    kernels = session.compile({name: each.shape for name, each in feed.items()}).kernels
    if fused:
        assert kernels[-1].name.startswith("attention")
        assert len(kernels) == 1 + ("Where(m, fill" in masking)
    return session.run(None, feed)[0]


@pytest.mark.parametrize("queries", [4, 5])
@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("kind", TYPES)
def test_an_added_mask(load, kind, guarded, queries):
    q, k, v, hidden = spoiled(TYPES[kind][0], queries)
    for special in 0, *SPECIALS:
        mask = np.where(hidden, -np.inf, 0).astype(q.dtype)
        mask[-1, 30] = special
        result = spelled_out(load, kind, "Add(d, m)", guarded, {"q": q, "k": k, "v": v, "m": mask})
        with np.errstate(invalid="ignore"):
            scores = scores_of(q, k) + mask
        assert_attends(result, scores, v, TYPES[kind][1], lambda weights: guarded & np.isnan(weights))


@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("kind", TYPES)
def test_a_mask_that_replaces_scores(load, kind, guarded):
    q, k, v, hidden = spoiled(TYPES[kind][0])
    for fill in np.finfo(q.dtype).min, -1e4, -1, *SPECIALS:
        result = spelled_out(
            load, kind, "Where(m, fill, d)", guarded, {"q": q, "k": k, "v": v, "m": hidden}, fill
        )
        scores = np.where(hidden, fill, scores_of(q, k))
        assert_attends(result, scores, v, TYPES[kind][1], lambda weights: guarded & np.isnan(weights))


@pytest.mark.parametrize("queries", [4, 5])
@pytest.mark.parametrize("kind", TYPES)
def test_a_mask_that_keeps_scores_and_then_one_that_is_added(load, kind, queries):
    q, k, v, hidden = spoiled(TYPES[kind][0], queries)
    feed = {"q": q, "k": k, "v": v, "m": ~hidden}
    result = spelled_out(load, kind, "Where(m, d, fill)", False, feed, -1)
    assert_attends(result, scores := np.where(hidden, -1, scores_of(q, k)), v, TYPES[kind][1])
    text = f"""({kind}[] q, {kind}[] k, {kind}[] v, bool[] m, {kind}[] b) => ({kind}[] y) {{
        t = Transpose<perm=[0,1,3,2]>(k) p = MatMul(q, t) d = Div(p, eight) h = Where(m, d, fill)
        s = Add(h, b) e = Cast<to=1>(s) w = Softmax(e) c = Cast<to={1 if kind == "float" else 10}>(w)
        y = MatMul(c, v) }}"""
    session = load(model(text, eight=q.dtype.type(8), fill=q.dtype.type(-1)))
    feed["b"] = noise(67).astype(q.dtype)
    assert len(session.profile(feed).kernels) == 1
    assert_attends(session.run(None, feed)[0], scores + feed["b"], v, TYPES[kind][1])


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("repeat", ["Expand({}, wide)", "Tile({}, thrice)"])
def test_a_spelled_out_repeat_of_key_heads_is_not_stored(load, repeat, precision):
    text = f"""(float[2,6,1,16] q, float[2,2,9,16] k, float[2,2,9,16] v) => (float[] y) {{
        a = Unsqueeze(k, axis) b = {repeat.format("a")} c = Reshape(b, heads) t = Transpose<perm=[0,1,3,2]>(c)
        d = Unsqueeze(v, axis) e = {repeat.format("d")} f = Reshape(e, heads)
        p = MatMul(q, t) w = Softmax(p) y = MatMul(w, f) }}"""
    source = model(text, axis=[2], wide=[2, 2, 3, 9, 16], thrice=[1, 1, 3, 1, 1], heads=[2, 6, 9, 16])
    feed = {"q": noise(2, 6, 1, 16) / 4, "k": noise(2, 2, 9, 16, seed=1), "v": noise(2, 2, 9, 16, seed=2)}
    session = load(source, precision=precision)
    assert (2, 6, 9, 16) not in [kernel.shape for kernel in session.profile(feed).kernels]
    tolerance = TYPES["float" if precision == "f32" else "float16"][1]
    np.testing.assert_allclose(session.run(None, feed)[0], expected(source, feed)[0], rtol=0, atol=tolerance)


@pytest.mark.parametrize(("queries", "new"), [(1, 1), (3, 3), (7, 7), (3, 5)])
def test_onnxs_operator_with_a_past_and_shared_heads(load, queries, new):
    text = """(float[] q, float[] k, float[] v, float[] a, float[] b) => (float[] y, float[] c, float[] d) {
        y, c, d = Attention<is_causal=1>(q, k, v, , a, b) }"""
    shapes = (2, 6, queries, 16), *[(2, 2, new, 16)] * 2, *[(2, 2, 11, 16)] * 2
    feed = {name: noise(*shape, seed=ord(name)) for name, shape in zip("qkvab", shapes, strict=True)}
    k, v = (np.concatenate([feed[past], feed[name]], 2).repeat(3, 1) for past, name in ("ak", "bv"))
    scores = np.where(np.tri(queries, 11 + new, 11, bool), 2 * scores_of(feed["q"], k), -np.inf)
    assert_attends(load(model(text, 23)).run(None, feed)[0], scores, v, 1e-5)


def test_shapes_that_the_kernel_does_not_take(load):
    q, k, v, hidden = spoiled(np.float32)
    feed = {"q": q[:1], "k": k, "v": v, "m": hidden}
    result = spelled_out(load, "float", "Where(m, fill, d)", True, feed, -np.inf, fused=False)
    assert_attends(result, np.where(hidden, -np.inf, scores_of(q[:1], k)), v, 1e-5, np.isnan)


def test_extreme_scales_stay_where_they_are(load):
    text = """(float[1,2,4] q, float[1,4,3] k, float[1,3,4] v) => (float[] y) {
        a = Mul(q, tiny) b = Mul(k, tiny) p = MatMul(a, b) w = Softmax(p) y = MatMul(w, v) }"""
    source = model(text, tiny=1e-30)
    feed = {"q": noise(1, 2, 4) * 1e30, "k": noise(1, 4, 3) * 1e30, "v": noise(1, 3, 4)}
    assert_agrees(load(source).run(None, feed), expected(source, feed))


@pytest.mark.parametrize(
    ("kind", "queries", "keys"), [("float", 70, 67), ("float", 4, 67), ("float16", 70, 515)]
)
def test_onnxs_operator_adds_its_masks_so_that_a_hidden_nan_counts(load, kind, queries, keys):
    """With many keys, those after a query are skipped if all is finite, as it is in the first batch."""
    q, k, v, hidden = spoiled(TYPES[kind][0], queries, keys)
    text = f"""({kind}[] q, {kind}[] k, {kind}[] v, bool[] m) => ({kind}[] y) {{
        y = Attention<is_causal=1>(q, k, v, m) }}"""
    session, bias = load(model(text, 23)), np.where(np.tri(queries, keys, dtype=bool) & ~hidden, 0, -np.inf)
    with np.errstate(invalid="ignore"):
        scores = scores_of(q, k) + bias
    empty = np.isneginf(scores).all(-1, keepdims=True) | np.isneginf(bias).all(-1, keepdims=True)
    for batch in range(len(q)):
        one = slice(batch, batch + 1)
        (result,) = session.run(None, {"q": q[one], "k": k[one], "v": v[one], "m": ~hidden})
        assert_attends(result, scores[one], v[one], TYPES[kind][1], lambda _, rows=empty[one]: rows)


@pytest.mark.parametrize(
    ("split", "bias", "mask", "fused"),
    [
        ((-1, 3, 2, 5, 5), (1, 2, 5, 5), (1, 3, 1, 5, 5), True),
        ((-1, 3, 2, 5, 5), (6, 2, 5, 5), (1, 3, 1, 5, 5), False),
        ((-1, 2, 3, 5, 5), (1, 2, 5, 5), (1, 2, 1, 5, 5), False),
        ((0, 2, 25), (1, 2, 5, 5), (25,), False),
    ],
)
def test_a_mask_for_each_window(load, split, bias, mask, fused):
    text = """(float[] q, float[] k, float[] v) => (float[] y) { t = Transpose<perm=[0,1,3,2]>(k)
        p = MatMul(q, t) a = Add(p, bias) r = Reshape(a, split) m = Add(r, mask) s = Reshape(m, joined)
        w = Softmax(s) y = MatMul(w, v) }"""
    graph = model(text, bias=noise(*bias), mask=noise(*mask, seed=1), split=split, joined=(-1, 2, 5, 5))
    feed = {name: noise(6, 2, 5, 16, seed=ord(name)) for name in "qkv"}
    session = load(graph)
    assert_agrees(session.run(None, feed), expected(graph, feed))
    assert any(each.name.startswith("attention") for each in session.profile(feed).kernels) is fused
