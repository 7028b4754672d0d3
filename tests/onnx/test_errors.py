"""What is refused, and in what words."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acl
from acl.onnx import ModelError, UnsupportedModelError
from acl.onnx._model import Model
from tests.onnx.support import assert_agrees, expected, model, noise, sentences

ADD = "(float[n,4] x, float[n,4] y) => (float[n,4] z) { s = Add(x, y) z = Mul(s, w) }"
X = noise(3, 4)


def adding():
    return model(ADD, w=noise(4))


def test_everything_unsupported_is_listed_at_once(load):
    text = """(float[1,1,4,4] x, double[2,2] d)
        => (float[?] a, float[?] b, float[?] c, float[?] e, double[2,2] f) {
        a = Det(x) b = Det(x) c = Resize<antialias=2>(x, , s) e = Relu<slope=2>(x) f = Neg(d) }"""
    with pytest.raises(UnsupportedModelError) as caught:
        load(model(text, 18, s=[1.0, 1, 2, 2]))
    assert caught.value.problems == (
        "the operator Det, in 'a', 'b'",
        "Resize with antialias=2 (supported: 0, 1), in 'c'",
        "Relu with the attribute slope, in 'e'",
        "Neg of float64, in 'f'",
        "the type float64, of the input 'd'",
        "the type float64, of the output 'f'",
    )
    assert all(problem in str(caught.value) for problem in caught.value.problems)


def test_every_malformed_node_is_named(load):
    text = "(float[4] x) => (float[4] y) { a = Neg(u) b = Abs(a) b = Neg(x) c = If(x) y = Add(b, v) }"
    with pytest.raises(ModelError, match=r"'a' reads 'u'.*'b', which already.*'c' needs.*'y' reads 'v'"):
        load(model(text))
    text = "() => (float[] y, float[] z) { y = Gather(x, i) z = Reshape(x, i) }"
    with pytest.raises(ModelError, match=r"Gather node 'y'.*Reshape node 'z'"):
        load(model(text, x=noise(3), i=[5]))


def test_every_node_that_the_shapes_do_not_suit_is_named(load):
    text = "(float[n] x) => (float[] y, float[] z) { y = Add(x, w) z = Mul(x, w) }"
    with pytest.raises(acl.InvalidArgumentError, match=r"Add node 'y'.*Mul node 'z'"):
        load(model(text, w=noise(3))).run(None, {"x": noise(4)})


def test_operands_of_two_types_are_refused(load):
    with pytest.raises(UnsupportedModelError, match="Add of both float32 and int64, in 'y'"):
        load(model("(float[4] x, int64[4] i) => (float[4] y) { y = Add(x, i) }"))


def test_the_names_of_internal_operators_are_not_open_to_models(load):
    source = model("(float[4] x) => (float[4] y) { y = acl.Standardize<axes=[0], epsilon=0.1>(x) }")
    with pytest.raises(UnsupportedModelError, match="Standardize"):
        load(source)


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"x": X}, r"'y' is missing; expected 'x' as float32 \(n, 4\), 'y' as"),
        ({"x": X, "y": X, "t": X}, "has no input 't'"),
        ({"x": X, "y": X.astype(float)}, r"'y' is float64; expected float32 \(n, 4\)"),
        ({"x": X, "y": X.T}, r"'y' has the shape \(4, 3\); expected float32 \(n, 4\)"),
        ({"x": X, "y": X[0]}, r"'y' has the shape \(4,\)"),
        ({"x": X, "y": X[:2]}, "n is 3 in the input 'x', but 2 in 'y'"),
        ({"x": X, "y": "text"}, "real numbers"),
        ([X, X], "must be a dict by name"),
    ],
)
def test_a_wrong_input_says_what_was_expected(load, feed, message):
    with pytest.raises(acl.InvalidArgumentError, match=message):
        load(adding()).run(None, feed)


def test_wrong_outputs_and_options(load, ctx, fresh):
    session, feed = load(adding()), {"x": X, "y": X}
    for call, message in [
        (lambda: session.run(["s"], feed), "no output 's'; expected one of 'z'"),
        (lambda: session.run("z", feed), "must be a list"),
        (lambda: session.run(None, {"x": X, "y": fresh.tensor(X)}), "context"),
        (
            lambda: session.run_on_device(None, feed, out=[ctx.tensor(X[:2])]),
            r"'z' is .*\(2, 4\).*configured for",
        ),
        (lambda: session.run_on_device(None, feed, out=[]), "list of 1 tensors"),
        (lambda: session.compile({"x": (3, 4)}), "'y' is missing"),
        (lambda: load(adding(), precision="int8"), "expected 'f32' or 'f16'"),
        (lambda: load(adding(), max_plans=0), "1 or more"),
        (lambda: load(17), "a path, bytes or a ModelProto"),
    ]:
        with pytest.raises(acl.InvalidArgumentError, match=message):
            call()


def test_output_names_are_any_iterable_of_strings(load):
    session, feed = load(adding()), {"x": X, "y": X}
    wanted = [2 * X * noise(4)]
    assert_agrees(session.run(np.array(["z", "z"]), feed), 2 * wanted)
    assert_agrees([each.numpy() for each in session.run_on_device(iter(["z"]), feed)], wanted)
    for names in 0, 1, b"z", [["z"]], np.array("z"), session.get_outputs():
        with pytest.raises(TypeError, match=r"list of names, such as \['z'\], or None, not"):
            session.run(names, feed)


def test_a_token_beyond_the_vocabulary(load, bert):
    feed = sentences(4)
    feed["input_ids"][0, 2] = 100
    with pytest.raises(acl.InvalidArgumentError, match="out of range for an axis of length 100"):
        load(bert).run(None, feed)


def test_ids_need_not_suit_a_branch_that_is_not_taken(load):
    text = """(bool c, int64[1] i) => (float[1,2] y) {
        y = If(c) <then_branch = a () => (float[1,2] t) { t = Gather(long, i) },
            else_branch = b () => (float[1,2] t) { t = Gather(short, i) }> }"""
    source = model(text, long=noise(10, 2), short=noise(4, 2))
    session, feed = load(source), {"c": np.array(True), "i": np.array([7])}
    assert_agrees(session.run(None, feed), expected(source, feed))
    with pytest.raises(acl.InvalidArgumentError, match="length 10"):
        session.run(None, {**feed, "i": [10]})


@pytest.mark.parametrize("kind", ["Gather", "GatherElements", "GatherND"])
def test_a_constant_index_beyond_a_constant_is_refused_at_load(load, kind):
    with pytest.raises(ModelError, match=f"the {kind} node 'y' .*(index 5|an index) is out of bounds"):
        load(model(f"() => (float[] y) {{ y = {kind}(x, i) }}", x=noise(3), i=[5]))


def test_more_tokens_than_positions(load, bert):
    with pytest.raises(acl.InvalidArgumentError, match=r"Add node .*\(1, 33, 384\).*\(1, 32, 384\)"):
        load(bert).run(None, sentences(33))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "is empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(40), "not an ONNX model"),
        (b'{"model": 1}', "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (None, "No such file"),
    ],
)
def test_a_file_that_is_not_a_model(load, tmp_path, contents, message):
    if contents is not None:
        (tmp_path / "m.onnx").write_bytes(contents)
    with pytest.raises(ModelError, match=f"m.onnx: .*{message}"):
        load(tmp_path / "m.onnx")


def test_a_file_past_the_limit_is_not_read(load, tmp_path):
    with (tmp_path / "m.onnx").open("wb") as file:
        file.truncate(1 << 31)
    with pytest.raises(ModelError, match="limit of 2 GB"):
        load(tmp_path / "m.onnx")


def test_a_file_cut_anywhere_is_called_truncated():
    whole = adding().SerializeToString()
    for length in range(1, len(whole)):
        with pytest.raises(ModelError, match="truncated"):
            Model.load(whole[:length])


@settings(max_examples=400)
@given(st.data())
def test_a_damaged_model_loads_or_raises_our_error(data):
    text = """(float[1,2,4,4] x) => (float[?,?] y) { s = Constant<value_ints=[1,-1]>()
        t = Concat<axis=0>(w, w) c = Conv<strides=[1,1]>(x, t)
        n = BatchNormalization(c, v, v, v, v) r = Reshape(n, s) y = Softmax(r) }"""
    damaged = bytearray(model(text, w=noise(1, 2, 1, 1), v=[1.0, 2.0]).SerializeToString())
    damaged[data.draw(st.integers(0, len(damaged) - 3))] = data.draw(st.integers(0, 255))
    try:
        loaded = Model.load(bytes(damaged))
    except (ModelError, UnsupportedModelError):
        return
    assert loaded.output_names


@settings(max_examples=400)
@given(st.data())
def test_a_damaged_model_with_subgraphs_loads_or_raises_our_error(data):
    text = """(float[2,4] x, int64 n, bool c) => (float[?] y) { e = SequenceEmpty()
        r = RandomNormalLike<seed=1.0>(x) s = Scan(r) <num_scan_inputs=1, scan_input_axes=[1],
            body = a (float[2] v) => (float[2] w) {
            w = If(c) <then_branch = p () => (float[2] t) { t = Shrink<bias=1.0>(v) },
                else_branch = q () => (float[2] t) { t = Neg(v) }> }>
        l = Loop(n, c, e) <body = b (int64 i, bool g, seq(float[?]) u) => (bool h, seq(float[?]) z) {
            h = Not(g) k = Unique(s) z = SequenceInsert(u, k) }>
        y = ConcatFromSequence<axis=0>(l) }"""
    damaged = bytearray(model(text, 18).SerializeToString())
    damaged[data.draw(st.integers(0, len(damaged) - 3))] = data.draw(st.integers(0, 255))
    try:
        loaded = Model.load(bytes(damaged))
    except (ModelError, UnsupportedModelError):
        return
    assert loaded.output_names


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Neg(u)", "reads 'u', which nothing before it computes"),
        ("y = Neg(x) y = Abs(x)", "already has a value"),
        ("u = Neg(x)", "nothing computes its output 'y'"),
    ],
)
def test_a_malformed_graph(load, nodes, message):
    with pytest.raises(ModelError, match=message):
        load(model(f"(float[4] x) => (float[4] y) {{ {nodes} }}"))


@pytest.mark.parametrize("nodes", ["c = ConstantOfShape(n) d = Exp(c)", "d = Range(zero, limit, one)"])
def test_a_huge_constant_is_refused_without_being_made(load, nodes):
    text = f"(float[1] x) => (float[?] y) {{ {nodes} y = Add(x, d) }}"
    with pytest.raises(acl.AclError, match=r"cannot allocate|the limit is"):
        load(model(text, n=[1 << 40], zero=0.0, limit=1e12, one=1.0)).run(None, {"x": noise(1)})


@pytest.mark.parametrize(("scale", "message"), [(-2.0, "each above 0"), (1e9, "the limit is")])
def test_an_impossible_scale_is_refused(load, scale, message):
    source = model("(float[2] x) => (float[?] y) { y = Resize(x, , scales) }", scales=[scale])
    with pytest.raises(acl.AclError, match=message):
        load(source).run(None, {"x": noise(2)})


class TestExternalData:
    @pytest.fixture
    def path(self, tmp_path):
        (path := tmp_path / "folder" / "m.onnx").parent.mkdir()
        onnx.save(adding(), path, save_as_external_data=True, location="m.data", size_threshold=0)
        return path

    def test_it_is_read_from_beside_the_model(self, load, path):
        assert_agrees(load(path).run(None, {"x": X, "y": X}), [2 * X * noise(4)])

    @pytest.mark.parametrize("way", ["parent", "absolute", "link"])
    def test_it_is_not_read_from_elsewhere(self, load, path, tmp_path, way):
        outside = path.with_name("m.data").rename(tmp_path / "outside.data")
        path.with_name("link").symlink_to(outside)
        source = onnx.load(path, load_external_data=False)
        location = {"parent": "../outside.data", "absolute": str(outside), "link": "link"}[way]
        source.graph.initializer[0].external_data[0].value = location
        path.write_bytes(source.SerializeToString())
        with pytest.raises(ModelError, match="only from the model's own folder"):
            load(path)

    def test_it_may_be_short_missing_or_without_a_folder(self, load, path):
        with pytest.raises(ModelError, match="load the model by its path"):
            load(path.read_bytes())
        path.with_name("m.data").write_bytes(np.zeros(3, np.float32).tobytes())
        with pytest.raises(ModelError, match=r"'m.data' is truncated"):
            load(path)
        path.with_name("m.data").unlink()
        with pytest.raises(ModelError, match="has no such file"):
            load(path)


def test_a_node_without_its_first_output_goes_by_the_next(load):
    text = '(float[t,1,d] x) => (float[1,1,4] last) { "", last = LSTM<hidden_size=4>(x, w, r) }'
    with pytest.raises(acl.InvalidArgumentError, match="the LSTM node 'last' cannot"):
        load(model(text, w=noise(1, 16, 3), r=noise(1, 16, 4))).run(None, {"x": noise(2, 1, 5)})


@pytest.mark.parametrize("length", [-1, 5])
def test_reverse_sequence_refuses_a_length_out_of_range(load, length):
    session = load(model("(float[4,2] x, int64[2] n) => (float[4,2] y) { y = ReverseSequence(x, n) }"))
    with pytest.raises(IndexError, match="the node 'y'"):
        session.run(None, {"x": noise(4, 2), "n": np.array([2, length])})
