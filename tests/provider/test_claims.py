"""Which nodes the provider takes, and that the model then gives what onnxruntime alone gives."""

import logging

import numpy as np
import onnx
import pytest
from onnx import helper

import acl
from acl.onnx._operators import OPERATORS
from benchmarks import networks
from tests.onnx.support import expected, model, noise, sentences
from tests.provider.support import NAME, assert_as_on_the_cpu, devices, load, onnxruntime, parts

SQUARES = {"x": noise(3, 2, 2)}
BRANCHES = """(float[n,2,2] x, bool c) => (float[n] y) {{
    d = Det(x)
    y = If(c) <then_branch = a () => (float[n] p) {{ p = Add(d, w) }},
               else_branch = b () => (float[n] q) {{ {} q = Neg(e) }}> }}"""


def check(source, taken, *feeds, **options):
    session = load(source, **options)
    assert parts(session) == taken
    for feed in feeds:
        assert_as_on_the_cpu(session, source, feed)


@pytest.mark.parametrize("optimise", [False, True])
def test_a_transformer_is_one_part(optimise):
    source = networks.export_bert(networks.bert_weights(layers=2, words=100, positions=32))
    session = load(source, optimise=optimise)
    assert [each.ep_name for each in session.get_provider_graph_assignment_info()] == [NAME]
    feed = sentences(7, 12)
    np.testing.assert_allclose(session.run(None, feed)[0], expected(source, feed)[0], atol=1e-4)


def test_an_operator_that_acl_lacks_stays_between_two_parts_and_the_log_says_why(caplog):
    source = model("(float[n,2,2] x) => (float[n] y) { a = Relu(x) d = Det(a) y = Neg(d) }")
    with caplog.at_level(logging.INFO, "acl"):
        check(source, [["Neg"], ["Relu"]], SQUARES, {"x": noise(9, 2, 2)})
    assert "the Det node 'd' stays with onnxruntime: the operator Det" in caplog.text
    assert "takes 2 of 3 nodes; parts: 2" in caplog.text


def test_no_path_leaves_a_part_and_comes_back():
    text = """(float[n,2,2] x) => (float[n] y, float[n,2,2] z) {
        a = Relu(x) d = Det(a) z = Neg(a) e = Det(x) f = Relu(e) g = Add(d, f) h = Det(z) y = Add(g, h) }"""
    check(model(text), [["Add", "Add"], ["Neg", "Relu", "Relu"]], SQUARES)


def test_a_shape_may_pass_from_one_part_to_another():
    text = """(float[n,2,2] x) => (float[n,2,2] y) {
        s = Shape(x) a = Relu(x) d = Det(a) u = Unsqueeze(d, axes) y = Expand(u, s) }"""
    taken = [["Expand", "Unsqueeze"], ["Relu", "Shape"]]
    check(model(text, axes=[1, 2]), taken, SQUARES, {"x": noise(4, 2, 2)})


@pytest.mark.parametrize(
    ("middle", "taken"),
    [
        ("s = Cast<to=8>(a) t = Identity(s) b = Cast<to=1>(t)", [["Neg"], ["Relu"]]),
        (
            "s = SequenceConstruct(a, a) o = Optional(s) t = OptionalGetElement(o) "
            "b = ConcatFromSequence<axis=0>(t)",
            [["Neg"], ["Relu"]],
        ),
        ("s = Optional(a) b = OptionalGetElement(s)", [["Neg"], ["Relu"]]),
        ("s = Cast<to=11>(a) t = Add(s, s) b = Cast<to=1>(t)", [["Neg"], ["Relu"]]),
        ("s = Reshape(a, seven) t = Transpose(s) b = Reshape(t, flat)", [["Neg"], ["Relu"]]),
    ],
    ids=["strings", "sequences", "optionals", "float64", "seven dimensions"],
)
def test_values_that_acl_cannot_hold_never_enter_a_part(middle, taken):
    text = f"(float[4] x) => (float[m] y) {{ a = Relu(x) {middle} y = Neg(b) }}"
    source = model(text, seven=[2, 1, 1, 1, 1, 1, 2], flat=[-1])
    check(source, taken, {"x": np.array([1, -2, 3, 4], np.float32)})


