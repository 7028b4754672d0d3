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
        wanted = (
            "attention_mma" if kind == "float16" and session.context.device.sm_version >= 80 else "attention"
        )
        assert (kernels[-1].name, len(kernels)) == (wanted, 1 + ("Where" in masking))
    return session.run(None, feed)[0]


@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("kind", TYPES)
def test_an_added_mask(load, kind, guarded):
    q, k, v, hidden = spoiled(TYPES[kind][0])
    for special in 0, *SPECIALS:
        mask = np.where(hidden, -np.inf, 0).astype(q.dtype)
        mask[4, 30] = special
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


@pytest.mark.parametrize(("kind", "keys"), [("float", 67), ("float16", 515)])
def test_onnxs_operator_adds_its_masks_so_that_a_hidden_nan_counts(load, kind, keys):
    """With many keys, those after a query are skipped if all is finite, as it is in the first batch."""
    q, k, v, hidden = spoiled(TYPES[kind][0], 70, keys)
    text = f"""({kind}[] q, {kind}[] k, {kind}[] v, bool[] m) => ({kind}[] y) {{
        y = Attention<is_causal=1>(q, k, v, m) }}"""
    session, bias = load(model(text, 23)), np.where(np.tri(70, keys, dtype=bool) & ~hidden, 0, -np.inf)
    with np.errstate(invalid="ignore"):
        scores = scores_of(q, k) + bias
    empty = np.isneginf(scores).all(-1, keepdims=True) | np.isneginf(bias).all(-1, keepdims=True)
    for batch in range(len(q)):
        one = slice(batch, batch + 1)
        (result,) = session.run(None, {"q": q[one], "k": k[one], "v": v[one], "m": ~hidden})
        assert_attends(result, scores[one], v[one], TYPES[kind][1], lambda _, rows=empty[one]: rows)
