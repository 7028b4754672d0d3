"""ONNX's own tests, from the installed package, at their own tolerances.

Most node tests come a second time with the operator spelled out as its function body. Those take minutes to
compile, and run if ACL_TEST_EXPANDED is set.
"""

import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.backend.test.loader import DATA_DIR
from onnx.backend.test.runner import Runner

import acl
from acl.onnx import backend
from acl.onnx._model import supported_graph
from acl.onnx._operators import OPERATORS
from tests.onnx import claims
from tests.onnx.claims import arrays
from tests.onnx.support import model, noise

# Their cases take minutes to compile, as do those that load as several nodes. Other tests have their kernels.
SLOW_OPERATORS = {
    *(
        "Acos",
        "Acosh",
        "Asin",
        "Asinh",
        "Atan",
        "Atanh",
        "Cosh",
        "Sinh",
        "Tan",
        "BitCast",
        "BitShift",
        "Col2Im",
    ),
    *(
        "CumProd",
        "DFT",
        "EyeLike",
        "GlobalLpPool",
        "GridSample",
        "GRU",
        "Hardmax",
        "LpPool",
        "LSTM",
        "MaxUnpool",
    ),
    *(
        "MelWeightMatrix",
        "OneHot",
        "ReverseSequence",
        "RNN",
        "Scatter",
        "ScatterElements",
        "ScatterND",
        "STFT",
    ),
    *("TensorScatter", "TopK"),
}


def marks_of(case):
    why, kind = claims.known_failure(case), case.model.graph.node[0].op_type
    is_slow = kind in SLOW_OPERATORS or re.search("pool_3d|transpose_3d|argmax_2d", case.name)
    is_slow = "_expanded" not in case.name and (is_slow or len(supported_graph(case.model).nodes) > 1)
    return [pytest.mark.xfail(reason=why)] * bool(why) + [pytest.mark.slow] * bool(is_slow)


NODE_CASES = [
    pytest.param(case, id=case.name, marks=marks_of(case))
    for case in claims.claimed_cases()
    if "_expanded" not in case.name or os.environ.get("ACL_TEST_EXPANDED")
]
LIGHT_MODELS = sorted(Path(DATA_DIR, "light").glob("*.onnx"))


@pytest.fixture(scope="module")
def ctx(ctx):
    """On a CPU, one config for every product: compiling the others takes minutes, and tests/gemm has them."""
    with acl.create_context(mode="fast-start" if ctx.device.is_cpu else "fast-rerun") as context:
        yield context


@pytest.mark.parametrize("case", NODE_CASES)
def test_node(request, ctx, case):
    if claims.is_outdated(case):
        request.applymarker(pytest.mark.xfail(reason="later releases of onnx correct this case"))
    prepared = backend.prepare(case.model, context=ctx)
    for inputs, outputs in case.data_sets:
        claims.assert_similar(arrays(outputs), prepared.run(arrays(inputs)), case)


@pytest.mark.slow
@pytest.mark.parametrize("path", LIGHT_MODELS, ids=lambda path: path.stem)
def test_light_model(ctx, path):
    source = onnx.load(path)
    prepared = backend.prepare(source, context=ctx)
    wanted = {each.name for each in prepared.session.get_inputs()}
    inputs = [Runner.generate_dummy_data(each) for each in source.graph.input if each.name in wanted]
    output = onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb"))
    Runner.assert_similar_outputs(arrays([output]), prepared.run(inputs), rtol=1e-3, atol=1e-7)


def test_no_operator_escapes_by_being_refused():
    tested = {node.op_type for case in claims.claimed_cases() for node in case.model.graph.node}
    exists = {node.op_type for case in claims.node_cases() for node in case.model.graph.node}
    assert exists & OPERATORS.keys() <= tested
    assert len(LIGHT_MODELS) >= 9


def test_the_page_has_the_current_table_and_counts():
    page = claims.PAGE.read_text()
    assert claims.operator_table() in page, "run: python -m tests.onnx.claims"
    if f"onnx {onnx.__version__} " in page:
        assert claims.counts() in page, "run: python -m tests.onnx.claims"


def test_onnxs_runner_takes_the_module_as_a_backend():
    case = Runner(backend).test_cases["OnnxBackendNodeModelTest"]("test_relu_cpu")
    result = case.defaultTestResult()
    case.run(result)
    assert (result.testsRun, result.errors, result.failures, result.skipped) == (1, [], [], [])


def test_one_node_and_outputs_by_name(ctx):
    x = noise(3, 4)
    outputs = backend.run_node(helper.make_node("Sub", ["a", "b"], ["c"]), [x, x[0]], context=ctx)
    np.testing.assert_array_equal(outputs["c"], x - x[0])


def test_what_it_declines(ctx):
    negate = model("(float[2] x) => (float[2] y) { y = Neg(x) }")
    assert not backend.is_compatible(model("(float[2,2] x) => (float y) { y = Det(x) }"))
    assert not backend.is_compatible(negate, "CUDA")
    with pytest.raises(acl.InvalidArgumentError, match="2 inputs were given; expected 1"):
        backend.run_model(negate, [noise(2), noise(2)], context=ctx)
