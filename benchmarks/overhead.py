"""What the runtime itself costs: host time for a run, start-up, and scratch memory.

Run it as `python benchmarks/overhead.py`.
"""

import subprocess
import sys
import time
from statistics import median

import numpy as np
import pyopencl as cl

import acl
from acl import tuning

FIRST_RESULT = """
import numpy, acl
a = acl.create_context().tensor(numpy.ones((256, 256), numpy.float32))
print((a @ a).numpy()[0, 0], flush=True)
"""
RUNS = 500  # few enough that no driver's queue fills


def start_seconds() -> float:
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", FIRST_RESULT], stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        assert float(child.stdout.readline()) == 256
        return time.perf_counter() - start


def host_seconds(ctx: acl.ClContext, held: bool) -> float:
    """To enqueue a configured product of one launch. Unless `held`, a CPU's cores run kernels too."""
    a, b, out = (ctx.tensor(np.ones((32, 32), np.float32)) for _ in range(3))
    op, queue, pack = acl.Gemm(ctx, a.descriptor, b.descriptor), ctx.create_queue(), ctx.create_tensor_pack()
    pack.add_many([a, b, out], [acl.Slot.A, acl.Slot.B, acl.Slot.DST])
    assert len(op.kernels) == 1
    samples = []
    for _ in range(21):
        # While any user event is pending, NVIDIA's driver takes longer over every launch.
        gate = cl.UserEvent(ctx.cl_ctx) if held else None
        if gate is not None:
            cl.enqueue_barrier(queue.cl_queue, wait_for=[gate])
        start = time.perf_counter()
        for _ in range(RUNS):
            op.run(queue, pack)
        samples.append((time.perf_counter() - start) / RUNS)
        if gate is not None:
            gate.set_status(cl.command_execution_status.COMPLETE)
        queue.finish()
    assert (out.numpy() == 32).all()
    return median(samples)


def scratch(ctx: acl.ClContext) -> tuple[float, float]:
    """Over the benchmark's shapes in f32: the most bytes, and the most beyond the packed operands."""
    sizes = []
    for problem in tuning.read_problems():
        a, b, _ = problem.descriptors()
        with acl.Gemm(ctx, a, b) as op:
            sizes.append((op.scratch_bytes, a.nbytes + b.nbytes))
    packed = 1.5 if ctx.ip_target == "sm90" else 1  # there, f32 is packed as three of bf16
    return max(each for each, _ in sizes), max(each - packed * operands for each, operands in sizes)


def main() -> None:
    # Before this process opens the device, which would keep a GPU's driver warm. The first fills caches.
    starts = [start_seconds() for _ in range(4)][1:]
    with acl.create_context() as ctx:
        assert isinstance(ctx, acl.ClContext)
        print(f"{ctx.device.name} ({ctx.ip_target})")
        print(f"process start to first result, warm cache: {median(starts):.2f} s")
        print(f"host time for a run: {1e6 * host_seconds(ctx, held=False):.1f} us")
        if ctx.device.is_cpu:
            print(f"the same with the kernels held back: {1e6 * host_seconds(ctx, held=True):.1f} us")
        most, beyond = scratch(ctx)
        print(f"scratch: up to {most / 1e6:.0f} MB, {max(0, beyond) / 1e6:.0f} MB past the packed operands")


if __name__ == "__main__":
    main()
