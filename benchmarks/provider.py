"""What a run through onnxruntime and the provider costs, over `Session.run` of the same model.

Run it as `python -m benchmarks.provider [MODEL.onnx ...]`. The two sides take turns, on one device, and the
cost is the median of their differences. That includes onnxruntime's own, so a third side gives onnxruntime
the same inputs and next to no work. It exits with 1 if the results differ.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator
from statistics import median, quantiles
from typing import Any

import numpy as np
import onnx

import acl
from acl.onnx import provider
from benchmarks import networks

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

TARGET, BURST = 50e-6, 9


def written(text: str) -> bytes:
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 17]> g {text}').SerializeToString()


def several(count: int) -> bytes:
    inputs, outputs = (", ".join(f"float[1,4,n,16] {name}{i}" for i in range(count)) for name in "xy")
    return written(f"({inputs}) => ({outputs}) {{ {' '.join(f'y{i} = Relu(x{i})' for i in range(count))} }}")


def built_in() -> Iterator[tuple[str, bytes]]:
    for name, size in (("64 bytes", 16), ("64 kB", 1 << 14), ("4 MB", 1 << 20)):
        yield f"Relu of {name}", written(f"(float[{size}] x) => (float[{size}] y) {{ y = Relu(x) }}")
    for count in (4, 12, 60):
        yield f"{count} inputs, {count} outputs", several(count)
    yield "a layer of MiniLM", networks.export_bert(networks.bert_weights(1, words=100)).SerializeToString()


def feed_for(session: acl.onnx.Session, extent: int) -> dict[str, Any]:
    """The first open extent of each input is 1."""
    random, feed = np.random.default_rng(0), {}
    for each in session.get_inputs():
        shape = [
            n if isinstance(n, int) else extent if axis else 1 for axis, n in enumerate(each.shape or ())
        ]
        feed[each.name] = (random.random(shape) + 1 * ("int" in each.dtype)).astype(each.dtype)
    return feed


def idle(session: acl.onnx.Session) -> onnxruntime.InferenceSession:
    """It has the same inputs and as many outputs, which are the shape of the first input."""
    types = {
        each.name: onnx.helper.np_dtype_to_tensor_dtype(np.dtype(each.dtype)) for each in session.get_inputs()
    }
    outputs = [f"shape {place}" for place in range(len(session.get_outputs()))]
    nodes = [onnx.helper.make_node("Shape", [next(iter(types))], [name]) for name in outputs]
    graph = onnx.helper.make_graph(
        nodes,
        "idle",
        [onnx.helper.make_tensor_value_info(name, code, None) for name, code in types.items()],
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT64, None) for name in outputs],
    )
    model = onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def seconds_of(call: Callable[[], object], before: Callable[[], object] = lambda: None) -> float:
    """The median of a few calls, back to back."""
    samples = []
    for _ in range(BURST):
        before()
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return median(samples)


def measure(name: str, model: bytes | str, extent: int, seconds: float) -> bool:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    # So that both sides run the same nodes.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    devices = [each for each in onnxruntime.get_ep_devices() if each.ep_name in provider.get_ep_names()]
    options.add_provider_for_devices(devices, {})
    through = onnxruntime.InferenceSession(model, options)
    through.disable_fallback()
    with acl.onnx.Session(model) as direct:
        feed = feed_for(direct, extent)
        sides = [lambda: direct.run(None, feed), lambda: through.run(None, feed)]
        same = all(np.allclose(a, b, 1e-4, 1e-5) for a, b in zip(sides[0](), sides[1](), strict=True))
        alone, pairs, floors, end = idle(direct), [], [], time.perf_counter() + seconds
        while len(pairs) < 10 or time.perf_counter() < end:
            order = -1 if len(pairs) % 2 else 1
            floors.append(
                seconds_of(lambda: alone.run(None, feed), sides[0])
            )  # whose kernels cool the caches
            pairs.append([seconds_of(each) for each in sides[::order]][::order])
    low, cost, high = quantiles(b - a for a, b in pairs)
    verdict = "WRONG RESULT" if not same else "met" if cost < TARGET else "MISSED"
    print(
        f"{name:26} Session {1e6 * median(a for a, _ in pairs):9.1f} us   cost {1e6 * cost:7.1f} us "
        f"(quartiles {1e6 * low:.0f} to {1e6 * high:.0f}), {verdict}; "
        f"onnxruntime alone {1e6 * median(floors):.0f} us",
        flush=True,
    )
    return same


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL.onnx")
    parser.add_argument("--extent", type=int, default=8, help="the size of open extents")
    parser.add_argument("--seconds", type=float, default=2, help="for each model")
    arguments = parser.parse_args()
    onnxruntime.register_execution_provider_library("acl", provider.get_library_path())
    print(f"onnxruntime {onnxruntime.__version__}; target: under {1e6 * TARGET:.0f} us")
    models = [(os.path.basename(path), path) for path in arguments.models] or built_in()
    results = [measure(name, model, arguments.extent, arguments.seconds) for name, model in models]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
