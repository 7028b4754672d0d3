"""Times quantised models beside onnxruntime on the CPU, and says how closely the two agree.

Run it as `python -m benchmarks.quantized_models`. MiniLM is the published file. The others are quantised
here, by onnxruntime's own tool.
"""

import argparse
import logging
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

import acl
from acl.benchmark._timing import Contender, time_in_turn
from benchmarks import mobilenets, models
from examples import export_resnet

NETWORKS = ("resnet18", "mobilenet-v2", "mobilenet-v3")
# Signed activations are the tool's default. On x86, onnxruntime leaves many of their convolutions in floats.
FORMS = {"qdq": ("QDQ", "QInt8"), "qdq_unsigned": ("QDQ", "QUInt8"), "qoperator": ("QOperator", "QUInt8")}
MODELS = ("minilm", "minilm-4bit", *(f"{network}-{form}" for network in NETWORKS for form in FORMS))
_SAMPLES = 8


def model_file(name: str, folder: Path, pictures: Any = None) -> Path:
    """With a scale for each filter, and ranges from `pictures` or from random ones."""
    from huggingface_hub import hf_hub_download

    if name == "minilm":
        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"))
    if (path := folder / f"{name}.onnx").exists():
        return path
    if name == "minilm-4bit":
        return in_4_bits(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    network, _, form = name.rpartition("-")
    if network == "resnet18":
        model = export_resnet.export(export_resnet.download(network))
    else:
        model = mobilenets.mobilenet_v2() if network == "mobilenet-v2" else mobilenets.mobilenet_v3()
    pictures = models.inputs_for(name, 4)["images"] if pictures is None else pictures
    feeds = iter({model.graph.input[0].name: each[None]} for each in pictures)
    style, activations = FORMS[form]
    logging.disable(logging.WARNING)
    try:
        quantization.quant_pre_process(model, path, skip_symbolic_shape=True)  # folds batch norms
        quantization.quantize_static(
            onnx.load(path),
            path,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            quantization.QuantFormat[style],
            per_channel=True,
            activation_type=quantization.QuantType[activations],
        )
    finally:
        logging.disable(logging.NOTSET)
    return path


def in_4_bits(source: str, path: Path) -> Path:
    """Products and embeddings, in blocks of 32 with zero points."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = onnx.version_converter.convert_version(onnx.load(source), 21)  # the first with 4-bit types
    logging.disable(logging.WARNING)
    try:
        tool = MatMulNBitsQuantizer(model, block_size=32, op_types_to_quantize=("MatMul", "Gather"))
        tool.process()
    finally:
        logging.disable(logging.NOTSET)
    onnx.save(tool.model.model, path)
    return path


def references(path: Path, feeds: Sequence[models.Feed], optimised: bool) -> list[Any]:
    """Without VNNI, onnxruntime's usual kernels saturate in 16 bits. This asks for its exact ones."""
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimised else levels.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return [session.run(None, feed)[0] for feed in feeds]


def distances(session: Any, path: Path, feeds: Sequence[models.Feed]) -> tuple[float, float, float]:
    """Mean relative errors: ours from onnxruntime optimised, from it unoptimised, and between those two.

    One value that rounds the other way changes all the layers after it, so a single input says little.
    """

    def error(results: list[Any], wanted: list[Any]) -> float:
        pairs = zip(results, wanted, strict=True)
        return statistics.mean(float(np.linalg.norm(x - y) / np.linalg.norm(y)) for x, y in pairs)

    ours = [session.run(None, feed)[0] for feed in feeds]
    optimised, plain = (references(path, feeds, flag) for flag in (True, False))
    return error(ours, optimised), error(ours, plain), error(optimised, plain)


def measure(name: str, options: argparse.Namespace, folder: Path) -> float:
    """Our speed over onnxruntime's."""
    path = model_file(name, folder)
    with acl.create_context(device="cpu") as ctx:
        print(f"{name}, {ctx.device.name}")
        session = acl.onnx.Session(path, context=ctx)
        names, batch = (
            [each.name for each in session.get_inputs()],
            models.inputs_for(name.partition("-")[0], _SAMPLES).values(),
        )
        feeds = [dict(zip(names, (each[at, None] for each in batch), strict=True)) for at in range(_SAMPLES)]
        feed, (optimised, plain, own) = feeds[0], distances(session, path, feeds)
        figure = f"{optimised:.1e} optimised, {plain:.1e} unoptimised"
        models.report("error against onnxruntime", figure, f"its own {own:.1e}", min(optimised, plain) <= own)
        used = session.memory_shared + ctx.memory_used
        models.report(
            "device memory", f"{used / 1e6:.1f} MB, for a file of {path.stat().st_size / 1e6:.1f} MB"
        )
        peer = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        calls = {"acl": lambda: session.run(None, feed), "onnxruntime": lambda: peer.run(None, feed)}
        sides = {side: Contender(call, lambda: None, call, pause=0.1) for side, call in calls.items()}
        ours, theirs = time_in_turn(sides, options.seconds).values()
        figure = f"{ours * 1e3:.2f} ms and {theirs * 1e3:.2f} ms: {theirs / ours:.2f}x"
        models.report("acl and onnxruntime", figure, "0.7x", theirs / ours >= 0.7)
        if options.profile:
            models.profile(session, feed)
    return theirs / ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=MODELS, help="default: all")
    parser.add_argument("--folder", type=Path, help="keep the quantised models here, and reuse them")
    parser.add_argument("--seconds", type=float, default=1.0, help="for timing each side")
    parser.add_argument("--profile", action="store_true", help="also time each kernel")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as spare:
        (folder := options.folder or Path(spare)).mkdir(parents=True, exist_ok=True)
        ratios = [measure(name, options, folder) for name in options.model or MODELS]
    mean = statistics.geometric_mean(ratios)
    models.report("geometric mean", f"{mean:.2f}x", "1.0x", mean >= 1)


if __name__ == "__main__":
    main()
