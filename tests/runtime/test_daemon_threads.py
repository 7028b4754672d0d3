"""Exit is clean whatever a daemon thread is doing with acl at that moment."""

import subprocess
import sys

import pytest
from runtime.support import run

# Each thread calls `use` for ever, and the main one ends as soon as every thread has begun a second call.
DAEMONS = """
import itertools, threading
from acl import ops

ctx = acl.create_context()
big = np.ones((256, 256), np.float32)
a, counts, busy = ctx.tensor(big), itertools.count(2), threading.Semaphore(0)
{definitions}

def serve():
    use()
    busy.release()
    while True:
        use()

threads = [threading.Thread(target=serve, daemon=True) for _ in range(3)]
for thread in threads:
    thread.start()
for thread in threads:
    busy.acquire()
"""

SESSION = """
from tests.onnx.support import model
session = acl.onnx.Session(model("(float[256,256] x) => (float[256,256] y) { y = MatMul(x, x) }"))
"""

USES = {
    "running a session": f"{SESSION}use = lambda: session.run(None, {{'x': big}})",
    "profiling a session": f"{SESSION}use = lambda: session.profile({{'x': big}})",
    "reading eager results": "use = lambda: ops.relu(a + 1).numpy()",
    "launching with no wait": "use = lambda: product(a, a)",
    "finishing a queue": """
def use():
    with ctx.create_queue() as queue:
        product(a, a, queue=queue)
        queue.finish()
""",
    "copying to a discrete device": """
acl.runtime._engine.probe = lambda compiler, stream: 0
discrete = acl.create_context()
def use():
    with discrete.tensor(big).map():
        pass
""",
    "compiling and launching new kernels": """
def use():
    source = f"kernel void k(global float *x) {{ x[0] = sin(x[0]) + {next(counts)}; }}"
    ctx.default_queue.launch(ctx.compile_context.create_kernel("k", "new", source), 1, None, a)
""",
    "making contexts": "use = lambda: acl.create_context().tensor(x).copy().numpy()",
}


@pytest.mark.parametrize("use", USES)
def test_exit_is_clean(tmp_path, use):
    # With these, PoCL compiles each kernel again at its first launch, in a thread of its own.
    cold = {"POCL_WORK_GROUP_SPECIALIZATION": 1, "POCL_CACHE_DIR": tmp_path, "ACL_CACHE_DIR": tmp_path}
    run(DAEMONS.format(definitions=USES[use]), **(cold if "compiling" in use else {}))


def test_exit_while_the_first_context_is_made(tmp_path):
    script = """
        import threading
        threading.Thread(target=acl.create_context, daemon=True).start()
        while not acl.runtime._process.streams:
            pass
    """
    run(script, POCL_CACHE_DIR=tmp_path, ACL_CACHE_DIR=tmp_path)


def test_exit_while_a_queue_tunes(tmp_path):
    script = """
        import atexit, threading, time
        ctx = acl.create_context()
        a, queue = ctx.tensor(x), ctx.create_queue(tuning="exhaustive")
        threading.Thread(target=lambda: acl.gemm(a, a, queue=queue), daemon=True).start()
        while threading.active_count() < 5:
            time.sleep(0.01)
        atexit.register(time.sleep, 1)  # time for the thread to complain
    """
    run(script, ACL_CACHE_DIR=tmp_path)


EARLY_HANDLER = """
import atexit, threading
atexit.register(lambda: (stop.set(), thread.join(), use()))
import acl

def use():
    print(ctx.tensor([7], "float32").copy().numpy()[0])

ctx, stop = acl.create_context(), threading.Event()
(thread := threading.Thread(target=lambda: (stop.wait(), use()), daemon=True)).start()
"""


def test_an_exit_handler_from_before_the_import_can_join_a_thread_that_uses_acl():
    done = subprocess.run([sys.executable, "-c", EARLY_HANDLER], capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, ["7.0", "7.0"], "")


def test_a_finalizer_can_use_acl_after_the_threads_have_stopped():
    definitions = """
class Last:
    def __del__(self):
        print(sys.is_finalizing(), product(a, a).numpy()[0, 0])
sys.modules["last"] = type(sys)("last")
sys.modules["last"].last = Last()
use = lambda: product(a, a).numpy()
"""
    assert run(DAEMONS.format(definitions=definitions)) == "True 256.0"
