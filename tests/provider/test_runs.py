"""Tensors in and out, errors, threads and options."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import acl
import mlgo
from acl.onnx import provider
from tests.onnx.support import model, noise
from tests.provider.support import NAME, Errors, assert_as_on_the_cpu, devices, load, onnxruntime, parts

NEGATE = model("(float[n] x) => (float[n] y) { y = Neg(x) }")
LOOKUP = model("(int64[n] i) => (float[n] y) { y = Gather(table, i) }", table=[10.0, 20.0, 30.0])
LAYERS = """(float[4,8] x) => (float[4,8] y) {
    a = MatMul(x, w) r = Reshape(a, squares) d = Det(r) e = Expand(d, shape)
    f = MatMul(e, v) y = MatMul(f, w) }"""


@pytest.fixture
def providers():
    from acl._bindings._handles import providers

    return providers


def test_its_names():
    assert provider.get_ep_names() == [NAME] == [each.ep_name for each in devices()]
    assert NAME.endswith("ExecutionProvider")
    assert NAME.lower() != "aclexecutionprovider"
    assert devices()[0].ep_metadata["version"] == acl.__version__
    assert load(NEGATE).get_providers() == [NAME, "CPUExecutionProvider"]


def test_a_missing_library_says_why(monkeypatch, tmp_path):
    (tmp_path / "native").mkdir()
    (tmp_path / "native/missing.txt").write_text("there was no C compiler\n")
    package = type("Spec", (), {"origin": str(tmp_path / "__init__.py")})
    monkeypatch.setattr("acl.onnx.provider._library.find_spec", lambda name: package)
    with pytest.raises(acl.UnsupportedConfigError, match="because at installation there was no C compiler"):
        provider.get_library_path()


def test_scalars_empty_tensors_and_unknown_ranks():
    source = model("(float[] x) => (float[] y) { y = Neg(x) }")
    session = load(source)
    for shape in [(), (0,), (3,), (2, 0, 3), (1, 5), ()]:
        assert_as_on_the_cpu(session, source, {"x": np.asarray(noise(*shape))})


@pytest.mark.parametrize("kind", ["bool", "int8", "uint16", "int64", "float16"])
def test_types(kind):
    source = model(f"({kind}[n] x) => ({kind}[m] y) {{ y = Concat<axis=0>(x, x) }}")
    session = load(source)
    assert parts(session) == [["Concat"]]
    assert_as_on_the_cpu(session, source, {"x": np.arange(5).astype(kind)})


@pytest.mark.parametrize("discrete", [False, True])
def test_small_and_large_tensors_together_at_any_address(monkeypatch, discrete):
    if discrete:
        monkeypatch.setattr("acl.runtime._engine.probe", lambda compiler, stream: 0)
    text = """(float[n] a, float[m] b) => (float[m] y, float[n] x, float[n] z) {
        x = Neg(a) y = Neg(b) z = Neg(x) }"""
    session = load(source := model(text))
    for n, m, skipped in [(3, 400_000, 0), (400_000, 3, 1), (400_000, 400_001, 3), (3, 3, 1)]:
        feed = {"a": noise(n + skipped)[skipped:], "b": noise(m)}
        kept = {name: each.copy() for name, each in feed.items()}
        assert_as_on_the_cpu(session, source, feed)
        assert all(np.array_equal(feed[name], kept[name]) for name in feed)


@pytest.mark.parametrize("size", [5, 100_000])
def test_an_output_goes_into_the_callers_memory_and_no_further(size):
    session, x, memory = load(NEGATE), noise(size), np.full(size + 2, 7, np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, np.float32, [size], memory[1:].ctypes.data)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(memory, [7, *-x, 7])
    binding.bind_output("y", "cpu", 0, np.float32, [size - 1], memory.ctypes.data)
    with pytest.raises((RuntimeError, Errors.Fail, Errors.InvalidArgument), match="hape"):
        session.run_with_iobinding(binding)
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], -x)


def test_an_output_may_be_bound_to_the_memory_of_an_input():
    size = 1 << 16
    session = load(model("(float[n,n] x) => (float[n,n] y) { y = Transpose(x) }"))
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type([256, 256], np.float32)
    value.update_inplace(x := np.arange(size, dtype=np.float32).reshape(256, 256))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y", value)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(value.numpy(), x.T)


def test_a_stale_shape_inside_the_model_does_no_harm():
    text = "(float[n,2,2] x) => (float[m] y) <float[3] d> { d = Det(x) y = Neg(d) }"
    session = load(model(text))
    for count in (3, 5, 3):
        x = noise(count, 2, 2)
        np.testing.assert_allclose(session.run(None, {"x": x})[0], -np.linalg.det(x), 1e-4)


def test_an_error_in_a_run_reaches_the_caller_and_the_next_run_is_right(capsys):
    session = load(LOOKUP)
    session.enable_fallback()
    with pytest.raises(Errors.InvalidArgument, match=r"acl: .*'y'"):
        session.run(None, {"i": np.array([0, 3])})
    assert (session.get_providers()[0], capsys.readouterr().out) == (NAME, "")
    np.testing.assert_array_equal(session.run(None, {"i": np.array([2, 0])})[0], [30, 10])


def test_shapes_that_do_not_fit_are_an_error():
    session = load(model("(float[n] a, float[m] b) => (float[k] y) { y = Add(a, b) }"))
    with pytest.raises(Errors.InvalidArgument, match=r"acl: the Add node 'y' cannot take .*\(2,\).*\(3,\)"):
        session.run(None, {"a": noise(2), "b": noise(3)})


def test_a_limit_that_only_a_run_reveals_lets_onnxruntime_fall_back(capsys):
    devices()
    source = model("(float[1,1,2,n] x) => (float[1,1,2,n] y) { y = Attention(x, x, x) }", 23)
    feed = {"x": noise(1, 1, 2, 1024)}
    with pytest.raises(Errors.EPFail, match=r"acl: .*512"):
        load(source).run(None, feed)
    session = onnxruntime.InferenceSession(source.SerializeToString(), providers=[NAME])
    assert_as_on_the_cpu(session, source, feed)
    assert "Falling back" in capsys.readouterr().out


def test_eight_threads_share_one_model_and_each_gets_its_own_errors():
    text = """(float[n,2,2] x, int64[m] i) => (float[m] y) { a = Neg(x) d = Det(a) y = Gather(d, i) }"""
    session = load(model(text))

    def work(thread):
        for turn in range(30):
            x = noise(count := 2 + (thread + turn) % 5, 2, 2, seed=thread)
            if turn % 7 == thread % 7:
                with pytest.raises(Errors.InvalidArgument):
                    session.run(None, {"x": x, "i": np.array([0, count])})
            (y,) = session.run(None, {"x": x, "i": np.arange(count)[::-1].copy()})
            np.testing.assert_allclose(y, np.linalg.det(x)[::-1], 1e-4, 1e-5)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_a_session_that_is_dropped_frees_its_context_and_leaves_the_others(providers):
    first = load(NEGATE)
    gc.collect()
    before, second = set(providers), load(LOOKUP)
    (context,) = [providers[handle].context for handle in set(providers) - before]
    second.run(None, {"i": np.array([1])})
    del second
    gc.collect()
    assert (set(providers), context.closed, context.refcount) == (before, True, 0)
    assert_as_on_the_cpu(first, NEGATE, {"x": noise(4)})


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"precision": "f64"}, "precision is 'f64'; expected 'f32' or 'f16'"),
        ({"precision": "f16", "dtype": "f32"}, "precision is both"),
        ({"precison": "f16"}, "no option 'precison'; expected device, precision"),
        ({"device": "no such device"}, "no device matches 'no such device'"),
        ({"max_plans": "0"}, "max_plans is '0'; expected 1 or more"),
        ({"max_plans": "many"}, "max_plans is 'many'"),
    ],
)
def test_a_bad_option_is_an_error_at_load(options, complaint):
    with pytest.raises((Errors.InvalidArgument, RuntimeError), match=complaint):  # by onnxruntime's version
        load(NEGATE, **options)


def test_options_reach_the_context_and_the_sessions(providers, tmp_path):
    leaf = mlgo.Leaf(0, mlgo.Choice("native"))
    mlgo.dump(mlgo.Heuristics([mlgo.Tree("gemm-config", "g77", "f32", [leaf])]), file := tmp_path / "m.mlgo")
    session = load(NEGATE, device="0", heuristics=str(file), ip_target="g77", dtype="f16", max_plans="")
    made = providers[max(providers)]
    assert made.context.device.name == acl.devices()[0].info.name
    assert (made.context.ip_target, made.context._engine.settings.heuristics_file) == ("g77", str(file))
    assert made.parts[0].session.precision == "f16"
    del session


def test_f16_and_the_nodes_that_it_leaves_alone():
    source = model(LAYERS, w=np.eye(8), v=np.eye(8) * 1000, squares=[8, 2, 2], shape=[4, 8])
    feed = {"x": np.tile(np.float32([30, 0, 0, 30]), (4, 2))}
    with pytest.raises(Errors.InvalidArgument, match=r"acl: .*'f'"):
        load(source, precision="f16").run(None, feed)
    assert_as_on_the_cpu(load(source, precision="f16", keep_f32="f, y*"), source, feed)
    with pytest.warns(acl.AclWarning, match="keep_f32 names 'z', but"):
        load(source, precision="f16", keep_f32="y,z")
