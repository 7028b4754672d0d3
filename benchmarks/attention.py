"""Times attention beside PyTorch's kernels on an NVIDIA GPU, or beside onnxruntime on a CPU.

Run it as `python -m benchmarks.attention`. On a GPU the type is f16, and the peer is the faster of PyTorch's
flash and cuDNN kernels, replayed from a CUDA graph. Flash takes no mask, so where there is one, the
memory-efficient kernel stands in for it. On a CPU the type is f32. Every result is checked.
"""

import argparse
import math
import statistics
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import acl
from acl import ops
from acl.benchmark._timing import Contender, time_in_turn
from benchmarks.fusion import Node, check, onnxruntime_call


class Case(NamedTuple):
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    size: int
    mask: str = ""  # "causal", "padding" (a number for each key) or "bias" (for each head, query and key)

    def __str__(self) -> str:
        return "{} x {}/{} heads, {} x {}, size {} {}".format(*self)

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Of q, k, v and any mask."""
        batch, heads, key_heads, queries, keys, size, mask = self
        masks = {"padding": [(batch, 1, 1, keys)], "bias": [(1, heads, queries, keys)]}
        return [(batch, heads, queries, size), *[(batch, key_heads, keys, size)] * 2, *masks.get(mask, [])]


# Defaults and estimates of cost may be fitted to these, and never to HELD_OUT.
TUNED = {
    "prompts": [
        Case(4, 16, 16, 2048, 2048, 64),
        Case(4, 16, 16, 2048, 2048, 128),
        Case(1, 16, 16, 8192, 8192, 128),
        Case(16, 12, 12, 512, 512, 64),
        Case(2, 8, 8, 4096, 4096, 80),
        Case(8, 12, 12, 1024, 1024, 64, "causal"),
        Case(1, 32, 8, 4096, 4096, 64, "causal"),
        Case(1, 32, 8, 512, 512, 128, "causal"),
        Case(1, 32, 8, 2048, 2048, 128, "causal"),
        Case(1, 32, 8, 8192, 8192, 128, "causal"),
        Case(2, 8, 4, 2048, 2048, 256, "causal"),
        Case(1, 16, 16, 128, 8192, 128),
    ],
    "decoding": [
        Case(1, 32, 8, 1, 512, 64),
        Case(1, 32, 8, 1, 8192, 64),
        Case(1, 32, 8, 1, 2048, 128),
        Case(1, 32, 8, 1, 32768, 128),
        Case(1, 32, 32, 1, 4096, 128),
        Case(8, 32, 8, 1, 4096, 128),
        Case(20, 32, 8, 1, 2048, 128),
        Case(64, 32, 8, 1, 1024, 128),
        Case(32, 12, 12, 1, 1024, 64),
        Case(4, 8, 4, 1, 4096, 256),
        Case(4, 32, 8, 4, 4096, 128),
        Case(1, 32, 8, 16, 4096, 128),
    ],
    "short sequences": [
        Case(1, 12, 12, 128, 128, 32, "padding"),
        Case(32, 12, 12, 128, 128, 32, "padding"),
        Case(32, 12, 12, 128, 128, 32),
        Case(1, 12, 12, 197, 197, 64),
        Case(32, 12, 12, 197, 197, 64),
        Case(32, 12, 12, 256, 256, 64, "padding"),
        Case(64, 3, 3, 49, 49, 32, "bias"),
        Case(32, 192, 192, 49, 49, 32, "bias"),
    ],
}
HELD_OUT = {
    "prompts": [
        Case(2, 20, 20, 1500, 1500, 64),
        Case(1, 24, 24, 4608, 4608, 128),
        Case(2, 10, 10, 4096, 77, 64),
        Case(4, 28, 4, 1000, 1000, 128, "causal"),
        Case(1, 32, 32, 3000, 3000, 96, "causal"),
        Case(1, 9, 3, 2048, 2048, 64, "causal"),
        Case(1, 8, 8, 16384, 16384, 64, "causal"),
    ],
    "decoding": [
        Case(1, 9, 3, 1, 1500, 64),
        Case(1, 28, 4, 1, 10000, 128),
        Case(16, 64, 8, 1, 3000, 128),
        Case(4, 32, 32, 1, 2000, 96),
        Case(128, 16, 2, 1, 700, 64),
        Case(2, 16, 16, 8, 6000, 64),
    ],
    "short sequences": [
        Case(8, 12, 12, 77, 77, 64, "causal"),
        Case(32, 6, 6, 257, 257, 64),
        Case(1, 12, 12, 200, 200, 64, "padding"),
        Case(32, 48, 48, 64, 64, 32, "bias"),
    ],
}
ON_CPU = {
    "prompts": [
        Case(1, 12, 12, 128, 128, 32),
        Case(8, 12, 12, 128, 128, 32, "padding"),
        Case(1, 12, 12, 197, 197, 64),
        Case(1, 12, 12, 512, 512, 64),
        Case(1, 4, 4, 1024, 1024, 128),
        Case(64, 3, 3, 49, 49, 32, "bias"),
    ],
    "decoding": [Case(1, 12, 12, 1, 1024, 64), Case(1, 32, 32, 1, 2048, 128), Case(1, 12, 12, 8, 1024, 64)],
}
_NOISE = np.random.default_rng(0).standard_normal((1 << 20) + 7, np.float32)


def operands(case: Case, dtype: str) -> list[Any]:
    noise = _NOISE.astype(dtype)
    return [np.resize(np.roll(noise, 300_001 * place), shape) for place, shape in enumerate(case.shapes)]


def graph_peers(case: Case, tensors: list[Any]) -> Iterator[tuple[str, Contender]]:
    """PyTorch's kernels that take the case. A graph holds enough small calls to hide its own launch."""
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    attend = partial(
        torch.nn.functional.scaled_dot_product_attention,
        *tensors,
        is_causal=case.mask == "causal",
        enable_gqa=case.heads > case.key_heads,
    )
    backends = {"flash": SDPBackend.FLASH_ATTENTION, "cuDNN": SDPBackend.CUDNN_ATTENTION}
    if len(tensors) > 3:
        backends["efficient"] = SDPBackend.EFFICIENT_ATTENTION
    calls = max(2, min(16, 10**11 // (math.prod(case.shapes[0]) * case.keys)))
    for name, backend in backends.items():
        with warnings.catch_warnings(action="ignore"), suppress(RuntimeError), sdpa_kernel(backend):
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.stream(torch.cuda.Stream()):
                attend()
                torch.cuda.synchronize()
                graph.capture_begin()
                for _ in range(calls):
                    out = attend()
                graph.capture_end()
            yield name, Contender(graph.replay, torch.cuda.synchronize, partial(_last, out), calls)


def _last(out: Any) -> Any:
    return out[-1].cpu().numpy()


def onnxruntime_peer(case: Case, arrays: list[Any], threads: int) -> Contender:
    """Only q is an input there, so it may transpose and pack k and v ahead of time."""
    nodes: list[Node] = [("Transpose", "x1", {"perm": [0, 1, 3, 2]}), ("MatMul", "x0 y0", {})]
    nodes += [("Add", "y1 x3", {})] * (len(arrays) > 3)
    nodes += [("Softmax", f"y{len(nodes) - 1}", {}), ("MatMul", f"y{len(nodes)} x2", {})]
    call = onnxruntime_call(nodes, [arrays[0] * case.size**-0.5, *arrays[1:]], threads)
    return Contender(call, lambda: None, lambda: call()[-1], pause=0.05)  # its threads spin after each run


def race(ctx: Any, case: Case) -> float:
    arrays = operands(case, "float32" if ctx.device.is_cpu else "float16")
    tensors = [ctx.tensor(each) for each in arrays]
    compiled = acl.fuse(partial(ops.attention, causal=case.mask == "causal")).compile(*tensors)
    out = compiled(*tensors)
    ours = Contender(lambda: compiled(*tensors, out=out), ctx.default_queue.finish, out[-1].numpy)
    if ctx.device.is_cpu:
        peers = {"onnxruntime": onnxruntime_peer(case, arrays, ctx.device.compute_units)}
    else:
        import torch

        theirs = [torch.from_numpy(each).cuda() for each in arrays]
        peers = dict(graph_peers(case, theirs))
    seconds = time_in_turn({"acl": ours, **peers}, 0.15 if ctx.device.is_cpu else 0.02)
    best = min(peers, key=seconds.__getitem__)
    check(ours.read(), peers[best].read().astype(float))
    ratio, times = (
        seconds[best] / seconds["acl"],
        [f"{seconds[each] * 1e6:9,.1f} us" for each in ("acl", best)],
    )
    print(f"{case!s:48}", *times, f"{ratio:5.2f}x {best:11}", compiled.kernels[-1].name)
    return ratio


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held-out", action="store_true", help="on a GPU, shapes that nothing was tuned on")
    on_gpu = HELD_OUT if parser.parse_args().held_out else TUNED
    with acl.create_context() as context:
        print(f"{context.device.name:48} {'acl':>12} {'peer':>12}")
        for title, cases in (ON_CPU if context.device.is_cpu else on_gpu).items():
            ratios = [race(context, case) for case in cases]
            mean = statistics.geometric_mean(ratios)
            print(f"{title}: geometric mean {mean:.2f}x, least {min(ratios):.2f}x\n")
