"""Times whole models beside onnxruntime on a CPU, or beside PyTorch on an NVIDIA GPU.

Run it as `python -m benchmarks.models`. Each side is timed from NumPy inputs to a NumPy output. It exits
with 1 if a result differs from onnxruntime's.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import acl
from acl.benchmark._timing import Contender, time_in_turn
from benchmarks import networks
from examples import export_resnet

TOKENS = 128
# Elements that must exist at once for one sample, besides its inputs and outputs: the two ends of the
# widest layer, and the residual that waits for it.
LIVE_ELEMENTS = {"minilm": TOKENS * (1536 + 384 + 384), "resnet50": 56 * 56 * (64 + 256 + 256)}
_CACHES = ("ACL_CACHE_DIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH")
_FIRST_RESULT = """
import sys, numpy, acl
acl.onnx.Session(sys.argv[1], precision=sys.argv[2]).run(None, dict(numpy.load(sys.argv[3])))
print(flush=True)
"""

Feed = dict[str, Any]


def random_weights(name: str) -> networks.Weights:
    return networks.bert_weights() if name == "minilm" else networks.resnet_weights()


def model_file(name: str, random: bool, folder: Path) -> Path:
    if name == "minilm" and not random:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    path = folder / f"{name}{'-random' * random}.onnx"
    if not path.exists():
        weights = random_weights(name) if random else export_resnet.download(name)
        model = networks.export_bert(weights) if name == "minilm" else export_resnet.export(weights)
        (partial := path.with_suffix(f".{os.getpid()}")).write_bytes(model.SerializeToString())
        partial.replace(path)
    return path


def inputs_for(name: str, batch: int) -> Feed:
    random = np.random.default_rng(batch)
    if name != "minilm":
        return {"images": random.standard_normal((batch, 3, 224, 224), np.float32)}
    mask = (np.arange(TOKENS) < random.integers(TOKENS // 2, TOKENS, (batch, 1))).astype(np.int64)
    words = random.integers(1000, 30000, mask.shape) * mask
    return {"input_ids": words, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def report(what: str, figure: str, target: str = "", met: bool = True) -> bool:
    verdict = f"target: {target}, {'met' if met else 'MISSED'}" if target else ""
    print(f"  {what:28} {figure:44} {verdict}".rstrip(), flush=True)
    return met


def agrees(what: str, name: str, precision: str, result: Any, expected: Any) -> bool:
    """The worst of all samples, or for MiniLM of all tokens."""
    result, expected = result.astype(float), expected.astype(float)
    length = np.linalg.norm(expected, axis=-1)
    if precision == "f32":
        error = np.max(np.linalg.norm(result - expected, axis=-1) / length)
        return report(what, f"relative error {error:.1e}", "under 1e-4", error < 1e-4)
    cosine = np.min(np.sum(result * expected, -1) / length / np.linalg.norm(result, axis=-1))
    same = name == "minilm" or np.array_equal(result.argmax(-1), expected.argmax(-1))
    classes = "" if name == "minilm" else f", {'the same' if same else 'another'} top class"
    return report(what, f"cosine {cosine:.6f}{classes}", "over 0.999", cosine > 0.999 and same)


def pytorch_peers(name: str, feed: Feed, precision: str) -> dict[str, Callable[[], Any]]:
    """The same architecture with the seeded weights: called eagerly, and replayed from a CUDA graph."""
    import torch

    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    dtype = torch.float16 if precision == "f16" else torch.float32
    if name == "minilm":
        from transformers import BertConfig, BertModel

        sizes = {"hidden_size": 384, "intermediate_size": 1536}
        model = BertModel(BertConfig(**sizes, num_hidden_layers=6, num_attention_heads=12), False)
    else:
        from torchvision.models import resnet50

        model = resnet50().to(memory_format=torch.channels_last)
    model.load_state_dict({key: torch.from_numpy(each) for key, each in random_weights(name).items()})
    model = model.eval().to("cuda", dtype)

    def forward(tensors: Feed) -> Any:
        if name != "minilm":
            return model(tensors["images"].to(dtype, memory_format=torch.channels_last)).float()
        # Given a mask of two dimensions, transformers reads it on the host, which a graph cannot record.
        mask = tensors["attention_mask"][:, None, None].bool().expand(-1, 1, TOKENS, -1)
        x = model.embeddings(input_ids=tensors["input_ids"], token_type_ids=tensors["token_type_ids"])
        return model.encoder(x, attention_mask=mask)[0].float()

    def eager() -> Any:
        return forward({key: torch.from_numpy(each).cuda() for key, each in feed.items()}).cpu().numpy()

    fixed, graph = {key: torch.from_numpy(each).cuda() for key, each in feed.items()}, torch.cuda.CUDAGraph()
    for _ in range(3):
        eager()
    with torch.cuda.graph(graph):
        output = forward(fixed)

    def replay() -> Any:
        for key, each in feed.items():
            fixed[key].copy_(torch.from_numpy(each))
        graph.replay()
        return output.cpu().numpy()

    return {"PyTorch eager": eager, "PyTorch graph": replay}


def compare_speed(session: Any, feed: Feed, peers: dict[str, Callable[[], Any]], seconds: float) -> None:
    batch, device = len(next(iter(feed.values()))), session.context.device
    targets = {
        (True, "f32", 1): {"onnxruntime": 0.8},
        (False, "f16", 1): {"PyTorch eager": 3.0, "PyTorch graph": 0.8},
        (False, "f16", 32): {"PyTorch eager": 1.0},
    }.get((device.is_cpu, session.precision, batch), {})
    pause = 0.1 if device.is_cpu else 0.004  # onnxruntime's threads go on spinning
    calls = {"acl": lambda: session.run(None, feed)[0], **peers}
    times = time_in_turn(
        {side: Contender(call, lambda: None, call, pause=pause) for side, call in calls.items()}, seconds
    )
    report("acl", f"{times['acl'] * 1e3:.3f} ms")
    for side in peers:
        ratio, least = times[side] / times["acl"], targets.get(side, 0)
        figure = f"{times[side] * 1e3:.3f} ms; acl is {ratio:.2f}x as fast"
        report(side, figure, f"{least}x" if least else "", ratio >= least)


def check_memory(session: Any, name: str, path: Path, feed: Feed, result: Any) -> None:
    width = 2 if session.precision == "f16" else 4
    live = width * LIVE_ELEMENTS[name] * len(result) + sum(each.nbytes for each in (*feed.values(), result))
    weights, used = path.stat().st_size * width / 4, session.memory_shared
    used += session.context.memory_used + session.context.memory_pooled
    ratio = used / (weights + live)
    figure = f"{used / 1e6:.0f} MB, {ratio:.2f}x ({weights / 1e6:.0f} + {live / 1e6:.0f} MB)"
    report("device memory", figure, "1.3x weights + live set", ratio <= 1.3)


def first_result(path: Path, precision: str, feed: Feed, cold: bool) -> float:
    """The median of three times from the start of a process. `cold` empties acl's and the driver's caches."""
    samples = []
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := f"{folder}/inputs.npz", **feed)
        command = [sys.executable, "-c", _FIRST_RESULT, str(path), precision, file]
        for attempt in range(3):
            caches = {name: f"{folder}/{name}-{attempt}" for name in _CACHES if cold}
            started = time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | caches) as process:
                if process.stdout is None or not process.stdout.readline():
                    sys.exit("the new process gave no result")
                samples.append(time.perf_counter() - started)
    return statistics.median(samples)


def check_start(path: Path, precision: str, feed: Feed) -> None:
    seconds = first_result(path, precision, feed, cold=False)
    report("new process to first result", f"{seconds:.2f} s", "under 2.5 s", seconds < 2.5)


def profile(session: Any, feed: Feed) -> None:
    ctx = session.context
    tensors = {key: ctx.tensor(each) for key, each in feed.items()}
    out = session.run_on_device(None, tensors)
    call = Contender(lambda: session.run_on_device(None, tensors, out=out), ctx.default_queue.finish, list)
    report("acl, without the copies", f"{time_in_turn({'acl': call}, 0.2)['acl'] * 1e3:.3f} ms")
    record = session.profile(tensors)
    busy = sum(each.seconds for each in record.kernels)
    report("on the device", f"{len(record.kernels)} kernels, busy for {busy * 1e3:.3f} ms")
    for each in record.kernels:
        work = f"{each.shape!s:20} {', '.join(each.operators):44}"
        print(f"  {each.seconds * 1e6:10,.1f} us  {each.name:16} {work} {each.config or ''}".rstrip())


def measure(name: str, batch: int, options: argparse.Namespace, folder: Path) -> bool:
    """Whether the results are right."""
    path, feed = model_file(name, options.random, folder), inputs_for(name, batch)
    with acl.create_context(kernel_config_file=options.heuristics) as ctx:
        precision = options.precision or ("f32" if ctx.device.is_cpu else "f16")
        print(f"{name}{' (random weights)' * options.random}, {precision}, batch {batch}, {ctx.device.name}")
        session = acl.onnx.Session(path, context=ctx, precision=precision)
        (result,) = session.run(None, feed)
        if options.only == "start":
            check_start(path, precision, feed)
            report("the same, with empty caches", f"{first_result(path, precision, feed, cold=True):.2f} s")
        if options.only in ("build", "start"):
            return True
        import onnxruntime

        reference = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        (expected,) = reference.run(None, feed)
        right = agrees("against onnxruntime", name, precision, result, expected)
        check_memory(session, name, path, feed, result)
        if options.only == "check":
            return right
        peers = {"onnxruntime": lambda: reference.run(None, feed)[0]}
        if ctx.device.sm_version:
            peers = pytorch_peers(name, feed, precision)
            for side, call in peers.items() if options.random else ():
                right &= agrees(f"({side}'s result)", name, precision, call(), expected)
        compare_speed(session, feed, peers, options.seconds or (3.0 if ctx.device.is_cpu else 0.5))
        if batch == 1:
            check_start(path, precision, feed)
        if options.profile:
            profile(session, feed)
    return right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=list(LIVE_ELEMENTS), help="default: both")
    parser.add_argument("--batch", action="append", type=int, help="default: 1, and on a GPU 32 too")
    parser.add_argument("--precision", choices=("f32", "f16"), help="default: f32 on a CPU, f16 on a GPU")
    parser.add_argument("--random", action="store_true", help="seeded weights, so nothing is downloaded")
    parser.add_argument("--folder", type=Path, help="keep the exported models here, and reuse them")
    parser.add_argument(
        "--only",
        choices=("build", "check", "start"),
        help="stop after the kernels or the checks, or time a new process with full and with empty caches",
    )
    parser.add_argument("--seconds", type=float, help="for timing each side")
    parser.add_argument("--heuristics", metavar="FILE", help="an .mlgo file that chooses the kernels")
    parser.add_argument("--profile", action="store_true", help="also time each kernel")
    options = parser.parse_args()
    with acl.create_context() as ctx:
        batches = options.batch or ([1] if ctx.device.is_cpu else [1, 32])
    with tempfile.TemporaryDirectory() as spare:
        (folder := options.folder or Path(spare)).mkdir(parents=True, exist_ok=True)
        right = [
            measure(name, batch, options, folder)
            for name in options.model or LIVE_ELEMENTS
            for batch in batches
        ]
    sys.exit(not all(right))


if __name__ == "__main__":
    main()
