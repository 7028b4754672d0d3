"""Constants that the host computes: their memory, and their types."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper

import acl
from acl.onnx import ModelError, _allowance
from acl.onnx._model import supported_graph
from tests.onnx.support import assert_agrees, expected, model, noise

CAPPED = """
import resource, sys
import numpy as np
import acl, acl.onnx

ctx = acl.create_context()
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (3 << 30),) * 2)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
try:
    (y,) = acl.onnx.Session(sys.argv[1], context=ctx).run(None, {"x": np.float32([1])})
    assert y.min() == y.max() == 1
except acl.AclError:
    pass
grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) >> 10
assert grown < 1000, f"memory grew by {grown} MB"
"""
HUGE = {
    "Pad": ("z = Pad(small, pads)", {"small": np.zeros((2, 2)), "pads": [0, 0, 1 << 20, 1 << 20]}),
    "Gather": (
        "t = ConstantOfShape(row) i = Expand(zero, n) z = Gather(t, i)",
        {"row": [1, 1 << 20], "zero": [0], "n": [1 << 20]},
    ),
    "ArgMax": ("v = ConstantOfShape(n) i = ArgMax(v) z = Cast<to=1>(i)", {"n": [1 << 29]}),
}


def adding(nodes, **constants):
    return model(f"(float[1] x) => (float[] y) {{ {nodes} y = Add(x, z) }}", **constants)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", HUGE)
def test_a_tiny_model_with_a_huge_constant_runs_in_little_memory_or_is_refused(ctx, tmp_path, name):
    nodes, constants = HUGE[name]
    (path := tmp_path / "m.onnx").write_bytes(adding(nodes, **constants).SerializeToString())
    result = subprocess.run([sys.executable, "-c", CAPPED, path], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr[-300:]


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(_allowance, "LEAST_LIMIT", 1 << 20)


N = 1 << 23
LARGE = {
    "many at once": " ".join(f"v{i} = Neg(piece)" for i in range(200))
    + f" z = Sum({', '.join(f'v{i}' for i in range(200))})",
    "doubling": "v0 = Neg(piece) "
    + " ".join(f"v{i + 1} = Concat<axis=0>(v{i}, v{i})" for i in range(8))
    + " z = Neg(v8)",
    "a table that is repeated": "z = Gather(long, pair)",
    "GatherElements": "z = GatherElements(long, pair)",
    "GatherND": "i = Unsqueeze(pair, one) z = GatherND(long, i)",
    "Tile": "z = Tile(two, n)",
    "Trilu": "m = Unsqueeze(long, one) z = Trilu(m)",
    "CumSum": "z = CumSum(long, zero)",
    "Resize": "z = Resize(two, , , n)",
    "Range": "e = Squeeze(n) r = Range(zero, e, unit) z = Cast<to=1>(r)",
    "an empty maximum": "e = ConstantOfShape(none) z = ReduceMax<axes=[0]>(e)",
    "an empty sum": "e = ConstantOfShape(none) a = Unsqueeze(zero, at) z = ReduceSum(e, a)",
    "a long shape": "s = Expand(one, n) z = Reshape(x, s)",
    "filters": """w = ConstantOfShape(filters) v = ConstantOfShape(n) i = Reshape(x, ones) c = Conv(i, w)
        z = BatchNormalization(c, v, v, v, v)""",
    "projections": """r = Unsqueeze(long, at) a = MatMul(x, r) b = MatMul(x, r) c = Transpose(a)
        d = Transpose(b) z = Add(c, d)""",
}


@pytest.mark.parametrize("name", LARGE)
def test_the_limit_holds_for_every_way_of_making_a_constant(load, small_limit, monkeypatch, name):
    class PlannedError(Exception):
        pass

    def stop(*arguments):
        raise PlannedError("planned")

    constants = {"n": [N], "part": [1 << 15], "none": [0, N], "filters": [N, 1, 1, 1], "ones": [1] * 4}
    constants |= {"pair": [0, 1], "two": [1.0, 2], "one": [1], "at": [0], "zero": 0, "unit": 1}
    source = adding(f"long = ConstantOfShape(n) piece = ConstantOfShape(part) {LARGE[name]}", **constants)
    monkeypatch.setattr("acl.runtime._program.plan_graph", stop)
    tracemalloc.start()
    try:
        with pytest.raises((acl.AclError, PlannedError), match=r"the limit is|planned"):
            load(source).compile()
        assert tracemalloc.get_traced_memory()[1] < N
    finally:
        tracemalloc.stop()


def test_the_device_computes_what_passes_the_limit(load, small_limit):
    nodes = """a = Expand(row, shape) b = Mul(a, column) f = Flatten<axis=0>(b) i = ArgMax<axis=1>(f)
        z = Cast<to=1>(i)"""
    source = adding(nodes, row=noise(1021), column=noise(509, 1), shape=[509, 1021])
    assert "b" not in supported_graph(source).constants
    assert_agrees(load(source).run(None, {"x": noise(1)}), expected(source, {"x": noise(1)}), 0)


def folded(nodes, **constants):
    return supported_graph(model(f"() => (float[] y) {{ {nodes} }}", 18, **constants)).constants["y"]


@pytest.mark.parametrize(
    ("nodes", "wanted"),
    [
        ("y = Not(a)", [0, 1, 0]),
        ("y = Xor(a, b)", [0, 1, 0]),
        ("y = Equal(a, b)", [1, 0, 1]),
        ("y = And(a, b)", [1, 0, 1]),
        ("y = Cast<to=16>(a)", [1, 0, 1]),
        ("y = ReduceMin(b)", [1]),
    ],
)
def test_any_byte_but_zero_is_true(nodes, wanted):
    y = folded(nodes, a=np.uint8([255, 0, 2]).view(bool), b=np.uint8([1, 4, 1]).view(bool))
    assert (y.view(np.uint8) if y.dtype == bool else y).tolist() == wanted


BIG = 2**62 + 1


@pytest.mark.parametrize(
    ("nodes", "wanted"),
    [
        ("y = ReduceMean(a)", [BIG + 1]),
        ("n = Neg(a) y = ReduceMean(n)", [-BIG - 1]),
        ("y = Div(a, three)", [BIG // 3, (BIG + 3) // 3]),
        ("y = Range(first, last, three)", [BIG, BIG + 3]),
        ("y = Pad(a, pads, last)", [BIG + 4, BIG, BIG + 3]),
    ],
)
def test_large_integers_stay_exact(nodes, wanted):
    assert folded(nodes, a=[BIG, BIG + 3], three=3, first=BIG, last=BIG + 4, pads=[1, 0]).tolist() == wanted


def test_an_integer_that_a_float_would_round_is_an_error():
    with pytest.raises(ModelError, match=f"Gemm node 'y'.*may not hold {BIG}"):
        folded("y = Gemm<alpha=2.0>(a, one)", a=[[BIG]], one=[[1]])


def test_a_list_of_small_and_large_unsigned_integers_is_read_exactly():
    source = model("() => (uint64[2] y) { y = Identity(a) }")
    source.graph.initializer.append(helper.make_tensor("a", TensorProto.UINT64, [2], [1, 2**63 + 1]))
    assert_array_equal(supported_graph(source).constants["y"], np.uint64([1, 2**63 + 1]), strict=True)


def test_a_long_sum_down_columns_is_accurate():
    y = folded("y = ReduceSum(a, axes)", a=np.full((1_000_000, 2), 0.1), axes=[0])
    assert_allclose(y, 100_000, rtol=1e-6)
