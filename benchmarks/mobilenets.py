"""Writes MobileNetV2 and MobileNetV3-Large with seeded weights, as PyTorch exports them: batch norms folded.

Run it as `python -m benchmarks.mobilenets FOLDER`.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Expansion, filters, blocks, and the stride of the first.
_V2 = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)
# Taps, inner channels, filters, stride, and squeezed channels. Hard-swish starts at the seventh.
_V3 = (
    (3, 16, 16, 1, 0),
    (3, 64, 24, 2, 0),
    (3, 72, 24, 1, 0),
    (5, 72, 40, 2, 24),
    *[(5, 120, 40, 1, 32)] * 2,
    (3, 240, 80, 2, 0),
    (3, 200, 80, 1, 0),
    *[(3, 184, 80, 1, 0)] * 2,
    (3, 480, 112, 1, 120),
    (3, 672, 112, 1, 168),
    (5, 672, 160, 2, 168),
    *[(5, 960, 160, 1, 240)] * 2,
)


class _Network:
    def __init__(self) -> None:
        self._random = np.random.default_rng(2)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self.channels = {"images": 3}

    def add(self, kind: str, x: str, *others: Any, **attributes: Any) -> str:
        inputs, name = [x], f"{kind}_{len(self._nodes)}"
        for each in others:
            if not isinstance(each, str):
                array = np.asarray(each, np.float32)
                self._constants.append(numpy_helper.from_array(array, each := f"w{len(self._constants)}"))
            inputs.append(each)
        self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        self.channels[name] = self.channels[x]
        return name

    def layer(self, kind: str, x: str, shape: tuple[int, ...], **attributes: Any) -> str:
        weight = self._random.standard_normal(shape) / np.prod(shape[1:]) ** 0.5
        y = self.add(kind, x, weight, self._random.uniform(-0.1, 0.1, shape[0]), **attributes)
        self.channels[y] = shape[0]
        return y

    def conv(self, x: str, filters: int, taps: int = 1, stride: int = 1, groups: int = 1) -> str:
        shape = filters, self.channels[x] // groups, taps, taps
        return self.layer("Conv", x, shape, strides=[stride] * 2, pads=[taps // 2] * 4, group=groups)

    def linear(self, x: str, outputs: int) -> str:
        return self.layer("Gemm", x, (outputs, self.channels[x]), transB=1)

    def activate(self, x: str, kind: str) -> str:
        return self.add(kind, x, *((0, 6) if kind == "Clip" else ()))

    def block(
        self, x: str, kind: str, taps: int, inner: int, filters: int, stride: int, squeezed: int
    ) -> str:
        y = x if inner == self.channels[x] else self.activate(self.conv(x, inner), kind)
        y = self.activate(self.conv(y, inner, taps, stride, inner), kind)
        if squeezed:
            gate = self.conv(self.add("Relu", self.conv(self.add("GlobalAveragePool", y), squeezed)), inner)
            y = self.add("Mul", self.add("HardSigmoid", gate, alpha=1 / 6), y)
        y = self.conv(y, filters)
        return self.add("Add", x, y) if stride == 1 and filters == self.channels[x] else y

    def pooled(self, x: str, filters: int, kind: str) -> str:
        return self.add("Flatten", self.add("GlobalAveragePool", self.activate(self.conv(x, filters), kind)))

    def model(self, output: str) -> onnx.ModelProto:
        images = helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, ["batch", 3, 224, 224])
        scores = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, ["batch", 1000])
        graph = helper.make_graph(self._nodes, "mobilenet", [images], [scores], self._constants)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def mobilenet_v2() -> onnx.ModelProto:
    net = _Network()
    x = net.activate(net.conv("images", 32, 3, 2), "Clip")
    for expansion, filters, blocks, first in _V2:
        for stride in (first, *[1] * (blocks - 1)):
            x = net.block(x, "Clip", 3, expansion * net.channels[x], filters, stride, 0)
    return net.model(net.linear(net.pooled(x, 1280, "Clip"), 1000))


def mobilenet_v3() -> onnx.ModelProto:
    net = _Network()
    x = net.add("HardSwish", net.conv("images", 16, 3, 2))
    for number, sizes in enumerate(_V3):
        x = net.block(x, "Relu" if number < 6 else "HardSwish", *sizes)
    x = net.add("HardSwish", net.linear(net.pooled(x, 960, "HardSwish"), 1280))
    return net.model(net.linear(x, 1000))


if __name__ == "__main__":
    onnx.save(mobilenet_v2(), Path(sys.argv[1], "mobilenet-v2.onnx"))
    onnx.save(mobilenet_v3(), Path(sys.argv[1], "mobilenet-v3.onnx"))
