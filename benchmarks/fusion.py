"""Times fused functions beside NumPy on a CPU, or beside PyTorch on an NVIDIA GPU.

Run it as `python benchmarks/fusion.py`. Every result is checked against the peer's.
"""

import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

import acl
from acl import ops
from acl.benchmark._timing import Contender, time_in_turn

# ResNet-50's distinct convolutions: image size, channels in and out, window, stride.
CONVOLUTIONS = [
    *[(224, 3, 64, 7, 2), (56, 64, 64, 1, 1), (56, 64, 64, 3, 1), (56, 64, 256, 1, 1), (56, 256, 64, 1, 1)],
    *[(56, 256, 128, 1, 1), (56, 128, 128, 3, 2), (28, 128, 512, 1, 1), (56, 256, 512, 1, 2)],
    *[(28, 512, 128, 1, 1), (28, 128, 128, 3, 1), (28, 512, 256, 1, 1), (28, 256, 256, 3, 2)],
    *[(14, 256, 1024, 1, 1), (28, 512, 1024, 1, 2), (14, 1024, 256, 1, 1), (14, 256, 256, 3, 1)],
    *[(14, 1024, 512, 1, 1), (14, 512, 512, 3, 2), (7, 512, 2048, 1, 1), (14, 1024, 2048, 1, 2)],
    *[(7, 2048, 512, 1, 1), (7, 512, 512, 3, 1)],
]
_NOISE = np.random.default_rng(0).standard_normal((1 << 20) + 1, np.float32)


def random(shape: tuple[int, ...], dtype: str, scale: float = 1.0) -> Any:
    return np.resize((np.roll(_NOISE, sum(shape)) * scale).astype(dtype), shape)


def chain(x: Any, library: Any) -> Any:
    """Eight elementwise operators."""
    y = library.maximum(x * 1.5 + 0.25, 0.1)
    return library.sqrt(library.abs(y * y - x)) * 0.5


def contender(ctx: Any, function: Callable[..., Any], *tensors: Any) -> tuple[Contender, acl.ClTensor]:
    compiled = acl.fuse(function).compile(*tensors)
    out = compiled(*tensors)
    return Contender(lambda: compiled(*tensors, out=out), ctx.default_queue.finish, out.numpy), out


def check(result: Any, expected: Any) -> None:
    error = np.linalg.norm(result.astype(float) - expected) / np.linalg.norm(expected.astype(float))
    if not error < (1e-5 if result.dtype == np.float32 else 2e-3):
        raise SystemExit(f"wrong result: relative error {error:.1e}")


def report(name: str, ours: float, theirs: float, peer: str) -> float:
    print(f"{name:46} {ours * 1e6:10,.1f} us  {theirs * 1e6:10,.1f} us  {theirs / ours:5.2f}x {peer}")
    return theirs / ours


def on_cpu(ctx: Any) -> None:
    x = random((64 << 20,), "float32")
    ours, out = contender(ctx, lambda x: chain(x, ops), ctx.tensor(x))
    check(out.numpy(), chain(x, np))
    seconds = time_in_turn(
        {"acl": ours, "peer": Contender(lambda: chain(x, np), lambda: None, out.numpy)}, 1.0
    )
    report("8 elementwise operators, 256 MB", seconds["acl"], seconds["peer"], "NumPy")


def on_gpu(ctx: Any) -> None:
    import torch
    from torch.nn import functional

    torch.backends.cudnn.benchmark = True

    def race(
        name: str, function: Any, peer: Any, *arrays: Any, constants: int = 0, copy: bool = False
    ) -> float:
        """Against the peer, or with `copy` against copying the first array: the same bytes moved."""
        theirs, tensors = (
            [torch.from_numpy(each).cuda() for each in arrays],
            [ctx.tensor(each) for each in arrays],
        )
        for tensor in tensors[len(tensors) - constants :]:
            acl.constant(tensor)
        ours, out = contender(ctx, function, *tensors)
        expected = peer(*theirs)
        step = max(1, len(expected) // 4) if expected.ndim > 1 else 4099
        check(out[::-step].numpy(), expected.flip(0)[::step].cpu().numpy())
        call = (lambda: expected.copy_(theirs[0])) if copy else (lambda: peer(*theirs))
        seconds = time_in_turn(
            {"acl": ours, "peer": Contender(call, torch.cuda.synchronize, out.numpy)}, 0.04
        )
        return report(name, seconds["acl"], seconds["peer"], "a copy" if copy else "PyTorch")

    class Torch:
        maximum, sqrt, abs = torch.clamp_min, torch.sqrt, torch.abs

    x = random((1 << 28,), "float32")
    race("8 elementwise operators, 1 GB", lambda x: chain(x, ops), lambda x: chain(x, Torch), x, copy=True)
    for dtype in ("float32", "float16"):
        x, weight = random((65536, 1024), dtype), random((1024,), dtype)
        race(f"softmax, 65536 x 1024 {dtype}", ops.softmax, lambda x: x.softmax(-1), x, copy=True)
        normalise = lambda x, w, b: functional.layer_norm(x, (1024,), w, b)  # noqa: E731
        race(f"layer norm, 65536 x 1024 {dtype}", ops.layer_norm, normalise, x, weight, weight, copy=True)

    x, weight, bias = (
        random((4096, 4096), "float16"),
        random((4096, 4096), "float16", 1 / 64),
        random((4096,), "float16"),
    )
    race(
        "gelu(x @ w + b) + r, 4096^3 float16",
        lambda x, w, b, r: ops.gelu(x @ w + b) + r,
        lambda x, w, b, r: functional.gelu(torch.addmm(b, x, w)) + r,
        *(x, weight, bias, x[::-1].copy()),
    )
    for shape in (32, 12, 128, 32), (4, 16, 2048, 64):
        q, k, v = (
            random(shape, "float16", scale)[:, ::step].copy() for scale, step in ((1, 1), (0.9, -1), (2, 1))
        )
        race(f"attention, {shape} float16", ops.attention, functional.scaled_dot_product_attention, q, k, v)

    ratios = []
    for size, inputs, outputs, taps, stride in CONVOLUTIONS:
        options = {"stride": stride, "padding": taps // 2}

        def peer(x: Any, w: Any, b: Any, options: Any = options) -> Any:
            # Permuting NHWC tensors gives PyTorch its channels-last layout.
            y = functional.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), b, **options)
            return y.relu_().permute(0, 2, 3, 1)

        ratios.append(
            race(
                f"conv {taps}x{taps}/{stride}, {size} px, {inputs} to {outputs}, batch 32",
                lambda x, w, b, options=options: ops.relu(ops.conv2d(x, w, b, **options)),
                peer,
                random((32, size, size, inputs), "float16"),
                random((outputs, taps, taps, inputs), "float16", 0.05),
                random((outputs,), "float16"),
                constants=2,
            )
        )
    print(f"Convolutions with bias and ReLU: geometric mean {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    with acl.create_context() as context:
        print(f"{context.device.name:46} {'acl':>13}  {'peer':>13}")
        (on_cpu if context.device.is_cpu else on_gpu)(context)
