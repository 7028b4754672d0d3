"""Times timm's image models in f16 on an NVIDIA GPU, beside PyTorch replayed from a CUDA graph.

    python -m benchmarks.vision [--held-out] [--profile] [MODEL ...]

It needs torch and timm. Weights are seeded, so nothing is downloaded. Inputs and outputs stay on the device
on both sides, and each result is checked against PyTorch's in f32.
"""

import argparse
import statistics
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import acl
from acl.benchmark._timing import Contender, time_in_turn

MODELS = [
    *[
        "mobilenetv2_100",
        "mobilenetv3_large_100",
        "efficientnet_b0",
        "convnext_tiny",
        "vit_small_patch16_224",
    ],
    *["swin_tiny_patch4_window7_224", "densenet121", "resnext50_32x4d", "regnety_016", "resnet18"],
]
HELD_OUT = [
    *["mnasnet_100", "ghostnet_100", "convnextv2_nano", "deit_tiny_patch16_224", "poolformer_s12"],
    *["mixer_b16_224", "inception_v3", "seresnet50", "efficientnetv2_rw_t", "mobilevit_xs"],
]


def network(name: str) -> Any:
    """With batch norms that have seen some data, so that values stay in the range of a trained model's."""
    import timm
    import torch

    torch.manual_seed(0)
    model = timm.create_model(name)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
            torch.nn.init.uniform_(module.weight, 0.3, 0.7)
            torch.nn.init.uniform_(module.bias, 0.2, 0.6)
        if isinstance(module, torch.nn.Linear) and not module.weight.any():  # the result would be all zeros
            module.reset_parameters()
    with torch.no_grad():
        model.train()(torch.randn(4, *model.default_cfg["input_size"]))
    return model.eval()


def export(folder: Path, name: str) -> None:
    import torch

    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    torch.save(model := network(name), folder / f"{name}.pt")
    example, axes = torch.zeros(2, *model.default_cfg["input_size"]), {"x": {0: "batch"}}
    torch.onnx.export(
        model, (example,), folder / f"{name}.onnx", input_names=["x"], dynamic_axes=axes, dynamo=False
    )


def replayed(model: Any, images: Any) -> tuple[Contender, Any]:
    """PyTorch in f16 with channels last, and its result in f32."""
    import torch

    x = torch.from_numpy(images).cuda()
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = model.float().cuda()(x[:2]).cpu().numpy()
    model, x = (each.to(torch.float16, memory_format=torch.channels_last) for each in (model, x))
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, benchmark=True):
        model(x)
        with torch.cuda.graph(graph):
            y = model(x)
    return Contender(graph.replay, torch.cuda.synchronize, lambda: (x, y)), expected


def compare(session: Any, file: Path, batch: int, profile: bool) -> float:
    import torch

    model, ctx = torch.load(file, weights_only=False), session.context
    images = np.random.default_rng(0).standard_normal((batch, *model.default_cfg["input_size"]), np.float32)
    theirs, expected = replayed(model, images)
    feed = {"x": ctx.tensor(images)}
    out = session.run_on_device(None, feed)
    if not (error := np.linalg.norm(out[0].numpy()[:2] - expected) / np.linalg.norm(expected)) < 0.03:
        sys.exit(f"{file.stem}: the relative error is {error:.1e}")
    ours = Contender(partial(session.run_on_device, None, feed, out=out), ctx.default_queue.finish, list)
    times, kernels = time_in_turn({"acl": ours, "torch": theirs}, 0.1), session.profile(feed).kernels
    ratio = times["torch"] / times["acl"]
    print(
        f"{file.stem:30} batch {batch:2}  {len(kernels):3} kernels  {times['acl'] * 1e3:6.3f} ms  "
        f"PyTorch {times['torch'] * 1e3:6.3f} ms  {ratio:.2f}x  error {error:.0e}",
        flush=True,
    )
    for each in sorted(kernels, key=lambda each: -each.seconds)[: 12 * profile]:
        print(
            f"  {each.seconds * 1e6:8.1f} us  {each.shape!s:20} {', '.join(each.operators):50} {each.config}"
        )
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="timm's names; by default, ten of different designs")
    parser.add_argument("--held-out", action="store_true", help="ten others, which acl is not tuned on")
    parser.add_argument("--profile", action="store_true", help="also list the slowest kernels")
    options = parser.parse_args()
    names, ratios = options.models or (HELD_OUT if options.held_out else MODELS), {1: [], 32: []}
    with tempfile.TemporaryDirectory() as folder, acl.create_context() as ctx:
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            list(pool.map(partial(export, Path(folder)), names))
        for name in names:
            with acl.onnx.Session(Path(folder, f"{name}.onnx"), context=ctx, precision="f16") as session:
                for batch, found in ratios.items():
                    found.append(compare(session, Path(folder, f"{name}.pt"), batch, options.profile))
    for batch, found in ratios.items():
        print(
            f"Batch {batch}: geometric mean {statistics.geometric_mean(found):.2f}x, worst {min(found):.2f}x"
        )


if __name__ == "__main__":
    main()
