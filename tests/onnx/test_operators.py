"""Uses of operators that ONNX's own tests leave out, against onnxruntime."""

import numpy as np
import pytest

from tests.onnx.support import assert_agrees, expected, model, noise

IMAGES = (2, 8, 7, 6)
CASES = {
    "grouped": ("y = Conv<group=2, dilations=[2,1], pads=[2,0,1,1]>(x, w)", IMAGES, {"w": noise(6, 4, 3, 2)}),
    "depthwise": (
        "y = Conv<group=8, strides=[2,2]>(x, w, b)",
        IMAGES,
        {"w": noise(16, 1, 3, 3), "b": noise(16)},
    ),
    "three channels": (
        "y = Conv<pads=[3,3,3,3], strides=[2,2]>(x, w)",
        (2, 3, 15, 12),
        {"w": noise(8, 3, 7, 7)},
    ),
    "uneven stem": ("y = Conv<pads=[0,2,1,0], strides=[1,3]>(x, w)", (1, 2, 9, 11), {"w": noise(8, 2, 2, 4)}),
    "dilated stem": ("y = Conv<dilations=[1,2]>(x, w)", (1, 3, 9, 11), {"w": noise(8, 3, 3, 3)}),
    "patches": ("y = Conv<strides=[4,4]>(x, w)", (2, 3, 8, 12), {"w": noise(8, 3, 4, 4)}),
    "signal": ('y = Conv<auto_pad="SAME_UPPER", strides=[2]>(x, w)', (2, 8, 11), {"w": noise(4, 8, 3)}),
    "transposed": (
        "y = ConvTranspose<group=2, strides=[2,3], pads=[1,0,0,1]>(x, w)",
        IMAGES,
        {"w": noise(8, 3, 3, 3)},
    ),
    "transposed patches": (
        "y = ConvTranspose<strides=[2,2]>(x, w, b)",
        IMAGES,
        {"w": noise(8, 3, 2, 2), "b": noise(3)},
    ),
    "transposed by phase": (
        "y = ConvTranspose<strides=[2,3], pads=[1,0,3,2], output_padding=[0,1]>(x, w, b)",
        IMAGES,
        {"w": noise(8, 5, 4, 6), "b": noise(5)},
    ),
    "transposed past its end": (
        "y = ConvTranspose<strides=[3], output_padding=[2]>(x, w, b)",
        (2, 8, 5),
        {"w": noise(8, 4, 6), "b": noise(4)},
    ),
    "transposed with no stride": (
        "y = ConvTranspose<pads=[4,0,0,1]>(x, w)",
        IMAGES,
        {"w": noise(8, 4, 3, 2)},
    ),
    "in NHWC": (
        """p = MaxPool<kernel_shape=[2,2]>(x) g = GlobalAveragePool(p) e = Mul(p, g) c = Concat<axis=1>(e, p)
        r = Resize<mode="linear">(c, , scales) y = Softmax<axis=1>(r)""",
        IMAGES,
        {"scales": [1.0, 1, 2, 1.5]},
    ),
    "group norm as exporters write it": (
        """p = MaxPool<kernel_shape=[2,2]>(x) r = Reshape(p, to) n = InstanceNormalization(r, scale, shift)
        s = Shape(p) b = Reshape(n, s) y = Add(b, p)""",
        IMAGES,
        {"to": [0, 2, -1], "scale": noise(2), "shift": noise(2, seed=1)},
    ),
    "groups that cut channels": (
        "p = MaxPool<kernel_shape=[2,2]>(x) r = Reshape(p, to) y = InstanceNormalization(r, scale, shift)",
        IMAGES,
        {"to": [0, 3, -1], "scale": noise(3), "shift": noise(3, seed=1)},
    ),
    "einsum": ('y = Einsum<equation="bhld,lrd->bhlr">(x, w)', IMAGES, {"w": noise(7, 5, 6)}),
    "broadcast einsum": ('y = Einsum<equation="ijk,jkl->il">(x, w)', (2, 1, 3), {"w": noise(5, 3, 4)}),
    "implicit einsum": ('y = Einsum<equation="...ij,kj">(x, w)', IMAGES, {"w": noise(5, 6)}),
}


@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_onnxruntime(load, name):
    nodes, shape, constants = CASES[name]
    source = model(f"(float{list(shape)} x) => (float[] y) {{ {nodes} }}", **constants)
    feed = {"x": noise(*shape)}
    wanted = expected(source, feed)
    assert_agrees(load(source).run(None, feed), wanted)
    if name in (
        "three channels",
        "uneven stem",
        "dilated stem",
        "depthwise",
    ):  # f16 lays these out its own way
        assert_agrees(load(source, precision="f16").run(None, feed), wanted, 2e-3)


@pytest.mark.parametrize(("opset", "count"), [(18, 2), (21, 8)])
def test_group_norm_of_images_that_a_pool_has_moved(load, opset, count):
    text = f"""(float{list(IMAGES)} x) => (float[] y) {{
        p = MaxPool<kernel_shape=[2,2]>(x) y = GroupNormalization<num_groups=2>(p, scale, shift) }}"""
    source, feed = model(text, opset, scale=noise(count), shift=noise(count, seed=1)), {"x": noise(*IMAGES)}
    assert_agrees(load(source).run(None, feed), expected(source, feed))


@pytest.mark.parametrize("way", ["", '<coordinate_transformation_mode="asymmetric", nearest_mode="floor">'])
@pytest.mark.parametrize(("extent", "scale"), [(10, 0.7), (9, 1 / 3), (16, 1.3), (20, 0.1)])
def test_a_scale_that_float32_cannot_hold_picks_the_same_pixels(load, extent, scale, way):
    text = f"(float[1,1,1,{extent}] x) => (float[] y) {{ y = Resize{way}(x, , scales) }}"
    source, feed = model(text, scales=[1, 1, 1, scale]), {"x": noise(1, 1, 1, extent)}
    assert_agrees(load(source).run(None, feed), expected(source, feed), 0)


@pytest.mark.parametrize(
    "node", ["RotaryEmbedding<num_heads=2>(x, t, t)", "Attention<q_num_heads=4, kv_num_heads=2>(x, k, k)"]
)
def test_no_tokens_give_an_empty_result(load, node):
    text = f"(float[1,n,8] x) => (float[] y) {{ y = {node} }}"
    source = model(text, 23, t=noise(1, 0, 2), k=noise(1, 3, 4))
    assert_agrees(load(source).run(None, {"x": noise(1, 0, 8)}), [noise(1, 0, 8)])


def test_a_power_of_a_half_is_not_quite_a_square_root(load):
    source = model("(float[5] x) => (float[5] y) { y = Pow(x, half) }", half=0.5)
    feed = {"x": np.array([-np.inf, np.inf, -4, 0, 4], np.float32)}
    np.testing.assert_allclose(load(source).run(None, feed), expected(source, feed), 1e-6)


@pytest.mark.parametrize("image", [(8, 12), (9, 12)])
def test_a_convolution_whose_windows_tile_the_image(load, image):
    graph = model(
        "(float[] x) => (float[] y) { y = Conv<strides=[2, 4]>(x, w, b) }", w=noise(5, 3, 2, 4), b=noise(5)
    )
    feed = {"x": noise(2, 3, *image)}
    assert_agrees(load(graph).run(None, feed), expected(graph, feed))
