"""Many new programs are compiled in other processes, and nothing depends on that."""

import logging
import subprocess
import sys
import uuid

import numpy as np
import pytest
from runtime.support import run

import acl
from acl.core._recipe import Launch
from acl.runtime import _builders


def adding(number, call="fabs", items=1):
    """A launch that no cache knows."""
    source = f"""// {uuid.uuid4()}
        kernel __attribute__((reqd_work_group_size({items}, 1, 1))) void add(global float *x)
        {{ x[get_global_id(0)] += {call}({number}.0f); }}"""
    return Launch("add", source, 1, items, ())


def added(ctx, program, items=1):
    x = ctx.tensor(np.zeros(2, np.float32))
    ctx.default_queue.launch(program.all_kernels()[0], 2, items, x)
    return x.numpy()[1]


@pytest.fixture
def started(monkeypatch):
    """The builders' processes. There are some for any batch, and the caller leaves them all that it can."""
    processes, init = [], _builders._Crew.__init__

    class Noted(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            processes.append(self)

    def patient(self, *arguments):
        init(self, *arguments)
        self.caller_builds = False

    monkeypatch.setattr(_builders, "_WORK_PER_BUILDER", 1)
    monkeypatch.setattr(_builders, "most_builders", lambda info: 2)
    monkeypatch.setattr(_builders._Crew, "__init__", patient)
    monkeypatch.setattr(subprocess, "Popen", Noted)
    yield processes
    assert all(each.returncode is not None for each in processes)


def test_builders_give_binaries_that_work(ctx, started, monkeypatch):
    monkeypatch.delenv("POCL_WORK_GROUP_SPECIALIZATION", raising=False)
    compiler, launches = ctx.compile_context, [adding(1), adding(2, items=2), adding(3, "no_such")]
    jobs = [compiler._launch_job(each, False) for each in launches]
    init = _builders._Crew.__init__

    def never_builds(self, *arguments):
        init(self, *arguments)
        self._ready.add(None)

    monkeypatch.setattr(_builders._Crew, "__init__", never_builds)
    binaries = dict(_builders.shared_out(jobs, compiler.device, ctx.device))
    assert added(ctx, compiler._load(jobs[0], binaries[jobs[0]])) == 1
    assert added(ctx, compiler._load(jobs[1], binaries[jobs[1]]), items=2) == 2
    assert binaries[jobs[2]] is None


def test_each_launch_gets_its_program_or_error_and_each_program_counts_once(fresh, started):
    compiler, good = fresh.compile_context, [adding(number) for number in range(5)]
    before = compiler.programs_compiled
    *programs, error = compiler._launch_programs([*good, *good, adding(0, "no_such")], False)
    assert [added(fresh, each) for each in programs] == [0, 1, 2, 3, 4] * 2
    assert isinstance(error, acl.BuildError)
    assert "no_such" in error.log
    assert (compiler.programs_compiled - before, len(started), compiler._awaited) == (5, 2, set())

    compiler.clear_programs_cache()
    assert added(fresh, compiler._launch_programs(good, False)[4]) == 4
    assert (compiler.programs_compiled - before, len(started)) == (5, 2)


def test_a_few_small_programs_start_no_process(fresh, monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    programs = fresh.compile_context._launch_programs([adding(1), adding(2)], False)
    assert [added(fresh, each) for each in programs] == [1, 2]


_ANSWERING = """
import marshal, os, time
requests = open(0, "rb")
for reply in {replies!r}:
    marshal.load(requests)
    os.write(0, marshal.dumps(reply))
{then}
"""


@pytest.mark.parametrize("fault", ["no Python", "dies at once", "dies", "hangs", "gives rubbish"])
def test_the_caller_builds_what_a_builder_does_not(fresh, started, monkeypatch, tmp_path, caplog, fault):
    caplog.set_level(logging.INFO, "acl")
    opens = [fresh.device.name, None]
    replies = {"dies": opens, "hangs": opens, "gives rubbish": opens + [b"rubbish" * 9] * 4}.get(fault, [])
    then = "time.sleep(600)" if fault == "hangs" else "marshal.load(requests)"
    (script := tmp_path / "builder.py").write_text(_ANSWERING.format(replies=replies, then=then))
    monkeypatch.setattr(_builders, "_SCRIPT", script)
    monkeypatch.setattr(_builders, "_PATIENCE_SECONDS", 1)
    if fault == "no Python":
        monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    programs = fresh.compile_context._launch_programs([adding(number) for number in range(4)], False)
    assert [added(fresh, each) for each in programs] == [0, 1, 2, 3]
    assert "in another process" not in caplog.text


def test_ctrl_c_ends_the_builders(fresh, started, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(fresh.compile_context, "_program", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fresh.compile_context._launch_programs([adding(number) for number in range(4)], False)
    assert [each.returncode is not None for each in started] == [True, True]
    assert not fresh.compile_context._awaited


def test_a_builder_ends_with_its_parent():
    ours, theirs = _builders.socket.socketpair()
    with theirs, subprocess.Popen([sys.executable, _builders._SCRIPT], stdin=theirs) as process:
        ours.close()
        assert process.wait(60) == 0


def test_builders_need_no_home_path_or_cache(tmp_path):
    script = """
        from acl.runtime import _builders
        ctx = acl.create_context()
        compiler, _builders._WORK_PER_BUILDER, _builders.most_builders = ctx.compile_context, 1, lambda _: 2
        source = "kernel void put(global int *x) {{ *x = {}; }}"
        jobs = [compiler._job("put", source.format(number), "-w") for number in range(2)]
        _builders._Crew.outcomes = lambda self: (self._done.get() for _ in range(4))
        found = filter(None, _builders.shared_out(jobs, compiler.device, ctx.device))
        print([bool(next(found)[1]) for _ in jobs])
    """
    (file := tmp_path / "file").touch()
    unset = dict.fromkeys(["PATH", "POCL_CACHE_DIR", "XDG_CACHE_HOME"])
    assert run(script, HOME=file, ACL_CACHE_DIR=file, **unset) == "[True, True]"
