"""Models that take a camera's bytes."""

import numpy as np
import pytest

import acl
from acl.onnx import Picture, Session
from tests.onnx.support import assert_agrees, expected, model, noise

MEAN, SCALE = np.float32([123.675, 116.28, 103.53]), 1 / np.float32([58.395, 57.12, 57.375])
STEM = "Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, w)"


def network(first=STEM, shape="n,3,h,w", depth=3, taps=3, opset=17):
    text = f"(float[{shape}] x) => (float[a,b,c,d] y) {{ t = {first} y = Relu(t) }}"
    return model(text, opset, w=noise(8, depth, taps, taps))


def frames(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def floats(pixels, places=(0, 1, 2), mean=MEAN, scale=SCALE):
    return np.ascontiguousarray(((pixels[..., list(places)] - mean) * scale).transpose(0, 3, 1, 2))


def launches(session, given):
    """Before any share a launch in a chain."""
    return len(session.profile({"x": given}).kernels)


@pytest.mark.parametrize(
    ("pixels", "channels", "places"),
    [
        ("bgra", None, (2, 1, 0)),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [
                ("rgb", None, (0, 1, 2)),
                ("bgr", None, (2, 1, 0)),
                ("rgb", "bgr", (2, 1, 0)),
                ("rgba", "rgb", (0, 1, 2)),
                ("argb", None, (1, 2, 3)),
                ("abgr", None, (3, 2, 1)),
                ("gray", None, (0, 0, 0)),
            ]
        ),
    ],
)
def test_it_agrees_with_onnxruntime_in_no_more_launches(ctx, pixels, channels, places):
    source, picture = network(), Picture(mean=MEAN, scale=SCALE, pixels=pixels, channels=channels)
    session, depth = Session(source, context=ctx, pictures={"x": picture}), len(pixels.replace("gray", "y"))
    assert (session.get_inputs()[0].dtype, session.get_inputs()[0].shape) == ("uint8", ["n", "h", "w", depth])
    whole = frames(1, 20, 32, depth)
    crop, tensor = whole[:, 2:18, 4:22], ctx.import_array(whole)[:, 2:18, 4:22]
    wanted = expected(source, {"x": floats(crop, places)})
    most = launches(Session(source, context=ctx), floats(crop, places))
    for given in (crop, tensor):
        assert_agrees(session.run(None, {"x": given}), wanted)
        assert launches(session, given) <= most


@pytest.mark.slow
def test_padded_rows_are_read_in_place(ctx, monkeypatch):
    session, rows = Session(network(), context=ctx, pictures={"x": Picture()}), frames(1, 16, 64)
    monkeypatch.setattr("acl.onnx._session.copier", None)
    for width in (18, 20):
        pixels, tensor = (x[..., : 3 * width].reshape(1, 16, width, 3) for x in (rows, ctx.tensor(rows)))
        (result,) = session.run_on_device(None, {"x": tensor})
        assert_agrees(
            [result.numpy()], expected(network(), {"x": floats(pixels, mean=np.float32(0), scale=1)})
        )
    operator = session.compile({"x": tensor.descriptor})
    with ctx.create_tensor_pack() as pack:
        pack.add_many([tensor, out := ctx.create_tensor(result.descriptor)], [0, 1])
        operator.run(None, pack)
    np.testing.assert_array_equal(out.numpy(), result.numpy())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "options", "tolerance"),
    [
        (network(opset=9), {}, 1e-5),
        (network(), {"precision": "f16"}, 3e-3),
        (network("Conv<strides = [4, 4]>(x, w)", "2,3,16,16", taps=4), {}, 1e-5),
        (network("Conv<pads = [3, 3, 3, 3], strides = [2, 2]>(x, w)", taps=7), {}, 1e-5),
        (network("Conv(x, w)", taps=1), {}, 1e-5),
        (network("MaxPool<kernel_shape = [2, 2]>(x)"), {}, 1e-5),
    ],
)
def test_other_first_layers(ctx, source, options, tolerance):
    pictures, pixels = {"x": Picture(mean=MEAN, scale=SCALE, pixels="bgr")}, frames(2, 16, 16, 3)
    session, x = Session(source, context=ctx, pictures=pictures, **options), floats(pixels, (2, 1, 0))
    assert_agrees(session.run(None, {"x": pixels}), expected(source, {"x": x}), tolerance)
    assert launches(session, pixels) <= launches(Session(source, context=ctx, **options), x)


