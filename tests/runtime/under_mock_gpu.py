"""Counts what the driver is asked to copy. test_sharing.py runs these with mock_gpu.c loaded."""

import ctypes
import gc
import mmap
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from runtime.support import SQUARE, aligned, assert_equal, frame, held_up, square, square_gemm

import acl
from tests.onnx.support import assert_agrees, expected, model, noise

KIND, MOCK = os.environ["MOCK_GPU"], ctypes.CDLL(None)
IS_REAL = KIND in ("as-is", "no-maps")
COPIES = KIND == "discrete"


@contextmanager
def counting(what, wanted):
    counter = ctypes.c_size_t.in_dll(MOCK, f"mock_{what}")
    before = counter.value
    yield
    assert counter.value - before == wanted, what


@pytest.fixture(autouse=True)
def no_map_is_left_open():
    yield
    gc.collect()
    assert MOCK.mock_open_maps() == 0


def test_the_counter_sees_a_copy(ctx):
    with counting("copied", 0 if ctx.device.is_cpu else 2 * 256):
        ctx.tensor(square()).numpy()


@pytest.mark.parametrize("past", [0, 4])
def test_a_run_on_imported_memory(ctx, past):
    (x, _), (y, _), op = aligned(square(), past), aligned(square(), past), square_gemm(ctx)
    is_copied = COPIES or (past and not IS_REAL)
    with (
        counting("copied", 2 * 3 * 256 * bool(is_copied)),
        ctx.import_array(x) as a,
        ctx.import_array(y) as out,
    ):
        for seed in (1, 2):
            x[...] = square(seed)
            with counting("launches", len(op.kernels)):
                op(a, a, out=out)
            ctx.default_queue.finish()
            assert_equal(y, x @ x)


@pytest.mark.skipif(COPIES, reason="such a run waits")
def test_a_run_on_shared_memory_only_enqueues(ctx):
    (x, _), (y, _), op = aligned(square()), aligned(square()), square_gemm(ctx)
    a, out = ctx.import_array(x), ctx.import_array(y)
    op(a, a, out=out)
    with held_up(ctx.default_queue):
        op(a, a, out=out)
        assert not ctx.default_queue.event().done


def test_a_read_only_array_follows_its_owner(ctx):
    (x, _), op, out = aligned(square()), square_gemm(ctx), ctx.create_tensor(SQUARE)
    (view := x[...]).flags.writeable = False
    a = ctx.import_array(view)
    for seed in (1, 2):
        x[...] = square(seed)
        with counting("copied", 256 * COPIES):
            op(a, a, out=out)
        assert_equal(out, x @ x)


@pytest.mark.parametrize(
    ("key", "size", "span"),
    [
        (5, 1024, 1024),
        (np.s_[:, 3], 1024, 255 * 1024 + 4),
        (np.s_[9:1:-2, 8:16], 128, 6 * 1024 + 32),
        (np.s_[:0], 0, 0),
    ],
)
def test_a_map_touches_only_its_view(ctx, key, size, span):
    x = noise(256, 256)
    t, is_mapped = ctx.tensor(x), not (COPIES or ctx.device.is_cpu)
    with counting("copied", 2 * size * COPIES), counting("mapped", span * is_mapped), t[key].map() as view:
        assert_equal(view, x[key])
        view[...] = x[key] = 7
    assert_equal(t, x)


@pytest.mark.skipif(COPIES, reason="only a copy can be exported")
def test_dlpack_shares_a_tensor(ctx):
    a, out, op = ctx.tensor(square()), ctx.create_tensor(SQUARE), square_gemm(ctx)
    with counting("copied", 0):
        x, y = np.from_dlpack(a), np.from_dlpack(out)
        x[...] = square(1)
        op(a, a, out=out)
        ctx.default_queue.finish()
    assert_equal(y, square(1) @ square(1))


@pytest.mark.parametrize("name", ["dma-buf", "dma-buf-odd", "memfd"])
def test_a_run_on_a_dma_buf(ctx, name):
    is_taken = (name == "dma-buf" and KIND in ("mali", "intel")) or (name == "memfd" and not COPIES)
    op, size = square_gemm(ctx), 0 if is_taken or ctx.device.is_cpu else 3 * 256
    with frame(name) as source, frame(name) as result:
        a, out = ctx.import_dma_buf(source.fileno(), SQUARE, 256), ctx.import_dma_buf(result.fileno(), SQUARE)
        for seed in (1, 2):
            os.pwrite(source.fileno(), square(seed).tobytes(), 256)
            with counting("copied", size):
                op(a, a, out=out)
                ctx.default_queue.finish()
            assert os.pread(result.fileno(), 256, 0) == (square(seed) @ square(seed)).tobytes()


@pytest.mark.skipif(KIND != "mali", reason="only Arm's import has the rule")
def test_a_users_own_map_of_a_dma_buf_is_not_given_to_the_driver(ctx):
    with frame("dma-buf") as file:
        pages = np.frombuffer(mmap.mmap(file.fileno(), 4096), np.uint8)
    before = ctx.memory_used
    with ctx.import_array(pages):
        assert ctx.memory_used - before == 4096  # its working copy


def test_threads_map_their_own_rows_of_one_tensor_while_others_run(ctx):
    t, op, turn = ctx.tensor(np.zeros((4, 8, 8), np.float32)), square_gemm(ctx), threading.Lock()

    def work(row):
        queue, out = ctx.create_queue(), ctx.create_tensor(SQUARE)
        for seed in range(row, 100, 4):
            with t[row].map() as view, turn:
                view[...] = square(seed)
            with turn:
                op(t[row], t[row], out=out, queue=queue)
            assert_equal(out, square(seed) @ square(seed))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.slow
@pytest.mark.skipif(COPIES, reason="it copies")
def test_a_model_runs_from_a_frame_to_an_array(ctx):
    source = model(
        """(float[1,3,16,16] x, int64[16] i) => (float[1,16,8,8] y) {
            c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, w) r = Relu(c) y = Gather<axis = 1>(r, i) }""",
        w=noise(8, 3, 3, 3),
    )
    session = acl.onnx.Session(source, context=ctx, pictures={"x": acl.onnx.Picture(scale=0.5)})
    (rows, _), (i, _) = aligned(np.zeros((1, 16, 64), np.uint8)), aligned(np.arange(16) % 8)
    (y, _), pixels = aligned(np.zeros((1, 16, 8, 8), np.float32)), rows[..., :48].reshape(1, 16, 16, 3)
    feed = {"x": ctx.import_array(rows)[..., :48].reshape(1, 16, 16, 3), "i": ctx.import_array(i)}
    out = session.run_on_device(None, feed, out=[ctx.import_array(y)])
    ctx.default_queue.finish()
    rows[...] = np.random.default_rng(0).integers(0, 256, rows.shape)
    with counting("copied", 4 * (KIND == "mali")):  # without USE_HOST_PTR, the status word is read
        session.run_on_device(None, feed, out=out)
        ctx.default_queue.finish()
    assert_agrees([y], expected(source, {"x": pixels.transpose(0, 3, 1, 2) * np.float32(0.5), "i": i}))
    i[3] = 8
    session.run_on_device(None, feed, out=out)
    with pytest.raises(IndexError):
        ctx.default_queue.finish()
