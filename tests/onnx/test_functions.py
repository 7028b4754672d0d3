"""Functions, a model's own and ONNX's, and what a model says of itself."""

import numpy as np
import pytest
from onnx import helper, parser

from acl.onnx import ModelError, UnsupportedModelError
from tests.onnx.support import assert_agrees, expected, model, noise

HEADING = '<domain: "local", opset_import: ["": 18, "local": 1]>'


def with_functions(nodes, *functions):
    text = (
        f'<ir_version: 10, opset_import: ["": 18, "local": 1]> g (float[4] x) => (float[4] y) {{ {nodes} }}'
    )
    return parser.parse_model(text + "".join(f"\n{HEADING} {each}" for each in functions))


def test_calls_nest_and_take_attributes_defaults_and_absent_inputs(load):
    source = with_functions(
        "a = local.Twice<slope=0.5>(x) y = local.Leak(a)",
        "Leak <a: float = 0.25> (x, low) => (y) { t = LeakyRelu<alpha: float = @a>(x) y = Clip(t, low) }",
        "Twice <slope> (x) => (y) { t = local.Leak<a: float = @slope>(x) y = local.Leak(t) }",
    )
    x = np.float32([-8, -1, 0, 3])
    assert_agrees(load(source).run(None, {"x": x}), [np.where(x < 0, x / 32, x)])


def test_an_error_names_the_call(load):
    with pytest.raises(UnsupportedModelError, match="the operator Det, in 'y'"):
        load(with_functions("y = local.F(x)", "F (a) => (b) { b = Det(a) }"))


def test_recursion_and_endless_expansion_are_refused(load, monkeypatch):
    with pytest.raises(ModelError, match="more than 24 deep"):
        load(with_functions("y = local.F(x)", "F (a) => (b) { b = local.F(a) }"))
    monkeypatch.setattr("acl.onnx._flattening.MOST_NODES", 1000)
    doubling = [f"F{n} (a) => (b) {{ t = local.F{n + 1}(a) b = local.F{n + 1}(t) }}" for n in range(20)]
    with pytest.raises(ModelError, match="limit of 1,000 nodes"):
        load(with_functions("y = local.F0(x)", *doubling, "F20 (a) => (b) { b = Neg(a) }"))


def test_onnxs_own_definition_serves_an_operator_that_acl_lacks(load):
    source, feed = model("(float[9] x) => (float[9] y) { y = Shrink<bias=0.25>(x) }", 18), {"x": noise(9)}
    assert_agrees(load(source).run(None, feed), expected(source, feed))
    with pytest.raises(UnsupportedModelError, match="Shrink"):
        load(model("(float[9] x) => (float[9] y) { y = Shrink<slope=0.25>(x) }", 18))


def test_metadata_is_that_of_onnxruntime(load):
    import onnxruntime

    source = model("(float[4] x) => (float[4] y) { y = Neg(x) }")
    source.producer_name, source.doc_string, source.model_version, source.domain = "us", "Negates.", 7, "x.y"
    helper.set_model_props(source, {"character": "a\nb"})
    session, theirs = load(source), onnxruntime.InferenceSession(source.SerializeToString()).get_modelmeta()
    session.get_modelmeta().custom_metadata_map.clear()
    assert vars(session.get_modelmeta()) == {
        name: getattr(theirs, name) for name in vars(session.get_modelmeta())
    }
    assert session.get_provider_options()[session.get_providers()[0]]["precision"] == "f32"
