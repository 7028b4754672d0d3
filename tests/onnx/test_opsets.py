"""An operator means what the model's own opset says."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import defs, helper

import acl
from acl.onnx import UnsupportedModelError, backend
from acl.onnx._operators import OPERATORS
from acl.onnx._support import OLDEST_OPSET
from tests.onnx.support import assert_agrees, expected, model, noise

LARGEST = np.finfo(np.float32).max
SHAPE = (2, 3, 4, 5)


def unary(nodes, opset, shape=SHAPE, **constants):
    return model(f"(float{list(shape)} x) => (float[] y) {{ {nodes} }}", opset, **constants)


def statistics(*shape):
    return {
        "s": noise(*shape),
        "b": noise(*shape, seed=1),
        "m": noise(*shape, seed=2),
        "v": noise(*shape) ** 2,
    }


@pytest.mark.parametrize("opset", [7, 10])
@pytest.mark.parametrize(
    ("bounds", "low", "high"),
    [("<min=0.0>", 0, LARGEST), ("<max=2.0>", -LARGEST, 2), ("", -LARGEST, LARGEST)],
)
def test_clip_has_default_bounds_before_opset_11(load, opset, bounds, low, high):
    x, node = np.float32([-np.inf, -1, 1, np.inf, np.nan]), f"y = Clip{bounds}(x)"
    assert_array_equal(load(unary(node, opset, x.shape)).run(None, {"x": x}), [np.clip(x, low, high)])
    folded = model(f"() => (float[] y) {{ {node} }}", opset, x=x)
    assert_array_equal(load(folded).run(None, {}), [np.clip(x, low, high)])


def test_omitted_attributes_have_the_defaults_of_onnxs_schemas():
    compared = 0
    for schema in defs.get_all_schemas_with_history():
        if schema.domain or schema.name not in OPERATORS:
            continue
        version = schema.since_version
        if defs.get_schema(schema.name, max(version, OLDEST_OPSET)).since_version != version:
            continue
        for name, attribute in schema.attributes.items():
            if attribute.default_value.type:
                ours = OPERATORS[schema.name].attributes[name].default
                theirs = helper.get_attribute_value(attribute.default_value)
                if ours is None:  # the lowering chooses
                    assert schema.name in (
                        "Clip",
                        "DFT",
                        "Dropout",
                        "Hardmax",
                        "LogSoftmax",
                        "Pad",
                        "Softmax",
                    )
                elif (ours, theirs) not in [("linear", b"bilinear"), ((), [b"Tanh", b"Tanh"])]:  # alike
                    assert ours == (theirs.decode() if isinstance(theirs, bytes) else pytest.approx(theirs))
                    compared += 1
    assert compared > 100


@pytest.mark.parametrize("opset", [7, 8])
@pytest.mark.parametrize(
    ("nodes", "constants"),
    [
        ("y = Upsample<scales=[1.0,1.0,2.0,1.5]>(x)", {}),
        ('y = Upsample<mode="linear", scales=[1.0,1.0,2.0,3.0]>(x)', {}),
        ("y = BatchNormalization(x, s, b, m, v)", statistics(3)),
        ("y = BatchNormalization<spatial=0>(x, s, b, m, v)", statistics(3, 4, 5)),
        (
            "c = Conv(x, w) y = BatchNormalization<spatial=0>(c, s, b, m, v)",
            {"w": noise(3, 3, 1, 1), **statistics(3, 4, 5)},
        ),
        ("d = Dropout<ratio=0.9>(x) y = Softmax(d)", {}),
        ("s = Slice<starts=[1], ends=[9], axes=[2]>(x) y = Pad<pads=[0,0,1,0,0,0,0,2]>(s)", {}),
        ("p = PRelu(x, s) y = AveragePool<kernel_shape=[2,2], pads=[1,1,0,0]>(p)", {"s": noise(3, 1, 1)}),
    ],
)
def test_opsets_7_and_8_agree_with_onnxruntime(load, opset, nodes, constants):
    source, feed = unary(nodes, opset, **constants), {"x": noise(*SHAPE)}
    assert_agrees(load(source).run(None, feed), expected(source, feed))


@pytest.mark.parametrize("opset", [1, 6])
def test_an_older_opset_is_refused_by_name(load, opset):
    with pytest.raises(UnsupportedModelError, match=rf"opset {opset} \(supported: 7 to \d+\); convert"):
        load(unary("y = Relu(x)", opset))
    assert not backend.is_compatible(unary("y = Relu(x)", opset))


@pytest.mark.parametrize("source", ["Identity(x)", "Conv(x, w)", "Identity(w)"])
@pytest.mark.parametrize(
    ("node", "opset"),
    [
        ("y, m1, v1, m2, v2 = BatchNormalization(c, s, b, m, v)", 7),
        ("y, m1, v1, m2, v2 = BatchNormalization(c, s, b, m, v)", 9),
        ("y, m1, v1 = BatchNormalization<training_mode=1>(c, s, b, m, v)", 15),
        ("y = BatchNormalization<training_mode=1>(c, s, b, m, v)", 15),
        ("y = Dropout(c, half, yes)", 13),
        ("on = Not(no) y = Dropout(c, , on)", 13),
    ],
)
def test_training_is_refused_even_where_it_could_be_folded(load, source, node, opset):
    constants = {"w": noise(3, 3, 1, 1), "half": 0.5, "yes": True, "no": False, **statistics(3)}
    with pytest.raises(UnsupportedModelError, match="training"):
        load(unary(f"c = {source} {node}", opset, **constants))


MOST, LEAST = np.iinfo(np.int64).max, np.iinfo(np.int64).min
X = noise(1, 5, 1)


@pytest.mark.parametrize(
    ("node", "constants", "wanted"),
    [
        ("Squeeze(x, a)", {"a": np.int64([])}, X),
        ("Squeeze(x)", {}, X[0, :, 0]),
        ("Squeeze(x, a)", {"a": [0, -3]}, X[0]),
        ("ReduceSum(x, a)", {"a": [1, -2]}, X.sum(1, keepdims=True)),
        ("Slice(x, s, e, a, p)", {"s": [MOST], "e": [LEAST], "a": [1], "p": [-1]}, X[:, ::-1]),
        ("Slice(x, s, e, a, p)", {"s": [-1], "e": [MOST], "a": [1], "p": [-1]}, X[:, :0]),
        ("Slice(x, s, e, a, p)", {"s": [LEAST], "e": [LEAST], "a": [1], "p": [-1]}, X[:, :1]),
        ("Slice(x, s, e, a, p)", {"s": [MOST], "e": [LEAST], "a": [1], "p": [LEAST]}, X[:, 4:]),
        ('Resize<mode="cubic">(x, , , s)', {"s": [1, 5, 1]}, X),
        (
            'Resize<mode="linear">(x, , s)',
            {"s": [1, 1.125, 1]},
            np.interp((np.arange(5) + 0.5) / 1.125 - 0.5, range(5), X.ravel()).astype("f").reshape(X.shape),
        ),
    ],
)
def test_corners_of_axes_and_ranges_follow_the_specification(load, node, constants, wanted):
    assert_agrees(load(unary(f"y = {node}", 18, X.shape, **constants)).run(None, {"x": X}), [wanted])


def test_an_empty_attribute_squeezes_every_axis_of_length_1(load):
    source = unary("y = Squeeze(x)", 11, X.shape)
    source.graph.node[0].attribute.append(helper.make_attribute("axes", [], attr_type=7))
    assert_agrees(load(source).run(None, {"x": X}), expected(source, {"x": X}))


@pytest.mark.parametrize(
    "node",
    [
        "Slice(x, ones, ones, a)",
        "Pad(x, pads, , a)",
        "Resize<axes=[1,-2]>(x, , , ones)",
        "Unsqueeze(x, ones)",
    ],
)
def test_an_axis_with_two_sets_of_values_is_an_error(load, node):
    source = unary(f"y = {node}", 18, X.shape, a=[1, -2], ones=[1, 1], pads=[1, 2, 3, 4])
    with pytest.raises(acl.InvalidArgumentError, match=r"node 'y'.*(twice|repeated)"):
        load(source).run(None, {"x": X})
