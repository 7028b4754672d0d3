"""onnxruntime on the CPU as a peer for samples, on images in its own layout."""

import importlib
import os
from collections.abc import Sequence

import numpy as np

from acl.benchmark._timing import Contender
from acl.core import Array
from acl.samples import Sample

_SPIN_SECONDS = 0.05  # its threads spin after a call
_HEADER = '<ir_version: 10, opset_import: ["": 23]>'


class OnnxRuntime:
    def __init__(self) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        self._onnx, self._runtime = map(importlib.import_module, ("onnx", "onnxruntime"))
        self.description = f"onnxruntime {self._runtime.__version__} on the CPU"

    def sample_contenders(self, sample: Sample, inputs: Sequence[Array]) -> dict[str, Contender]:
        form, onnx = sample.definition, self._onnx
        if sample.dtype != "f32" or not form.onnx:  # it has few kernels for 16-bit types
            return {}
        axes = form.onnx_axes
        arrays = [np.ascontiguousarray(inputs[0].transpose(axes)) if axes else inputs[0], *inputs[1:]]
        out = np.full([form.result[axis] for axis in axes] if axes else form.result, np.nan, np.float32)
        given = {f"x{at}": each for at, each in enumerate(arrays)}
        weights = [onnx.numpy_helper.from_array(*given.popitem()[::-1]) for _ in range(form.weights)]
        declared = ", ".join(f"float{list(each.shape)} {name}" for name, each in given.items())
        model = onnx.parser.parse_model(
            f"{_HEADER} peer ({declared}) => (float{list(out.shape)} y) {{ {form.onnx} }}"
        )
        model.graph.initializer.extend(weights)
        try:
            session = self._runtime.InferenceSession(
                model.SerializeToString(), providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # its errors have no base of their own
            raise RuntimeError(f"onnxruntime: {error}") from None
        binding = session.io_binding()
        for name, each in given.items():
            binding.bind_cpu_input(name, each)
        binding.bind_output("y", "cpu", 0, np.float32, out.shape, out.ctypes.data)
        contender = Contender(
            call=lambda inputs=given: session.run_with_iobinding(binding),  # type: ignore[misc]
            wait=lambda: None,
            read=lambda: out.transpose(np.argsort(axes)) if axes else out,
            pause=_SPIN_SECONDS,
        )
        return {"onnxruntime": contender}
