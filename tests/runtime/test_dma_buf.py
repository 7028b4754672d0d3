"""Importing a file descriptor. A memfd named "dma-buf" acts as a real one only under mock_gpu.c."""

import fcntl
import os

import numpy as np
import pytest
from runtime.support import SQUARE, assert_equal, frame, held_up, square, square_gemm

import acl


@pytest.fixture
def file():
    with frame("dma-buf") as made:
        os.pwrite(made.fileno(), np.stack([square(), square(1)]).tobytes(), 0)
        yield made


def contents(file, offset=0):
    return np.frombuffer(os.pread(file.fileno(), 256, offset), np.float32).reshape(8, 8)


def test_the_host_reads_writes_and_maps_it(each, file):
    t, op = each.import_dma_buf(file.fileno(), SQUARE, 256), square_gemm(each)
    assert_equal(t, square(1))
    assert_equal(t.numpy_later()(), square(1))
    t[...] = square(2)
    assert_equal(contents(file, 256), square(2))
    with t.map() as view:
        view[...] = square(3)
        op(t, t, out=t)
        assert_equal(view, square(3) @ square(3))
    assert_equal(contents(file), square())


def test_closing_waits_for_the_work(each, file):
    a, op = each.tensor(square(2)), square_gemm(each)
    with held_up(each.default_queue):
        op(a, a, out=each.import_dma_buf(file.fileno(), SQUARE))
        assert_equal(contents(file), square(2) @ square(2))


def test_two_imports_of_one_may_overlap(each, file):
    a, out = (each.import_dma_buf(file.fileno(), SQUARE, offset) for offset in (0, 32))
    square_gemm(each)(a, a, out=out)
    assert_equal(out, square() @ square())
    assert_equal(a[1:], (square() @ square())[:-1])


def test_it_outlives_the_file_descriptor_and_leaks_none(each, file, no_collector):
    each.import_dma_buf(file.fileno(), SQUARE).close()
    before = len(os.listdir("/proc/self/fd"))
    with each.import_dma_buf(fd := os.dup(file.fileno()), SQUARE) as t:
        os.close(fd)
        assert_equal(square_gemm(each)(t, t), square() @ square())
    assert len(os.listdir("/proc/self/fd")) == before


def test_a_read_only_file_descriptor_gives_a_read_only_tensor(each, file):
    with open(f"/proc/self/fd/{file.fileno()}", "rb") as reader:
        t, op = each.import_dma_buf(reader.fileno(), SQUARE), square_gemm(each)
    for seed in (2, 3):
        os.pwrite(file.fileno(), square(seed).tobytes(), 0)
        assert_equal(op(t, t), square(seed) @ square(seed))
    with pytest.raises(acl.InvalidArgumentError, match="read-only"):
        op(t, t, out=t)


def test_a_memfd_that_is_sealed_against_writes_gives_a_read_only_tensor(each):
    with open(os.memfd_create("sealed", os.MFD_ALLOW_SEALING), "r+b", buffering=0) as file:
        file.write(square().tobytes())
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE)
        t, op = each.import_dma_buf(file.fileno(), SQUARE), square_gemm(each)
    assert_equal(op(t, t), square() @ square())
    with pytest.raises(acl.InvalidArgumentError, match="read-only"):
        op(t, t, out=t)


def test_what_cannot_be_imported_is_refused(fresh, file):
    pipe, empty = os.pipe(), os.memfd_create("empty")
    for arguments, message in (
        ((-1, SQUARE), "Bad file descriptor"),
        ((1 << 40, SQUARE), "cannot import the file descriptor"),
        ((pipe[0], SQUARE), "a pipe"),
        ((empty, SQUARE), "it is empty"),
        ((file, SQUARE), "fd must be an integer"),
        ((file.fileno(), SQUARE, 4000), "needs bytes 4000 to 4256, and the dma-buf has 4096"),
        ((file.fileno(), SQUARE, -4), "needs bytes -4"),
        ((file.fileno(), SQUARE, 2), "in bytes"),
    ):
        with pytest.raises(acl.InvalidArgumentError, match=message):
            fresh.import_dma_buf(*arguments)
    assert fresh.refcount == 0
    for fd in (*pipe, empty):
        os.close(fd)
