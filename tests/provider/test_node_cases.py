"""ONNX's own node tests, through onnxruntime."""

import pytest

import acl
from acl.onnx._model import supported_graph
from tests.onnx import claims
from tests.provider.support import NAME, load, onnxruntime


@pytest.fixture(scope="module")
def ctx(ctx):
    """As in tests/onnx/test_backend.py, so that the two compile the same kernels."""
    with acl.create_context(mode="fast-start" if ctx.device.is_cpu else "fast-rerun") as context:
        yield context


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [each for each in claims.node_cases() if "_expanded" not in each.name], ids=lambda each: each.name
)
def test_onnxs_node_tests(ctx, monkeypatch, case):
    """What onnxruntime loads still loads, what acl loads is claimed, and what is claimed is right."""
    monkeypatch.setattr("acl.onnx.provider._provider.create_context", lambda **_: ctx)
    monkeypatch.setattr("acl.onnx.provider.Provider.close", lambda self: None)
    try:
        session = load(case.model)
    except Exception:
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            onnxruntime.InferenceSession(case.model.SerializeToString(), providers=["CPUExecutionProvider"])
        return
    try:
        supported_graph(case.model)
    except acl.AclError:
        return
    assert {each.ep_name for each in session.get_provider_graph_assignment_info()} <= {NAME}
    if not claims.known_failure(case) and not claims.is_outdated(case):
        for inputs, outputs in case.data_sets:
            feed = dict(
                zip([each.name for each in case.model.graph.input], claims.arrays(inputs), strict=True)
            )
            if all(each.dtype.kind in "biuf" for each in (*feed.values(), *claims.arrays(outputs))):
                claims.assert_similar(claims.arrays(outputs), session.run(None, feed), case)