def test_a_limit_that_only_shapes_reveal_is_met_at_load():
    text = "(float[1,1,n,{0}] x) => (float[1,1,n,{0}] y) {{ y = Attention(x, x, x) }}"
    check(model(text.format(1024), 23), [], {"x": noise(1, 1, 2, 1024)})
    check(model(text.format(64), 23), [["Attention"]])


def test_nodes_that_load_only_apart_are_cut_apart(monkeypatch):
    session = acl.onnx.Session.__init__

    def refuse(self, graph, **options):
        kinds = {node.kind for node in graph.nodes}
        if {"Relu", "Neg"} <= kinds or "Abs" in kinds:
            raise acl.UnsupportedConfigError("not these")
        session(self, graph, **options)

    monkeypatch.setattr(acl.onnx.Session, "__init__", refuse)
    text = "(float[n,2,2] x) => (float[n,2,2] y) { a = Relu(x) b = Relu(a) c = Neg(b) d = Abs(c) y = Neg(d) }"
    check(model(text), [["Neg"], ["Neg"], ["Relu", "Relu"]], SQUARES)


def test_a_new_operator_of_acls_is_claimed_with_no_other_change(monkeypatch):
    source = model("(float[n,2,2] x) => (float[n] y) { y = Det(x) }")
    monkeypatch.setitem(OPERATORS, "Det", OPERATORS["Neg"])
    assert parts(load(source)) == [["Det"]]


def test_an_operator_of_another_domain_and_a_list_of_strings():
    text = """(float[3,1,2] x) => (float[3,1,1,2] y) {
        g = com.microsoft.FastGelu(x) y = RNN<hidden_size=2, activations=["Relu"]>(g, w, r) }"""
    source = model(text, w=noise(1, 2, 2), r=noise(1, 2, 2, seed=1))
    check(source, [["FastGelu", "RNN"]], {"x": noise(3, 1, 2)})


def test_attributes_of_every_kind_arrive():
    text = """(float[2,3] x) => (float[m,k] y) {
        a = LeakyRelu<alpha=0.25>(x) b = Transpose<perm=[1,0]>(a) c = ConstantOfShape<value=float[1]{2.5}>(s)
        d = Concat<axis=-1>(b, c) y = Pad<mode="edge">(d, pads) }"""
    taken = [["Concat", "ConstantOfShape", "LeakyRelu", "Pad", "Transpose"]]
    check(model(text, s=[3, 1], pads=[0, 1, 0, 0]), taken, {"x": noise(2, 3)})
    text = "(float[1,1,2,2] x) => (float[1,1,4,4] y) { y = Upsample<scales=[1.0,1.0,2.0,2.0]>(x) }"
    check(model(text, 7), [["Upsample"]], {"x": noise(1, 1, 2, 2)})


def test_optional_inputs_and_outputs_may_be_left_out():
    text = '(float[n] x) => (float[n] y) { a = Clip(x, "", top) y, unused = Dropout(a) }'
    check(model(text, top=0.5), [["Clip", "Dropout"]], {"x": noise(5)})


@pytest.mark.parametrize("external", [False, True])
def test_weights_outlive_their_file_and_onnxruntimes_copy(tmp_path, external):
    text = (
        "(float[n,2,2] x) => (float[k,2,2] y, float[k] z) { a = Concat<axis=0>(x, w) y = Neg(a) z = Det(w) }"
    )
    source, path = model(text.replace("[k] z", "[500] z"), w=noise(500, 2, 2)), tmp_path / "m.onnx"
    onnx.save(onnx.ModelProto.FromString(source.SerializeToString()), path, save_as_external_data=external)
    session = load(path)
    assert len([each.unlink() for each in tmp_path.iterdir()]) == 1 + external
    assert parts(session) == [["Concat", "Neg"]]
    assert_as_on_the_cpu(session, source, SQUARES)


def test_an_initializer_that_is_an_input_can_be_overridden():
    source = model("(float[3] x, float[3] w) => (float[3] y) { y = Add(x, w) }", w=[1.0, 2.0, 3.0])
    check(source, [["Add"]], {"x": noise(3)}, {"x": noise(3), "w": noise(3, seed=1)}, {"x": noise(3)})


