"""Small models written as text, and onnxruntime as the reference."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser

from acl.onnx._allowance import allowance
from acl.onnx._model import supported_graph


def model(text, opset=17, **constants):
    """A graph in ONNX's textual syntax, without its name. float64 constants become float32."""
    others = ', "com.microsoft": 1' * ("com.microsoft." in text)
    parsed = parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}{others}]> graph {text}')
    for name, value in constants.items():
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        parsed.graph.initializer.append(numpy_helper.from_array(array, name))
    return parsed


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def expected(source, feed):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = source.SerializeToString() if isinstance(source, onnx.ModelProto) else source
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"]).run(None, feed)


def assert_agrees(results, wanted, tolerance=1e-5):
    """Relative to the largest element of each output."""
    for result, reference in zip(results, wanted, strict=True):
        assert (result.shape, result.dtype) == (reference.shape, reference.dtype)
        bound = tolerance * float(np.abs(reference).max(initial=0))
        np.testing.assert_allclose(result, reference, rtol=0, atol=bound, equal_nan=False)


def cosines(result, reference):
    lengths = np.linalg.norm(result, axis=-1) * np.linalg.norm(reference, axis=-1)
    return np.sum(result * reference, -1) / lengths


def rewritten(source, rewrite):
    graph = supported_graph(source)
    with allowance():
        rewrite(graph)
    graph.prune()
    return graph


def kinds(graph):
    return [node.kind for node in graph.nodes]


def sentences(*lengths, words=100):
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    ids = np.random.default_rng(1).integers(1, words, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}
