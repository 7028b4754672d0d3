"""Sessions: shapes, plans, tensors, precision, lifetimes and threads."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import acl
import mlgo
from tests.onnx.support import assert_agrees, cosines, expected, model, noise, sentences

WEIGHT = noise(256, 512) / 16
LAYER = model(
    "(float[n,256] x) => (float[n,512] y, float[n,256] z) { p = MatMul(x, w) y = Relu(p) z = Neg(x) }",
    w=WEIGHT,
)


def layer(x):
    return [np.maximum(x.astype(float) @ WEIGHT, 0).astype(np.float32), -x.astype(np.float32)]


def test_it_describes_itself_as_onnxruntime_does(load):
    session = load(LAYER.SerializeToString())
    assert [(x.name, x.type, x.shape) for x in session.get_inputs()] == [("x", "tensor(float)", ["n", 256])]
    assert [each.name for each in session.get_outputs()] == ["y", "z"]


@pytest.mark.parametrize("lengths", [(20, 9), (1,), (32, 32, 0)])
def test_an_encoder_at_any_size(load, bert, lengths):
    feed = sentences(*lengths)
    assert_agrees(load(bert).run(None, feed), expected(bert, feed))


def test_f16_keeps_the_mask_finite(load, bert):
    feed = sentences(32, 9, 0)
    (result,) = load(bert, precision="f16").run(None, feed)
    assert result.dtype == np.float32
    assert cosines(result, expected(bert, feed)[0]).min() > 0.9999


def test_f16_keeps_statistics_and_large_constants_from_overflowing(load):
    text = """(float[8,256] x) => (float[8,512] norm, float[8,1] length, float[8,512] weights) {
        p = MatMul(x, w) norm = LayerNormalization(p, ones) s = Mul(p, p) length = ReduceSum(s, last)
        big = Mul(p, huge) small = Div(big, huger) weights = Softmax(small) }"""
    source = model(text, w=WEIGHT, ones=np.ones(512), last=[1], huge=1e6, huger=1e10)
    feed = {"x": noise(8, 256) * 3000}
    assert_agrees(load(source, precision="f16").run(None, feed), expected(source, feed), 2e-3)


def test_f16_keeps_the_angles_of_rotary_embeddings(load):
    text = """(float[1,n] places) => (float[8,n] y) {
        angles = MatMul(frequencies, places) y = Cos(angles) }"""
    source = model(text, frequencies=0.7 ** np.arange(8)[:, None])
    feed = {"places": np.arange(4000, 4032, dtype=np.float32)[None]}
    assert_agrees(load(source, precision="f16").run(None, feed), expected(source, feed), 2e-3)


def test_chosen_outputs_come_in_the_order_asked(load):
    session, x = load(LAYER), noise(8, 256)
    assert_agrees(session.run(["z", "y", "z"], {"x": x}), [layer(x)[i] for i in (1, 0, 1)])
    assert len(session.profile({"x": x}, ["z"]).kernels) == 1


def test_an_output_may_be_an_input_or_a_constant(load):
    source = model("(float[2] x, float[2] unused) => (float[2] x, float[3] c) { u = Neg(x) }", c=noise(3))
    assert_agrees(load(source).run(None, {"x": noise(2), "unused": noise(2)}), [noise(2), noise(3)])


def test_any_memory_order_and_an_empty_batch(load):
    session, x = load(LAYER), noise(8, 256)
    for each in (np.asfortranarray(x), x[::-1], np.broadcast_to(x[0], x.shape), x.astype(">f4"), x[:0]):
        assert_agrees(session.run(None, {"x": each}), layer(each))
    assert_agrees(session.run(None, {"x": x.tolist()}), layer(x))


def test_a_list_of_integers_is_taken_only_if_they_fit(load):
    for kind, fits, beyond in ("int8", [-128, 127], [0, 300]), ("uint8", [0, 255], [-1, 0]):
        session = load(model(f"({kind}[2] x) => ({kind}[2] y) {{ y = Identity(x) }}"))
        assert session.run(None, {"x": fits})[0].tolist() == fits
        with pytest.raises(acl.InvalidArgumentError, match=f"holds {sum(beyond)}; expected {kind}"):
            session.run(None, {"x": beyond})


def test_results_are_not_overwritten_by_later_runs(load):
    session, x = load(LAYER), noise(8, 256)
    first = session.run(None, {"x": x})
    session.run(None, {"x": -x})
    assert_agrees(first, layer(x))


def test_device_tensors_go_in_and_come_out(load, ctx):
    session, x, queue = load(LAYER), noise(8, 256), ctx.create_queue()
    y, z = session.run_on_device(None, {"x": ctx.tensor(x.T.copy()).T}, queue=queue)
    assert_agrees([y.numpy(), z.numpy()], layer(x))
    assert session.run_on_device(None, {"x": z}, out=[y, z]) == [y, z]  # z is read and written
    assert_agrees([y.numpy(), z.numpy()], layer(-x))
    assert_agrees(session.run(None, {"x": z}), layer(x))


def test_a_small_input_may_decide_a_shape(load):
    session = load(model("(float[6] x, int64[2] s) => (float[?,?] y) { y = Reshape(x, s) }"))
    for shape in (2, 3), (3, 2):
        assert_agrees(session.run(None, {"x": noise(6), "s": np.array(shape)}), [noise(6).reshape(shape)])
    with pytest.raises(acl.UnsupportedConfigError, match="'s' decides a shape"):
        session.compile()


def test_a_shape_chooses_the_branch_of_an_if(load):
    source = model(
        """(float[3,n] x) => (float[] y) { s = Shape<start=1>(x) c = Equal(s, one)
        y = If(c) <then_branch = a () => (float[] t) { t = Squeeze(x, one) },
            else_branch = b () => (float[] t) { t = Neg(x) }> }""",
        one=[1],
    )
    session = load(source)
    assert_agrees(session.run(None, {"x": noise(3, 1)}), [noise(3, 1)[:, 0]])
    assert_agrees(session.run(None, {"x": noise(3, 2)}), [-noise(3, 2)])


def test_plans_are_bounded_and_share_their_weights(load, ctx, tmp_path):
    """Under one config, since another may pack a weight in another layout."""
    config = load(LAYER).profile({"x": noise(20, 256)}, ["y"]).kernels[-1].config
    tree = mlgo.Tree("gemm-config", ctx.ip_target, "f32", (mlgo.Leaf(0, mlgo.Choice.parse(str(config))),))
    mlgo.dump(mlgo.Heuristics((tree,)), tmp_path / "one.mlgo")
    with acl.create_context(kernel_config_file=tmp_path / "one.mlgo") as fresh:
        session = load(LAYER, context=fresh, max_plans=3)
        for rows in (1, 3, 9, 20, 21, 29, 4, 30):
            assert_agrees(session.run(None, {"x": noise(rows, 256)}), layer(noise(rows, 256)))
        assert session.plan_count == 3
        staged = 3 * 32 * (256 + 512 + 256) * 4
        assert fresh.memory_used + session.memory_shared < 1.5 * WEIGHT.nbytes + staged
        assert fresh.compile_context.programs_compiled < 8


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_packing_enlarges_the_weights_only_so_far(load, fresh, precision):
    weights = {f"w{i}": noise(768, 768, seed=i) / 28 for i in range(8)}
    layers = " ".join(f"x{i + 1} = MatMul(x{i}, w{i})" for i in range(8))
    source = model(f"(float[64,768] x0) => (float[64,768] x8) {{ {layers} }}", **weights)
    feed = {"x0": noise(64, 768)}
    with load(source, context=fresh, precision=precision) as session:
        (result,), (reference,) = session.run(None, feed), expected(source, feed)
        assert cosines(result, reference).min() > 0.9999
        stored = sum(each.nbytes for each in weights.values()) / (2 if precision == "f16" else 1)
        assert fresh.memory_used + session.memory_shared < 1.3 * stored + 4 * result.nbytes


def test_closing_frees_everything_without_the_collector(load, fresh):
    gc.disable()
    try:
        with load(LAYER, context=fresh) as session:
            session.run(None, {"x": noise(8, 256)})
            assert fresh.refcount == 1
        assert (fresh.refcount, fresh.memory_used) == (0, 0)
    finally:
        gc.enable()
    with pytest.raises(acl.InvalidStateError, match="closed"):
        session.run(None, {"x": noise(8, 256)})


def test_it_takes_new_shapes_after_its_context_is_closed(load, fresh):
    session = load(LAYER, context=fresh)
    fresh.close()
    assert_agrees(session.run(None, {"x": noise(8, 256)}), layer(noise(8, 256)))


def test_many_runs_hold_no_more_memory(load, fresh):
    session, feed = load(LAYER, context=fresh), {"x": noise(8, 256)}
    session.run(None, feed)
    before = fresh.memory_used, fresh.memory_pooled
    for _ in range(200):
        session.run(None, feed)
    assert (fresh.memory_used, fresh.memory_pooled) == before


def test_eight_threads_each_get_their_own_answer(load):
    session = load(LAYER, max_plans=2)
    inputs = [noise(8 + seed % 3, 256, seed=seed) for seed in range(48)]
    with ThreadPoolExecutor(8) as pool:
        for x, results in zip(inputs, pool.map(lambda x: session.run(None, {"x": x}), inputs), strict=True):
            assert_agrees(results, layer(x))


def test_as_an_operator_it_outlives_its_session(load, ctx):
    with load(LAYER) as session:
        operator = session.compile({"x": (8, 256)})
    assert (operator.input_slots, operator.output_slots) == ({"x": 0}, {"y": 1, "z": 2})
    outputs, pack = [*map(ctx.create_tensor, operator.output_descriptors.values())], ctx.create_tensor_pack()
    with pytest.raises(acl.InvalidArgumentError, match=r"slot 0 \(the input 'x'\)"):
        operator.run(None, pack)
    for slot, tensor in enumerate([ctx.tensor(noise(8, 256)), *outputs]):
        pack.add(tensor, slot)
    operator.run(None, pack)
    assert_agrees([each.numpy() for each in outputs], layer(noise(8, 256)))
    pack.add(ctx.tensor(noise(9, 256)), 0)
    with pytest.raises(acl.InvalidArgumentError, match=r"the input 'x' is .*\(9, 256\)"):
        operator.run(None, pack)


def test_a_profile_names_the_nodes_of_each_kernel_in_order(load):
    profile = load(LAYER).profile({"x": noise(8, 256)})
    assert {(each.nodes, each.operators) for each in profile.kernels} == {
        (("p", "y"), ("matmul", "relu")),
        (("z",), ("negative",)),
    }
    first, *_, last = profile.kernels
    assert 0 == first.start < first.seconds <= last.start < profile.seconds


def test_a_second_process_compiles_nothing_and_exits_cleanly(load, tmp_path):
    (path := tmp_path / "layer.onnx").write_bytes(LAYER.SerializeToString())
    load(path).run(None, {"x": noise(8, 256)})
    script = f"""
import sys, numpy, acl
session = acl.onnx.Session({str(path)!r})
session.run_on_device(None, dict(x=numpy.ones((8, 256), "f")))
print(session.context.compile_context.programs_compiled, "onnx" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, "0 False\n", "")
