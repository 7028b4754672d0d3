"""What only a kernel can see: an index out of range, and a value that f16 cannot hold."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import acl
from tests.onnx.support import assert_agrees, expected, model, noise

TABLE = np.arange(8.0).reshape(4, 2)
LOOKUPS = {
    "directly": "y = Gather(table, ids)",
    "after a cast": "narrow = Cast<to=6>(ids) y = Gather(table, narrow)",
    "after a reshape": "i = Reshape(ids, flat) y = Gather(table, i)",
    "after arithmetic": "i = Mul(ids, one) y = Gather(table, i)",
    "in a computed table": "t = Mul(table, x) y = Gather(t, ids)",
    "under a product": "g = Gather(table, ids) y = MatMul(g, square)",
    "under a sum": "g = Gather(table, ids) y = ReduceSum(g)",
    "by element": "y = GatherElements(table, ids)",
    "by coordinates": "i = Transpose(ids) y = GatherND(table, i)",
}
CONSTANTS = {"table": TABLE, "flat": [-1], "one": 1, "square": np.eye(2)}


def lookup(nodes):
    return model(f"(int64[1,2] ids, float[1] x) => (float y) {{ {nodes} }}", **CONSTANTS)


def unshaped(source):
    for each in source.graph.output:
        each.type.tensor_type.ClearField("shape")
    return source


@pytest.mark.parametrize("route", LOOKUPS)
def test_an_id_past_its_table_is_an_error_however_it_came(load, route):
    source, x = unshaped(lookup(LOOKUPS[route])), np.float32([2])
    session, good = load(source), {"ids": np.int64([[-4, 3]]), "x": x}
    for wrong in (4, -5, 1 << 20):
        assert_agrees(session.run(None, good), expected(source, good))
        with pytest.raises(IndexError, match=r"the node '[gy]': .* out of range for an axis of length 4"):
            session.run(None, {"ids": np.int64([[1, wrong]]), "x": x})


def test_a_coordinate_past_its_own_axis_is_an_error_though_it_lands_in_the_table(load):
    session = load(unshaped(lookup("y = GatherND(table, ids)")))
    with pytest.raises(IndexError, match="length 2"):
        session.run(None, {"ids": np.int64([[0, 2]]), "x": np.float32([1])})


@pytest.mark.parametrize("indices", [[1, 4], 4, [-5]])
def test_a_constant_index_past_an_input_is_an_error(load, indices):
    source = unshaped(model("(float[4,2] x) => (float y) { y = Gather(x, i) }", i=indices))
    with pytest.raises(IndexError, match="length 4"):
        load(source).run(None, {"x": np.float32(TABLE)})


def test_every_way_of_running_reports_it(load, ctx):
    session = load(unshaped(lookup(LOOKUPS["directly"])))
    wrong = {"ids": np.int64([[1, 4]]), "x": np.float32([1])}
    on_device = {name: ctx.tensor(array) for name, array in wrong.items()}
    for run in (
        lambda: session.run(None, on_device),
        lambda: session.run_on_device(None, wrong)[0].numpy(),
        lambda: session.profile(wrong),
    ):
        with pytest.raises(IndexError):
            run()
    on_device["ids"] = ctx.tensor(np.int64([[1, 2]]))
    assert_array_equal(session.run(None, on_device)[0], TABLE[None, 1:3])


def test_an_input_that_a_fault_spoilt_spoils_that_run_alone(load, ctx):
    session = load(model("(float[2] x) => (float[2] y) { y = Neg(x) }"))
    table = ctx.tensor(np.float32([1, 2]))
    with pytest.raises(IndexError, match="gather"):
        session.run(None, {"x": acl.ops.gather(table, ctx.tensor(np.int32([0, 2])))})
    assert_array_equal(session.run(None, {"x": table})[0], [-1, -2])


def test_any_byte_but_zero_is_true(load):
    source = model("(bool[3] x) => (bool[3] n, float[3] f) { n = Not(x) f = Cast<to=1>(x) }")
    negated, numbers = load(source).run(None, {"x": np.uint8([255, 0, 1]).view(bool)})
    assert (negated.tolist(), numbers.tolist()) == ([False, True, False], [1, 0, 1])


FEED_FORWARD = """(float[4,16] x) => (float[4,16] y) {
    [ffn_wi] h = MatMul(x, up)  [ffn_relu] r = Relu(h)  [ffn_wo] d = MatMul(r, down)
    [ffn_residual] s = Add(d, x)  [final_norm] y = RMSNormalization(s, gain) }"""


@pytest.mark.parametrize("kept", ["ffn_wo", "ffn_w*"])
def test_a_layer_that_overflows_f16_is_named_and_runs_once_it_is_kept_in_f32(load, kept):
    x, up, down = noise(4, 16), 100 * noise(16, 32), 100 * noise(32, 16)
    source = model(FEED_FORWARD, 23, up=up, down=down, gain=np.ones(16))
    with pytest.raises(acl.RangeError, match=r"65,504.*'ffn_wo'.*keep_f32"):
        load(source, precision="f16").run(None, {"x": x})
    s = np.maximum(x.astype(float) @ up, 0) @ down + x
    (y,) = load(source, precision="f16", keep_f32=[kept]).run(None, {"x": x})
    assert_allclose(y, s / np.sqrt(np.mean(s * s, -1, keepdims=True)), atol=0.02)


VECTORS = dict.fromkeys(("scale", "mean", "variance"), np.ones(8)) | {"shift": np.zeros(8)}
# The nodes that make z, the size of x, their constants, and the node to keep.
OVERFLOWS = {
    "an input": ("z = MatMul(x, w)", 1e5, {"w": np.eye(8) / 100}, "z"),
    "an addition": ("h = MatMul(x, w) z = Add(h, h)", 4e4, {"w": np.eye(8)}, "z"),
    "a convolution, by the name of a node folded into it": (
        "c = Conv(x, w) z = BatchNormalization(c, scale, shift, mean, variance)",
        300,
        {"w": np.full((8, 8, 1, 1), 100.0), **VECTORS},
        "c",
    ),
    "a depthwise convolution": (
        "z = Conv<group=8, pads=[1,1,1,1]>(x, w)",
        300,
        {"w": np.full((8, 1, 3, 3), 100.0)},
        "z",
    ),
    "the second of two merged projections": (
        "a = MatMul(x, small) b = MatMul(x, large) p = Transpose(a) q = Transpose(b) "
        "s = Sub(q, p) z = Transpose(s)",
        300,
        {"small": np.eye(8), "large": np.full((8, 8), 100.0)},
        "b",
    ),
    "a part that is copied into a concatenation": (
        "h = MatMul(x, w) a, b = Split<axis=3>(h) s = Add(a, b) p = MatMul(x, narrow) "
        "c = Concat<axis=3>(p, s) z = MatMul(c, small)",
        4e4,
        {"w": np.eye(8), "narrow": np.eye(8, 4), "small": np.eye(8) / 4},
        "[scz]",
    ),
}


@pytest.mark.parametrize("place", OVERFLOWS)
def test_no_overflow_of_ours_passes_unnoticed(load, place):
    nodes, size, constants, kept = OVERFLOWS[place]
    source = unshaped(
        model(
            f"(float[1,8,8,8] x) => (float y) {{ {nodes} y = MatMul(z, last) }}",
            last=np.eye(8) / 64,
            **constants,
        )
    )
    feed = {"x": np.full((1, 8, 8, 8), size, np.float32)}
    session = load(source, precision="f16")
    with pytest.raises(acl.RangeError, match="65,504"):
        session.run(None, feed)
    small = {"x": feed["x"] / 1024}
    assert_agrees(session.run(None, small), expected(source, small), 2e-3)
    assert_agrees(
        load(source, precision="f16", keep_f32=[kept, "y"]).run(None, feed), expected(source, feed), 2e-3
    )


def test_infinities_that_the_model_itself_has_are_no_error(load):
    given = model("(float[2,2] x) => (float[2,2] y) { y = MatMul(x, w) }", w=np.ones((2, 2)))
    (y,) = load(given, precision="f16").run(None, {"x": np.float32([[np.inf, 1], [np.nan, 1]])})
    assert_array_equal(y, [[np.inf] * 2, [np.nan] * 2])
    cast = model("(float[1] x) => (float16[1] y) { y = Cast<to=10>(x) }")
    assert_array_equal(load(cast, precision="f16").run(None, {"x": np.float32([1e6])})[0], [np.inf])


def test_keep_f32_must_name_nodes(load):
    source = model(FEED_FORWARD, 23, up=noise(16, 32), down=noise(32, 16), gain=np.ones(16))
    with pytest.raises(
        acl.InvalidArgumentError, match=r"'ffn_w0', but .* no such node; the nearest is 'ffn_w"
    ):
        load(source, precision="f16", keep_f32=["ffn_w0"])
    with pytest.raises(TypeError, match="a list of node names"):
        load(source, precision="f16", keep_f32="ffn_wo")