def test_an_if_is_taken_whole_with_the_outer_values_that_it_reads():
    source = model(BRANCHES.format("e = Relu(d)"), w=[2.0])
    check(source, [["If"]], *(SQUARES | {"c": np.array(each)} for each in (True, False)))


def test_an_if_that_acl_cannot_run_has_parts_in_its_branches():
    source = model(BRANCHES.format("e = Det(x)"), w=[2.0])
    check(source, [["Add"], ["Neg"]], *(SQUARES | {"c": np.array(each)} for each in (True, False)))


def test_a_loop_is_taken_whole_and_a_size_may_depend_on_data():
    text = """(float[n] x, int64 trips) => (float[k] y, int64[1,j] places) {
        y = Loop(trips, "", x) <body = b (int64 i, bool c, float[m] s) => (bool again, float[l] t) {
            again = Identity(c) t = Concat<axis=0>(s, w) }>
        a = Relu(x) places = NonZero(a) }"""
    feeds = ({"x": noise(4 + trips), "trips": np.array(trips)} for trips in (0, 3, 2, 3))
    check(model(text, w=noise(300)), [["Loop", "NonZero", "Relu"]], *feeds)


def test_a_limit_inside_a_branch_leaves_the_if_to_onnxruntime():
    text = """(float[1,1,2,1024] x, bool c) => (float[1,1,2,1024] y) {
        y = If(c) <then_branch = a () => (float[1,1,2,1024] p) { p = Attention(x, x, x) },
                   else_branch = b () => (float[1,1,2,1024] q) { q = Neg(x) }> }"""
    check(model(text, 23), [["Neg"]], {"x": noise(1, 1, 2, 1024), "c": np.array(True)})


def test_float64_may_serve_inside_a_part():
    text = """(float[n] x) => (int64[1] y) {
        s = Shape(x) d = Cast<to=11>(s) r = Sqrt(d) y = Cast<to=7>(r) }"""
    check(model(text), [["Cast", "Cast", "Shape", "Sqrt"]], {"x": noise(10)})


def test_a_loop_that_acl_cannot_run_has_a_part_in_its_body():
    text = """(float[n,2,2] x, int64 trips) => (float[k] y) {
        d = Det(x)
        y = Loop(trips, "", d) <body = b (int64 i, bool c, float[m] s) => (bool again, float[j] t) {
            again = Not(never) e = Det(x) t = Concat<axis=0>(s, e, w) }> }"""
    session = load(source := model(text, w=noise(300), never=False))
    assert any("Concat" in each for each in parts(session))
    for trips in (0, 3):
        assert_as_on_the_cpu(session, source, SQUARES | {"trips": np.array(trips)})


def test_operators_that_onnxruntime_expands_are_offered_again():
    text = """(float[n] x) => (float[m] y) {
        a = Relu(x) s = SequenceConstruct(a, x)
        t = SequenceMap(s) <body = b (float[n] p) => (float[n] q) { q = Neg(p) }>
        y = ConcatFromSequence<axis=0>(t) }"""
    session = load(source := model(text))
    assert {"Neg", "Relu"} <= {kind for each in parts(session) for kind in each}
    assert_as_on_the_cpu(session, source, {"x": noise(5)})


def test_a_models_own_functions():
    source = model("(float[n,2,2] x) => (float[n] y) { a = Relu(x) y = mine.Twice(a) }")
    source.opset_import.append(helper.make_opsetid("mine", 1))
    text = '<domain: "mine", opset_import: ["": 17]> Twice (p) => (q) { d = Det(p) q = Add(d, d) }'
    source.functions.append(onnx.parser.parse_function(text))
    check(source, [["Add"], ["Relu"]], SQUARES)


def test_what_an_earlier_provider_has_taken_is_left_alone():
    devices()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    source = model("(float[n,2,2] x) => (float[n,2,2] y) { y = Relu(x) }")
    session = onnxruntime.InferenceSession(
        source.SerializeToString(), options, ["CPUExecutionProvider", NAME]
    )
    assert parts(session) == []
    assert_as_on_the_cpu(session, source, SQUARES)
