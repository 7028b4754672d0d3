"""Candidates that hang, crash or are fast but wrong are dropped; the budget holds; Ctrl-C loses nothing."""

import os
import queue
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from tuning import toy

import acl
import mlgo
from acl import tuning
from acl.tuning import Goal, Problem, _worker

PROBLEM = Problem(24, 20, 64)


def behaviour(text):
    return acl.configs.parse(text).behaviour


@pytest.mark.slow
def test_each_bad_candidate_costs_only_itself(toys):
    (result,) = tuning.tune([PROBLEM], 600, goal=Goal(families=["faulty"]), timeout=2)
    assert {behaviour(each.config): each.failure for each in result.failures} == {
        toy.WRONG: "wrong",
        toy.PARTIAL: "wrong",
        toy.ROUNDED: "wrong",
        toy.HANGS: "hung",
        toy.CRASHES: "crashed",
        toy.UNBUILDABLE: "refused",
    }
    assert len(result.failures) == 6
    answer = result.heuristics.query("gemm-config", result.board.info.ip_target, "f32", **PROBLEM.query)
    assert behaviour(str(answer)) == toy.RIGHT


def test_time_spent_stopped_is_not_taken_for_a_hang(monkeypatch):
    clock, waits = [0.0], [60.0, 0.25]

    def get(timeout):
        if not waits:
            return "answer"
        clock[0] += waits.pop(0)
        raise queue.Empty

    monkeypatch.setattr(_worker, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    worker = SimpleNamespace(_messages=SimpleNamespace(get=get))
    assert _worker.Worker.receive(worker, 5) == "answer"
    waits += [0.25] * 20
    with pytest.raises(TimeoutError):
        _worker.Worker.receive(worker, 5)


@pytest.mark.parametrize("family", ["endless", "stuck"])
def test_the_budget_holds(toys, family):
    started = time.monotonic()
    (result,) = tuning.tune([PROBLEM], 5, goal=Goal(families=[family]), timeout=100)
    assert 4 < time.monotonic() - started < 7  # wide, for a busy machine
    assert not result.failures  # running out of time is no fault of the candidate's


def test_ctrl_c_loses_nothing_and_a_rerun_resumes(toys, command, tmp_path):
    (tmp_path / "s.csv").write_text("m,n,k\n24,20,64\n")
    line, record = "tune --shapes s.csv -o f.mlgo --family endless --budget", tmp_path / "f.jsonl"
    arguments = [sys.executable, "-m", "acl", *line.split(), "200"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(arguments, text=True, start_new_session=True, **pipes) as process:
        while process.poll() is None and not (record.exists() and record.read_text().count("\n") > 8):
            time.sleep(0.05)
        before = record.read_text()
        os.killpg(process.pid, signal.SIGINT)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, "interrupted" in err, "Traceback" in err) == (130, True, False)
    assert "Wrote f.mlgo" in out
    assert mlgo.load(tmp_path / "f.mlgo").trees
    assert record.read_text().startswith(before)

    first = tuning.Record(record).measurements()
    assert not any(each.failure for each in first)
    for budget in (4, 16, 64):  # on a busy machine, a short one ends before the workers have started
        assert command(f"{line} {budget}")[0] == 0
        if len(tuning.Record(record)) > len(first):
            break
    assert tuning.Record(record).measurements()[: len(first)] == first
    assert len(tuning.Record(record)) > len(first)


def test_a_problem_too_large_for_the_device_does_not_stop_the_others(toys):
    (result,) = tuning.tune([PROBLEM, Problem(1, 1 << 20, 1 << 20)], 600)
    assert [each.after.seconds is None for each in result.outcomes] == [False, True]
    assert "cannot allocate" in result.failures[0].detail


def test_a_missing_device_is_reported(cpu):
    with pytest.raises(acl.InvalidArgumentError, match="no device matches"):
        tuning.tune([PROBLEM], setup=tuning.Setup(device="no such device"))