@pytest.mark.slow
def test_a_quantised_first_layer(ctx):
    text = f"""(float[1,3,16,16] x) => (float[a,b,c,d] y) {{
        q = QuantizeLinear(x, s, z) e = DequantizeLinear(q, s, z) w = DequantizeLinear(codes, s)
        t = {STEM.replace("(x", "(e")} u = QuantizeLinear(t, r, z) y = DequantizeLinear(u, r, z) }}"""
    source = model(text, s=1 / 64, r=0.25, z=np.uint8(128), codes=frames(8, 3, 3, 3).view(np.int8))
    session, pixels = (
        Session(source, context=ctx, pictures={"x": Picture(mean=128, scale=1 / 64)}),
        frames(1, 16, 16, 3),
    )
    x = floats(pixels, mean=np.float32(128), scale=1 / 64)
    assert_agrees(session.run(None, {"x": pixels}), expected(source, {"x": x}))
    assert launches(session, pixels) <= launches(Session(source, context=ctx), x)


@pytest.mark.slow
def test_one_channel_and_a_model_in_nhwc(ctx):
    source, pixels = network(shape="n,1,h,w", depth=1), frames(1, 16, 16, 1)
    session = Session(source, context=ctx, pictures={"x": Picture(mean=(8, 0, 0), pixels="gray")})
    assert_agrees(
        session.run(None, {"x": pixels}), expected(source, {"x": floats(pixels, [0], np.float32(8), 1)})
    )
    source = network(
        f"Transpose<perm = [0, 3, 1, 2]>(x) u = {STEM.replace('(x', '(t')} v = Neg(u)", "n,h,w,3"
    )
    source.graph.node[-1].input[0] = "v"
    session = Session(source, context=ctx, pictures={"x": Picture(mean=MEAN, scale=SCALE, layout="nhwc")})
    x = (pixels := frames(1, 16, 16, 3), (pixels - MEAN) * SCALE)[1]
    assert_agrees(session.run(None, {"x": pixels}), expected(source, {"x": x}))
    assert launches(session, pixels) <= launches(Session(source, context=ctx), x) + 1


@pytest.mark.slow
def test_a_later_stage_reads_a_strided_picture(ctx):
    source = model("(float[1,3,4,4] x, int64[2] s) => (float[a,b] y) { y = Reshape(x, s) }")
    session, whole = (
        Session(source, context=ctx, pictures={"x": Picture(mean=MEAN, scale=SCALE)}),
        frames(1, 4, 9, 3),
    )
    for given in (whole[:, :, :4], ctx.tensor(whole)[:, :, :4]):
        results = session.run(None, {"x": given, "s": [6, 8]})
        assert_agrees(results, [floats(whole[:, :, :4]).reshape(6, 8)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean": (1, 2)}, "one finite number, or three"),
        ({"scale": np.nan}, "one finite number"),
        ({"mean": "1"}, "real number"),
        ({"pixels": "nv12"}, "expected one of rgb, bgr, rgba"),
        ({"layout": "nhwc"}, "has 16 channels in the layout nhwc, but rgb has 3"),
        ({"channels": "gray"}, "has 3 channels"),
    ],
)
def test_a_bad_picture_is_refused(ctx, options, message):
    with pytest.raises(acl.InvalidArgumentError, match=message):
        Session(network(shape="1,3,16,16"), context=ctx, pictures={"x": Picture(**options)})


def test_an_input_that_cannot_take_one_is_refused(ctx):
    gray = network(shape="n,1,h,w", depth=1)
    doubles = model("(double[1,3,2,2] x) => (double[1,3,2,2] y) { y = Identity(x) }", 18)
    for source, pictures, message in (
        (network(), {"z": Picture()}, "inputs are 'x'"),
        (network(), {"x": "rgb"}, "must be a Picture"),
        (network(), Picture(), "dict by name"),
        (network(shape="3,8,8"), {"x": Picture()}, "four dimensions"),
        (doubles, {"x": Picture()}, "float64 .* expected float32, float16 or bfloat16"),
        (gray, {"x": Picture()}, "needs gray pixels"),
    ):
        with pytest.raises(acl.InvalidArgumentError, match=message):
            Session(source, context=ctx, pictures=pictures)
    with pytest.raises(acl.InvalidArgumentError, match="expected dense float32"):
        Session(network(), context=ctx).compile(
            {"x": acl.TensorDescriptor((1, 3, 8, 8), "float32", (0, 4, 12, 96))}
        )
