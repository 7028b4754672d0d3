"""Starting, unloading, forking, interrupting and exiting, each in a Python of its own."""

import pytest

from tests.provider.support import other_release, script

NEGATE = """
source = model("(float[n] x) => (float[n] y) { y = Neg(x) }")
def works(session):
    assert session.run(None, {"x": np.ones(3, "f")})[0].tolist() == [-1] * 3
    assert session.get_providers()[0] == NAME
"""


def quietly(text, **options):
    result = script(NEGATE + text, **options)
    assert result.stderr == ""
    return result.stdout


def test_eight_threads_make_the_first_sessions_and_leave_them_alive_at_exit():
    quietly("""
from concurrent.futures import ThreadPoolExecutor
devices()
with ThreadPoolExecutor(8) as pool:
    sessions = list(pool.map(load, [source] * 8))
    list(pool.map(works, sessions))
sessions.append(sessions)
""")


def test_it_can_be_unregistered_and_registered_again_and_used_at_exit():
    quietly("""
import atexit
for turn in range(2):
    onnxruntime.register_execution_provider_library("acl", provider.get_library_path())
    works(onnxruntime.InferenceSession(source.SerializeToString(), providers=[NAME]))
    onnxruntime.unregister_execution_provider_library("acl")
    assert NAME not in [each.ep_name for each in onnxruntime.get_ep_devices()]
atexit.register(works, load(source))
""")


def test_a_process_may_fork_after_registering_but_not_after_loading():
    output = quietly("""
import warnings
warnings.simplefilter("ignore", DeprecationWarning)
def in_child(action):
    if not os.fork():
        try:
            action()
            print("worked", flush=True)
        except Exception as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()
devices()
in_child(lambda: works(load(source)))
works(session := load(source))
in_child(lambda: works(session))
works(session)
""")
    first, second = output.splitlines()
    assert first == "worked"
    assert "cannot be used after fork" in second


@pytest.mark.slow
def test_ctrl_c_ends_an_endless_loop_with_a_keyboard_interrupt():
    output = quietly("""
import signal, sys, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)
session = load(model('''(float[3] x, int64 trips) => (float[3] y) {
    y = Loop(trips, "", x) <body = b (int64 i, bool c, float[3] s) => (bool again, float[3] t) {
        again = Identity(c) t = Neg(s) }> }'''))
def loop(trips):
    print(*session.run(None, {"x": np.ones(3, "f"), "trips": np.array(trips)}))
loop(3)
def press(*dropped_in_a_finalizer):
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
sys.unraisablehook = press
press()
try:
    try:
        loop(1 << 60)
    except Exception:
        time.sleep(10)
except KeyboardInterrupt:
    print("interrupted")
loop(2)
""")
    assert output.splitlines() == ["[-1. -1. -1.]", "interrupted", "[1. 1. 1.]"]


@pytest.mark.slow
def test_runs_and_sessions_leak_nothing():
    quietly("""
import gc
def resident():
    gc.collect()
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
def use(sessions, runs):
    for _ in range(sessions):
        works(session := load(source))
    for _ in range(runs):
        works(session)
use(20, 1000)
before = resident()
use(100, 20_000)
assert resident() - before < 10e6, resident() - before
""")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "wanted"), [("1.23.0", "1 0 1"), ("1.24.1", "1 2 1"), ("1.26.0", "1 2 3")]
)
def test_earlier_releases_run_every_model_in_as_many_parts_as_they_allow(release, wanted):
    text = f"""
import warnings
assert onnxruntime.__version__ == "{release}"
warnings.filterwarnings("ignore", "onnxruntime 1.23.0 cannot run a model in parts")
for nodes in [
    "y = Neg(x)",
    "a = Neg(x) d = Det(a) y = Neg(d)",
    '''a = Neg(x) y = If(c) <then_branch = t () => (float[] p) {{ p = Neg(a) }},
                            else_branch = e () => (float[] q) {{ q = Add(a, x) }}>''',
]:
    source = model(f"(float[n,2,2] x, bool c) => (float[] y) {{{{ {{nodes}} }}}}")
    session = load(source)
    assert_as_on_the_cpu(session, source, dict(x=noise(3, 2, 2), c=np.array(False)))
    from acl._bindings._handles import providers
    print(len(providers[max(providers)].parts))
"""
    assert quietly(text, first_on_path=other_release(release)).split() == wanted.split()
