"""Exit, fork, and a bare environment."""

import os

import pytest
from runtime.support import run

ENDINGS = {
    "live objects and queued work": """
        queue, mapped, imported = ctx.create_queue(), ctx.tensor(x), ctx.import_array(x)
        view = mapped.map()
        for _ in range(200):
            out = product(a, a, queue=queue)
    """,
    "closed twice and from atexit": """
        import atexit
        out = product(a, a)
        atexit.register(lambda: [each.close() for each in (ctx, a, out) * 2])
        ctx.close()
    """,
    "memory that outlives acl's modules": """
        os.kept = a
        (a + 1).numpy()
    """,
    "a thread that is still at work": """
        import threading
        product(a, a).numpy()
        threading.Thread(target=lambda: [product(a, a).numpy() for _ in range(500)]).start()
    """,
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_exit_is_clean(ending):
    run("        ctx = acl.create_context(); a = ctx.tensor(x)" + ENDINGS[ending])


def test_exit_waits_for_a_first_launch_and_needs_no_home_or_path(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "temporary").mkdir()
    script = """
        ctx = acl.create_context()
        out = product(ctx.tensor(x), ctx.tensor(x))
    """
    unset = dict.fromkeys(["PATH", "ACL_CACHE_DIR", "POCL_CACHE_DIR", "XDG_CACHE_HOME"])
    run(script, HOME=tmp_path / "file", TMPDIR=tmp_path / "temporary", **unset)
    assert not list(tmp_path.glob("temporary/acl-*"))


@pytest.mark.parametrize("has_home", [False, True])
def test_nvidias_cache_is_given_a_folder_only_without_a_home(tmp_path, has_home):
    script = """
        with acl.runtime.drivers.starting():
            print(os.environ.get("CUDA_CACHE_PATH"))
    """
    output = run(script, HOME=tmp_path if has_home else None, CUDA_CACHE_PATH=None, ACL_CACHE_DIR=tmp_path)
    assert output.strip() == str(None if has_home else tmp_path / "nvidia")


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs Linux")
def test_the_drivers_get_their_settings_and_child_processes_do_not(tmp_path):
    script = """
        import glob, re, subprocess
        every_core = len(os.sched_getaffinity(0)) == os.cpu_count()
        ctx = acl.create_context()
        assert (product(ctx.tensor(x), ctx.tensor(x)).numpy() == x @ x).all()
        assert not re.search("POCL_AFFINITY|POCL_CACHE_DIR|CUDA_CACHE_PATH", subprocess.getoutput("env"))
        if "PoCL" in ctx.device.driver:
            assert glob.glob(os.environ["TMPDIR"] + "/acl-pocl-*/**/*.so", recursive=True)
            pinned = [len(os.sched_getaffinity(int(each))) == 1 for each in os.listdir("/proc/self/task")]
            assert not every_core or sum(pinned) >= os.cpu_count()
    """
    (tmp_path / "file").touch()
    unset = dict.fromkeys(["POCL_AFFINITY", "POCL_CACHE_DIR", "CUDA_CACHE_PATH", "XDG_CACHE_HOME"])
    run(script, HOME=tmp_path / "file", TMPDIR=tmp_path, **unset)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_errors_that_name_fork_and_the_parent_goes_on():
    script = """
        import signal, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        ctx = acl.create_context()
        a = ctx.tensor(x)
        out = product(a, a)
        if not (child := os.fork()):
            signal.alarm(60)
            for use in (
                lambda: product(a, a, out=out), lambda: a @ a, lambda: ctx.tensor(x),
                out.numpy, out.map, out.copy, ctx.create_queue, ctx.default_queue.finish, ctx.trim,
                acl.create_context, acl.devices, lambda: a.__setitem__(0, 1),
            ):
                try:
                    use()
                    print("no error from", use)
                except acl.DeviceError as error:
                    assert "fork" in str(error)
            for each in (a, out, ctx):
                each.close()
            sys.exit()
        print(os.waitpid(child, 0)[1], (product(a, a).numpy() == x @ x).all())
    """
    assert run(script) == "0 True"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_before_the_first_context_is_harmless():
    script = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        if child := os.fork():
            os.waitpid(child, 0)
        print(acl.create_context().tensor(x).numpy()[1, 1], flush=True)
    """
    assert run(script).split() == ["9.0", "9.0"]
