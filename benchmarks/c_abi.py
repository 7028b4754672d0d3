"""What the C library costs beside Python: for each call, on a large product, and at start-up.

    python benchmarks/c_abi.py [--size 2048] [--processes 5]

A C process and this one run the same configured GEMM in turn. A sample is many calls back to back with one
wait at the end, and each figure is a median. It is taken over several C processes, since where one's
threads happen to land moves it by microseconds.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np

import acl

Timer = Callable[[int], float]  # the seconds that so many runs take

SAMPLES, SAMPLE_SECONDS = 6, 0.03
_KEPT_VARIABLES = ("ACL_", "OCL_ICD_", "POCL_", "CUDA_", "LD_LIBRARY_PATH")


def build(folder: Path) -> Path:
    config = json.loads(subprocess.check_output([sys.executable, "-m", "acl", "config", "--json"]))
    source, program = Path(__file__).with_suffix(".c"), folder / "c_abi"
    subprocess.check_call(["cc", "-O2", source, *config["cflags"], *config["libs"], "-lm", "-o", program])
    return program


@contextmanager
def c_side(program: Path, size: int) -> Iterator[tuple[str, Timer]]:
    """Entered once the program has its first result."""
    environment = {name: value for name, value in os.environ.items() if name.startswith(_KEPT_VARIABLES)}
    pipe = subprocess.PIPE
    with subprocess.Popen([program, str(size)], stdin=pipe, stdout=pipe, text=True, env=environment) as child:
        assert child.stdin is not None
        assert child.stdout is not None
        requests, answers = child.stdin, child.stdout

        def timer(count: int) -> float:
            print(count, file=requests, flush=True)
            return float(answers.readline())

        yield answers.readline().strip() or sys.exit("the C program failed"), timer


def python_side(ctx: acl.ClContext | acl.CpuContext, size: int) -> tuple[str, Timer]:
    a, b, spare = np.random.default_rng(0).uniform(-1, 1, (3, size, size)).astype(np.float32)
    tensors = [ctx.tensor(each) for each in (a, b, spare)]
    op = acl.Gemm(ctx, tensors[0].descriptor, tensors[1].descriptor)
    queue, pack = ctx.create_queue(), ctx.create_tensor_pack()
    pack.add_many(tensors, [acl.Slot.A, acl.Slot.B, acl.Slot.DST])

    def timer(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            op.run(queue, pack)
        queue.finish()
        return time.perf_counter() - start

    timer(1)
    last_row = (a[-1:, :, None].astype(np.float64) * b).sum(axis=1)
    np.testing.assert_allclose(tensors[2].numpy()[-1:], last_row, atol=1e-3)
    return str(op.config), timer


def compare(ctx: acl.ClContext | acl.CpuContext, program: Path, size: int, processes: int) -> list[float]:
    """The seconds of one run from C, and from Python."""
    config, from_python = python_side(ctx, size)
    count = 1
    while from_python(count) < SAMPLE_SECONDS:
        count *= 2
    times: tuple[list[float], list[float]] = [], []
    for _ in range(processes):
        with c_side(program, size) as (c_config, from_c):
            assert c_config == config, f"C chose {c_config}, and Python {config}"
            for turn in range(2 * SAMPLES):
                side = (turn + 1) // 2 % 2  # each goes first in every other pair
                time.sleep(0.01)
                times[side].append((from_c, from_python)[side](count) / count)
    return [median(each) for each in times]


def time_to_first_result(program: Path) -> float:
    start = time.perf_counter()
    with c_side(program, 256):
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", type=int, default=2048, help="of the large product")
    parser.add_argument("--processes", type=int, default=5, help="C processes for each figure")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        program = build(Path(folder))
        # Before this process opens the device, which would keep a GPU's driver warm. The first fills caches.
        starts = [time_to_first_result(program) for _ in range(1 + arguments.processes)][1:]
        with acl.create_context() as ctx:
            print(f"{ctx.device.name} ({ctx.ip_target})")
            for size, what in ((0, "a run with no launch"), (8, "a run of 8^3")):
                c, python = (1e6 * each for each in compare(ctx, program, size, arguments.processes))
                print(f"{what}: C {c:.2f} us, Python {python:.2f} us, difference {c - python:+.2f} us")
            size = arguments.size
            c, python = (2e-9 * size**3 / each for each in compare(ctx, program, size, arguments.processes))
            print(f"f32 GEMM, {size}^3: C {c:,.1f} GFLOP/s, Python {python:,.1f}, ratio {c / python:.3f}")
    print(f"process start to first result, warm cache: {median(starts):.3f} s")


if __name__ == "__main__":
    main()
