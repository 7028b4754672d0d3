"""Times products with quantised weights. Run it as `python -m benchmarks.weights`.

A few rows are set beside PyTorch's 4-bit kernel, replayed from a CUDA graph, on an NVIDIA GPU, and beside a
kernel that only reads the same bytes on a CPU. Each call goes through more weights than the caches hold.
Many rows are set beside our own product with constant weights, in f16 on a GPU and in f32 on a CPU.
Every result is checked.
"""

import argparse
import statistics
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

import acl
from acl.benchmark._timing import Contender, time_in_turn

# Outputs and inputs of the layers of Llama's 7B and 70B models, and of models that suit a CPU.
ON_GPU = [(4096, 4096), (12288, 4096), (22016, 4096), (4096, 11008), (32000, 4096)]
ON_GPU += [(10240, 8192), (8192, 8192), (28672, 8192), (8192, 28672)]
ON_CPU = [(3072, 576), (576, 1536), (2048, 2048), (8192, 2048), (4096, 4096)]
_ROTATED_BYTES = 128 << 20
_MOST_COPIES = 128
_READ = """
kernel void read_all(global const uint8 *restrict bytes, global uint8 *restrict out, const int vectors)
{
    uint8 sum = 0;
    for (int i = 0; i < vectors; i++) sum ^= bytes[get_global_id(0) * vectors + i];
    out[get_global_id(0)] = sum;
}
"""
_NOISE = np.random.default_rng(0).standard_normal((1 << 20) + 7, np.float32)


@acl.fuse
def products(x: Any, matrices: list[Any]) -> list[Any]:
    return [x @ each.T for each in matrices]


def noise(ctx: Any, shape: tuple[int, int], scale: float = 1.0) -> acl.ClTensor:
    dtype = "float32" if ctx.device.is_cpu else "float16"
    return ctx.tensor(np.resize((_NOISE * scale).astype(dtype), shape))


def ours(x: acl.ClTensor, matrices: list[Any]) -> Contender:
    compiled = products.compile(x, matrices)
    outs, wait = compiled(x, matrices), x.context.default_queue.finish
    last = acl.ops.gather(matrices[-1], x.context.tensor(np.arange(-64, 0))).numpy()
    expected = x[-1].numpy().astype(float) @ last.astype(float).T
    error = np.linalg.norm(outs[-1][-1, -64:].numpy() - expected) / np.linalg.norm(expected)
    assert error < (1e-5 if x.dtype == "float32" else 1e-3), error
    return Contender(lambda: compiled(x, matrices, out=outs), wait, outs[-1].numpy, len(matrices))


def torch_int4(rows: int, shape: tuple[int, int], copies: int) -> Contender:
    import torch

    n, k = shape
    x = torch.randn(rows, k, dtype=torch.bfloat16, device="cuda")
    codes = torch.randint(0, 256, (n, k // 2), dtype=torch.uint8, device="cuda")
    scales = [torch.rand(k // 32, n, 2, dtype=torch.bfloat16, device="cuda") for _ in range(copies)]
    packed = [torch._convert_weight_to_int4pack(codes, 8) for _ in range(copies)]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch._weight_int4pack_mm(x, packed[0], 32, scales[0])
        torch.cuda.synchronize()
        graph.capture_begin()
        outs = [torch._weight_int4pack_mm(x, w, 32, s) for w, s in zip(packed, scales, strict=True)]
        graph.capture_end()
    return Contender(graph.replay, torch.cuda.synchronize, lambda: (outs, x, packed, scales), copies)


def reading(ctx: Any, size: int, copies: int) -> Contender:
    """A launch for each matrix, as ours has, with a task for each core."""
    queue, cores = cl.CommandQueue(ctx.cl_ctx), ctx.device.compute_units
    program, flags = (
        cl.Program(ctx.cl_ctx, _READ).build(),
        cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR,
    )
    data = np.resize(_NOISE, size // 4)
    buffers = [cl.Buffer(ctx.cl_ctx, flags, hostbuf=data) for _ in range(copies + 1)]
    kernels = [cl.Kernel(program, "read_all") for _ in range(copies)]
    for kernel, buffer in zip(kernels, buffers, strict=False):
        kernel.set_args(buffer, buffers[-1], np.int32(size // 32 // cores))

    def call() -> None:
        for kernel in kernels:
            cl.enqueue_nd_range_kernel(queue, kernel, (cores,), (1,))

    return Contender(call, queue.finish, lambda: buffers, copies)


def race(ctx: Any, format: str, shape: tuple[int, int], row_counts: list[int]) -> list[float]:
    weights = noise(ctx, shape, 0.02)
    matrices = [first := acl.quantize(weights, format)]
    copies = min(max(2, -(-_ROTATED_BYTES // first.nbytes)), _MOST_COPIES)
    if min(row_counts) <= 16:
        matrices += [acl.quantize(weights, format) for _ in range(copies - 1)]
    ratios = []
    for rows in row_counts:
        x = noise(ctx, (rows, shape[1]))
        if rows > 16:
            name, sides = "float", [ours(x, [each]) for each in (first, acl.constant(weights))]
        elif ctx.device.is_cpu:
            name, sides = "reading", [ours(x, matrices), reading(ctx, first.nbytes, copies)]
        else:
            name, sides = "PyTorch", [ours(x, matrices), torch_int4(rows, shape, copies)]
        own, other = time_in_turn(dict(enumerate(sides)), 0.4 if ctx.device.is_cpu else 0.015).values()
        rate = f"{first.nbytes / own / 1e9:7,.1f} GB/s   "
        if rows > 16:
            rate = f"{2 * rows * first.size / own / 1e9:7,.0f} GFLOP/s"
        times = f"{own * 1e6:10,.1f} us {rate} {other * 1e6:10,.1f} us"
        print(f"{format:7}{shape!s:15}{rows:5} {times} {other / own:5.2f}x {name}", flush=True)
        ratios.append(other / own)
    return ratios


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", action="append", help="q4_0 by default, and q8_0 too on a CPU")
    parser.add_argument("--rows", action="append", type=int)
    options = parser.parse_args()
    with acl.create_context() as context:
        is_cpu = context.device.is_cpu
        counts = options.rows or ([1, 128] if is_cpu else [1, 16, 512, 4096])
        print(context.device.name)
        for each in options.format or ["q4_0", "q8_0"][: 1 + is_cpu]:
            table = [*map(partial(race, context, each, row_counts=counts), ON_CPU if is_cpu else ON_GPU)]
            for count, column in zip(counts, zip(*table, strict=True), strict=True):
                mean = statistics.geometric_mean(column)
                print(f"{each}, {count} rows: geometric mean {mean:.2f}x, least {min(column):.2f}x")
