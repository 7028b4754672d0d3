"""No command overwrites what it reads, or replaces a whole file by a partial one."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from tuning.simulation import BOARD, built_in, heat

import acl
import mlgo
from acl import tuning
from acl.tuning._campaign import Campaign
from tests.onnx.support import model

PROBLEM = tuning.Problem(8, 8, 8)
GEMM = "gemm a.npy b.npy --c c.npy --heuristics h.mlgo"
RUN = "run m.onnx x=a.npy --heuristics h.mlgo"
BENCH = "bench --shapes s.csv --heuristics h.mlgo"
TUNE = "tune --shapes s.csv --model m.onnx --compare h.mlgo --merge other.jsonl"


@pytest.fixture(autouse=True)
def files(run):
    for name in "abc":
        np.save(name, np.eye(8, dtype=np.float32))
    graph = model("(float[8,8] x) => (float[8,8] y) { y = MatMul(x, w) }", w=np.eye(8))
    onnx.save(graph, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    Path("s.csv").write_text("m,n,k\n8,8,8\n")
    tree = mlgo.Tree("gemm-config", "gpu", "f32", [mlgo.Leaf(0, mlgo.Choice("tiled"))])
    mlgo.dump(mlgo.Heuristics([tree]), "h.mlgo")
    record_of("other.jsonl")


def record_of(path, board=BOARD, problem=PROBLEM):
    tuning.Record(path).add([board, *heat(problem, {built_in(problem): 2e-3, "native []": 1e-3}, board)])


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def other_names(name):
    os.symlink(name, "soft")
    os.link(name, "hard")
    os.symlink(".", "here")
    return [
        name,
        f"./{name}",
        os.path.abspath(name),
        f"here/{name}",
        f"../{Path.cwd().name}/{name}",
        "soft",
        "hard",
    ]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (command, name)
        for commands, names in [
            ([f"{GEMM} -o"], "a.npy b.npy c.npy h.mlgo"),
            ([f"{RUN} -o", f"{RUN} --trace"], "m.onnx m.data a.npy h.mlgo"),
            ([f"{BENCH} -o"], "s.csv h.mlgo"),
            ([f"{TUNE} -o", f"{TUNE} -o f.mlgo --chart"], "s.csv m.onnx m.data h.mlgo other.jsonl"),
            ([f"{TUNE} -o f.mlgo --record"], "s.csv m.onnx m.data h.mlgo"),
            (["tune --budget 0 --record other.jsonl -o"], "other.jsonl"),
        ]
        for command in commands
        for name in names.split()
    ],
)
def test_no_output_may_be_an_input_by_any_name(refusal, monkeypatch, command, name):
    monkeypatch.delattr("acl.cli._options.open_context")
    names, before = other_names(name), contents()
    for each in names:
        assert f"{each} is both read and written" in refusal(f"{command} {each}")
    for each in (f"absent/../{name}", f"{name}/."):
        assert each in refusal(f"{command} {each}")
    assert contents() == before


@pytest.mark.parametrize(
    "command",
    [
        f"{RUN} -o new --trace ./new",
        f"{RUN} -o new --trace dangling",
        f"{RUN} -o m.trace.json --profile",
        f"{TUNE} -o new --record dangling",
        f"{TUNE} -o new.svg --chart new.svg",
        f"{TUNE} -o f.mlgo --record new.svg --chart new.svg",
    ],
)
def test_two_outputs_may_not_be_one_file(refusal, command):
    os.symlink("new", "dangling")
    before = contents()
    assert "must be different files" in refusal(command)
    assert contents() == before


def test_two_outputs_may_be_thrown_away(run):
    assert run("run m.onnx a.npy -o /dev/null --trace /dev/null").lines[1].startswith("y float32")


def test_files_that_no_option_names_are_guarded_too(refusal, monkeypatch):
    monkeypatch.delattr("acl.cli._options.open_context")
    monkeypatch.setenv("ACL_RECORD_SHAPES", "seen.csv")
    package = Path(acl.__file__).parent
    for path in (
        "seen.csv",
        package / "benchmark/gemm-shapes.csv",
        package / "heuristics/trees/gpu.mlgo",
    ):
        assert "both read and written" in refusal(f"bench -o {path}")


def test_recording_shapes_leaves_an_unfinished_last_line_whole(run, monkeypatch):
    Path("seen.csv").write_text("m,n,k,batch,type,trans_a,trans_b,const_rhs,align\n1,2,3,1,f32,0,0,0,")
    monkeypatch.setenv("ACL_RECORD_SHAPES", "seen.csv")
    run("gemm a.npy b.npy -o out.npy")
    assert [each.m for each in tuning.read_problems("seen.csv")] == [1, 8]


def test_a_record_may_be_merged_into_itself(run):
    before = Path("other.jsonl").read_bytes()
    run("tune --budget 0 --record other.jsonl --merge ./other.jsonl -o f.mlgo")
    assert Path("other.jsonl").read_bytes() == before


def test_the_file_for_one_of_several_devices_may_not_be_an_input(refusal):
    record_of("other.jsonl", tuning.Board(replace(BOARD.info, name="Other GPU")))
    name = Path("h.mlgo").rename(f"f.{BOARD.key}.mlgo")
    before = contents()
    assert "both read and written" in refusal(
        f"tune --budget 0 --record other.jsonl --compare {name} -o f.mlgo"
    )
    assert contents() == before


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)])
def test_a_stopped_bench_keeps_earlier_results_and_its_own(stop, status):
    Path("s.csv").write_text("m,n,k\n8,8,8\n" + "".join(f"{m},8,8\n" for m in range(77, 127)))
    earlier, seen = [Path("old.json"), Path("old.partial.json")], Path("seen.csv")
    for path in earlier:
        path.write_text("earlier")
    with subprocess.Popen(
        [sys.executable, "-m", "acl", "bench", "--shapes", "s.csv", "--no-peers", "-o", "old.json"],
        env=os.environ | {"ACL_RECORD_SHAPES": str(seen), "PYTHONPATH": str(Path(acl.__file__).parents[1])},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as bench:
        while bench.poll() is None and not (seen.exists() and "77" in seen.read_text()):
            time.sleep(0.05)  # until the second shape has begun
        bench.send_signal(stop)
    assert bench.returncode == status
    assert [path.read_text() for path in earlier] == ["earlier"] * 2
    assert json.loads(Path("old.partial-2.json").read_text())["results"][0]["m"] == 8


@pytest.mark.parametrize(("rows", "status"), [("8,8,8", 130), ("8,8,8\n9,9,9", 0), ("9,9,9", 0)])
def test_an_interrupted_or_unfinished_tune_keeps_the_earlier_files(run, monkeypatch, rows, status):
    def search(session, *_):
        session._search_on(BOARD)
        if status:
            raise KeyboardInterrupt

    monkeypatch.setattr(Campaign, "run_locally", search)
    Path("s.csv").write_text(f"m,n,k\n{rows}\n")
    Path("c.svg").write_text("earlier")
    before = contents()
    output = run("tune --shapes s.csv --record other.jsonl -o h.mlgo --chart c.svg", status)
    assert "kept the earlier h.mlgo" in output.stderr
    assert "Wrote h.partial.mlgo" in output.stdout
    assert contents().items() > before.items()
    assert mlgo.load("h.partial.mlgo").trees


def test_tune_keeps_a_copy_of_trees_that_it_does_not_replace(run):
    earlier = Path("h.mlgo").read_bytes()
    record_of("half.jsonl", problem=replace(PROBLEM, dtype="f16"))
    assert "no trees for gpu f32" in run("tune --budget 0 --record half.jsonl -o h.mlgo").stderr
    assert run("tune --budget 0 --record half.jsonl -o h.mlgo").stderr == ""
    assert {path.name: path.read_bytes() for path in Path().glob("h.*.mlgo")} == {"h.old.mlgo": earlier}


@pytest.mark.parametrize("options", ["", "--standalone", "--upstream", "--standalone --family native"])
def test_tune_writes_a_usable_file_however_short_its_budget(run, ctx, options):
    target = f"--target {ctx.ip_target}"
    assert "not timed" in run(f"tune --shapes s.csv --budget 1e-6 -o f.mlgo {target} {options}").stderr
    output = run("gemm a.npy b.npy -o out.npy --heuristics f.mlgo --json")
    assert (output.stderr, output.json["config_source"]) == ("", "file" if options else "built-in")
    np.testing.assert_array_equal(np.load("out.npy"), np.eye(8))


@pytest.mark.slow
def test_tune_writes_a_file_when_cold_caches_use_up_the_budget(run, monkeypatch, tmp_path):
    for variable in ("ACL_CACHE_DIR", "POCL_CACHE_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    Path("s.csv").write_text("m,n,k\n256,256,256\n")
    run("tune --shapes s.csv --budget 1 -o f.mlgo")
    assert run("mlgo check f.mlgo --json").json[0]["trees"] == 1
