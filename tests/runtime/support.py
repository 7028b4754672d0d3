"""Small builders shared by the runtime's tests."""

import ctypes
import os
import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from reference import small_integers, wide

import acl

NATIVE = acl.configs.NativeConfig()  # the quickest to compile
SQUARE = acl.TensorDescriptor((8, 8), "float32")

_PRELUDE = """\
import os, sys
import numpy as np
import acl
x = np.arange(64, dtype=np.float32).reshape(8, 8)
def product(a, b, **options):
    return acl.gemm(a, b, config="native []", **options)
"""


def square(seed=0):
    return small_integers(SQUARE.shape, seed=seed)


def square_gemm(ctx, **options):
    return acl.Gemm(ctx, SQUARE, SQUARE, **{"config": NATIVE, **options})


def assert_equal(tensor, expected):
    np.testing.assert_array_equal(wide(tensor), wide(expected), strict=True)


def aligned(values, past=0):
    """A copy that starts `past` bytes after a page boundary, and the bytes of 0xA5 that it lies in."""
    memory = np.full(values.nbytes + 3 * 4096, 0xA5, np.uint8)
    start = 4096 + -memory.ctypes.data % 4096 + past
    array = np.ndarray(values.shape, values.dtype, memory, start)
    array[...] = values
    return array, memory


def frame(name):
    """An open memfd of one page."""
    os.ftruncate(fd := os.memfd_create(name), 4096)
    return open(fd, "r+b", buffering=0)


def is_shared(ctx):
    """Whether kernels work directly in host memory."""
    return bool(ctx._engine.shared_alignment)


def cpu_context(**options):
    if not any(device.info.is_cpu for device in acl.devices()):
        pytest.skip("there is no CPU driver")
    return acl.create_context(acl.Target.CPU, **options)


@contextmanager
def held_up(queue):
    """The queue's work starts a moment later, so whatever fails to wait for it gets there first."""
    gate = cl.UserEvent(queue.cl_queue.context)
    cl.enqueue_barrier(queue.cl_queue, wait_for=[gate])
    timer = threading.Timer(0.15, gate.set_status, [cl.command_execution_status.COMPLETE])
    timer.start()
    try:
        yield
    finally:
        timer.join()


class CountingAllocator:
    """Gives memory that it poisons when it is freed, `skew` bytes off the alignment that was asked for."""

    def __init__(self, skew=0):
        self.live, self.freed, self.skew = {}, [], skew

    def allocate(self, size, alignment):
        memory = np.zeros(size + 2 * alignment, np.uint8)
        start = -memory.ctypes.data % alignment + self.skew
        self.live[memory.ctypes.data + start] = memory[start : start + size]
        return memory.ctypes.data + start

    def free(self, address):
        self.freed.append(self.live.pop(address))
        ctypes.memset(address, 0xFF, self.freed[-1].size)


def start(script, **environment):
    """A Python process that has `acl`, `np`, the matrix `x` and `product`. None unsets a variable."""
    paths = [str(Path(acl.__file__).parents[1]), os.environ.get("PYTHONPATH")]
    merged = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "ACL_LOG": None,
        **environment,
    }
    return subprocess.Popen(
        [sys.executable, "-c", _PRELUDE + textwrap.dedent(script)],
        env={name: str(value) for name, value in merged.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def outcome(process):
    try:
        output, errors = process.communicate(timeout=200)
    except subprocess.TimeoutExpired:
        process.kill()
        raise
    return process.returncode, output.strip(), errors


def run(script, **environment):
    """What the script prints. It must succeed, with nothing on stderr."""
    code, output, errors = outcome(start(script, **environment))
    assert (code, errors) == (0, ""), errors
    return output
