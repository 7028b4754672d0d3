import json
from pathlib import Path

import pytest

import mlgo
from acl.cli._self_test import Finding
from acl.export import read_device

PASSED, WRONG = Finding("gemm, f32", 1e-7, None), Finding("pool, f16", 0.5, "the answer is wrong")


@pytest.fixture
def checks(run, monkeypatch):
    """tests/cli/test_self_test.py runs the real ones."""
    Path("mine.csv").write_text("m,n,k\n8,16,24\n")
    monkeypatch.setattr("acl.cli._self_test.self_test", lambda context: map(given, findings))

    def given(finding):
        if finding is KeyboardInterrupt:
            raise finding
        return finding

    return (findings := [PASSED])


@pytest.mark.slow
def test_it_holds_the_device_the_tuned_file_and_both_timings(run, checks, ctx):
    leaves = [mlgo.Leaf(0, mlgo.Choice("native"))]
    mlgo.dump(tuned := mlgo.Heuristics([mlgo.Tree("gemm-config", ctx.ip_target, "f32", leaves)]), "mine.mlgo")
    run("report --shapes mine.csv --dtype f32 --heuristics mine.mlgo")
    found = json.loads(text := Path("acl-report.json").read_text())
    assert (found["complete"], found["checks"], found["heuristics"]) == (
        True,
        [vars(PASSED)],
        mlgo.dumps(tuned),
    )
    sources = {
        label: result["sides"]["acl"]["config_source"] for label, (result,) in found["timings"].items()
    }
    assert sources == {"built-in": "built-in", "tuned": "file"}
    assert read_device("acl-report.json").info == ctx.device
    assert str(Path.cwd()) not in text


def test_a_wrong_result_is_written_and_fails_the_command(run, checks):
    checks.append(WRONG)
    assert "the first being pool, f16" in run("report --shapes mine.csv --dtype f32 -o a.json", 1).stderr
    assert json.loads(Path("a.json").read_text())["checks"][1] == vars(WRONG)


def test_an_interrupted_report_keeps_the_earlier_one(run, checks):
    checks.append(KeyboardInterrupt)
    Path("a.json").write_text("earlier")
    run("report -o a.json", 130)
    found = json.loads(Path("a.partial.json").read_text())
    assert (Path("a.json").read_text(), found["complete"], len(found["checks"])) == ("earlier", False, 1)


def test_a_bad_tuned_file_is_refused_before_any_work(refusal):
    Path("bad.mlgo").write_text("nonsense")
    assert "bad.mlgo" in refusal("report --heuristics bad.mlgo")
    assert "both read and written" in refusal("report --heuristics bad.mlgo -o bad.mlgo")
