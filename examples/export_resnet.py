"""Write one of timm's pretrained ResNets as an ONNX model. PyTorch is not needed.

    python examples/export_resnet.py resnet50 resnet50.onnx

It downloads the weights, which needs the extra: pip install '.[examples]'.
"""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

NETWORKS = ("resnet18", "resnet50")

Weights = Mapping[str, npt.NDArray[Any]]


def download(network: str) -> Weights:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    return load_file(hf_hub_download(f"timm/{network}.a1_in1k", "model.safetensors"))


def export(weights: Weights) -> onnx.ModelProto:
    """The model for a state dict of timm's or torchvision's: from `images` in NCHW to `logits`."""
    nodes: list[onnx.NodeProto] = []

    def add(kind: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{kind}_{len(nodes)}"
        nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def convolve(x: str, conv: str, norm: str, stride: int) -> str:
        taps = weights[f"{conv}.weight"].shape[2:]
        y = add("Conv", x, f"{conv}.weight", kernel_shape=taps, pads=[taps[0] // 2] * 4, strides=[stride] * 2)
        statistics = (f"{norm}.{each}" for each in ("weight", "bias", "running_mean", "running_var"))
        return add("BatchNormalization", y, *statistics)

    def block(x: str, name: str, stride: int) -> str:
        depth = 3 if f"{name}.conv3.weight" in weights else 2
        y = x
        for step in range(1, depth + 1):
            y = convolve(y, f"{name}.conv{step}", f"{name}.bn{step}", stride if step == depth - 1 else 1)
            y = add("Relu", y) if step < depth else y
        if f"{name}.downsample.0.weight" in weights:
            x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return add("Relu", add("Add", y, x))

    x = add("Relu", convolve("images", "conv1", "bn1", 2))
    x = add("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for layer in range(1, 5):
        number = 0
        while f"layer{layer}.{number}.conv1.weight" in weights:
            x = block(x, f"layer{layer}.{number}", 2 if layer > 1 and number == 0 else 1)
            number += 1
    add(
        "Gemm", add("Flatten", add("GlobalAveragePool", x)), "fc.weight", "fc.bias", output="logits", transB=1
    )

    used = {name for node in nodes for name in node.input}
    graph = helper.make_graph(
        nodes,
        "resnet",
        [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, ["batch", 3, "height", "width"])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", len(weights["fc.bias"])])],
        [numpy_helper.from_array(array, name) for name, array in weights.items() if name in used],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("output", type=Path, metavar="FILE.onnx")
    arguments = parser.parse_args()
    try:
        partial = Path(f"{arguments.output}.partial")
        partial.write_bytes(export(download(arguments.network)).SerializeToString())
        partial.replace(arguments.output)
    except ImportError as error:
        sys.exit(f"{error}; run: pip install '.[examples]'")
    except OSError as error:
        sys.exit(f"cannot export {arguments.network}: {error}")


if __name__ == "__main__":
    main()
