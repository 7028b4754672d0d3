"""MiniLM and ResNet with seeded random weights, under PyTorch's names, for machines with no network."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

Weights = dict[str, npt.NDArray[np.float32]]


def resnet_weights(blocks: tuple[int, ...] = (3, 4, 6, 3), width: int = 64, classes: int = 1000) -> Weights:
    """ResNet-50's by default. Activations keep their scale from block to block, as trained ones do."""
    random, weights = np.random.default_rng(50), {}

    def convolution(conv: str, norm: str, filters: int, channels: int, taps: int, gain: float = 1.0) -> None:
        shape = filters, channels, taps, taps
        weights[f"{conv}.weight"] = random.standard_normal(shape, np.float32) * (2 / channels) ** 0.5 / taps
        low, high = (-0.1, 0.1), (0.8, 1.2)
        for name, ends in {"weight": high, "bias": low, "running_mean": low, "running_var": high}.items():
            weights[f"{norm}.{name}"] = random.uniform(*ends, filters).astype(np.float32)
        weights[f"{norm}.weight"] *= gain

    convolution("conv1", "bn1", channels := width, 3, 7)
    for layer, count in enumerate(blocks):
        inner = width << layer
        for name in (f"layer{layer + 1}.{number}" for number in range(count)):
            convolution(f"{name}.conv1", f"{name}.bn1", inner, channels, 1)
            convolution(f"{name}.conv2", f"{name}.bn2", inner, inner, 3)
            convolution(f"{name}.conv3", f"{name}.bn3", 4 * inner, inner, 1, 0.25)
            if name.endswith(".0"):
                convolution(f"{name}.downsample.0", f"{name}.downsample.1", 4 * inner, channels, 1, 0.7)
            channels = 4 * inner
    weights["fc.weight"] = random.standard_normal((classes, channels), np.float32) / channels**0.5
    weights["fc.bias"] = random.standard_normal(classes, np.float32)
    return weights


def bert_weights(layers: int = 6, width: int = 384, words: int = 30522, positions: int = 512) -> Weights:
    """all-MiniLM-L6-v2's by default."""
    random, weights = np.random.default_rng(6), {}

    def normal(name: str, scale: float, *shape: int, mean: float = 0.0) -> None:
        weights[name] = random.standard_normal(shape, np.float32) * scale + mean

    def norm(name: str) -> None:
        normal(f"{name}.LayerNorm.weight", 0.1, width, mean=1.0)
        normal(f"{name}.LayerNorm.bias", 0.1, width)

    for name, rows in {"word": words, "position": positions, "token_type": 2}.items():
        normal(f"embeddings.{name}_embeddings.weight", 0.05, rows, width)
    norm("embeddings")
    square = ("attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense")
    shapes = dict.fromkeys(square, (width, width))
    shapes |= {"intermediate.dense": (4 * width, width), "output.dense": (width, 4 * width)}
    for layer in (f"encoder.layer.{number}" for number in range(layers)):
        for name, (outputs, inputs) in shapes.items():
            normal(f"{layer}.{name}.weight", inputs**-0.5, outputs, inputs)
            normal(f"{layer}.{name}.bias", 0.1, outputs)
        norm(f"{layer}.attention.output")
        norm(f"{layer}.output")
    return weights


def export_bert(weights: Weights, heads: int = 12) -> onnx.ModelProto:
    """In the form of PyTorch's exporter at opset 11, as the published MiniLM is: all is spelled out."""
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []
    width = len(weights["embeddings.LayerNorm.bias"])

    def named(value: Any) -> str:
        if not isinstance(value, str):
            array = np.asarray(value, np.float32 if isinstance(value, float) else None)
            constants.append(numpy_helper.from_array(array, value := f"constant_{len(constants)}"))
        return value

    def add(kind: str, *inputs: Any, **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, [*map(named, inputs)], [f"{kind}_{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def extent(x: str, axis: int) -> str:
        return add("Unsqueeze", add("Gather", add("Shape", x), axis), axes=[0])

    def reshape(x: str, *last: int) -> str:
        return add("Reshape", x, add("Concat", extent(x, 0), extent(x, 1), list(last), axis=0))

    def linear(x: str, name: str) -> str:
        return add("Add", weights[f"{name}.bias"], add("MatMul", x, weights[f"{name}.weight"].T))

    def norm(x: str, name: str) -> str:
        centred = add("Sub", x, add("ReduceMean", x, axes=[-1]))
        deviation = add("Sqrt", add("Add", add("ReduceMean", add("Pow", centred, 2.0), axes=[-1]), 1e-12))
        scaled = add("Mul", add("Div", centred, deviation), weights[f"{name}.LayerNorm.weight"])
        return add("Add", scaled, weights[f"{name}.LayerNorm.bias"])

    def embed(table: str, indices: str) -> str:
        return add("Gather", weights[f"embeddings.{table}_embeddings.weight"], indices)

    seen = add("Cast", add("Unsqueeze", "attention_mask", axes=[1, 2]), to=onnx.TensorProto.FLOAT)
    mask = add("Mul", add("Sub", 1.0, seen), float(np.finfo(np.float32).min))
    every_place = np.arange(len(weights["embeddings.position_embeddings.weight"]))[None]
    places = add("Slice", every_place, [0], extent("input_ids", 1), [1], [1])
    x = add("Add", embed("word", "input_ids"), embed("token_type", "token_type_ids"))
    x = norm(add("Add", x, embed("position", places)), "embeddings")
    number = 0
    while f"{(layer := f'encoder.layer.{number}')}.output.dense.bias" in weights:
        query, key, value = (
            add("Transpose", reshape(linear(x, f"{layer}.attention.self.{name}"), heads, -1), perm=order)
            for name, order in {"query": (0, 2, 1, 3), "key": (0, 2, 3, 1), "value": (0, 2, 1, 3)}.items()
        )
        scores = add("Add", add("Div", add("MatMul", query, key), math.sqrt(width // heads)), mask)
        y = add("Transpose", add("MatMul", add("Softmax", scores, axis=3), value), perm=(0, 2, 1, 3))
        y = linear(reshape(y, width), f"{layer}.attention.output.dense")
        x = norm(add("Add", y, x), f"{layer}.attention.output")
        y = linear(x, f"{layer}.intermediate.dense")
        y = add("Mul", add("Mul", y, add("Add", add("Erf", add("Div", y, math.sqrt(2))), 1.0)), 0.5)
        x = norm(add("Add", linear(y, f"{layer}.output.dense"), x), f"{layer}.output")
        number += 1
    nodes[-1].output[0] = "last_hidden_state"

    inputs = [
        helper.make_tensor_value_info(name, onnx.TensorProto.INT64, ["batch", "tokens"])
        for name in ("input_ids", "attention_mask", "token_type_ids")
    ]
    output = helper.make_tensor_value_info(
        "last_hidden_state", onnx.TensorProto.FLOAT, ["batch", "tokens", width]
    )
    graph = helper.make_graph(nodes, "bert", inputs, [output], constants)
    return helper.make_model(graph, ir_version=6, opset_imports=[helper.make_opsetid("", 11)])
