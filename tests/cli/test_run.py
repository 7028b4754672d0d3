"""`acl run` and `acl tune --model`."""

import json
import threading
import uuid
from pathlib import Path

import numpy as np
import onnx
import pytest

import acl
from acl.cli import _model
from acl.core._recipe import Launch
from tests.onnx.support import assert_agrees, model, noise

X, Y, W = noise(8, 32), noise(8, 16), noise(32, 16)
WANTED = {"sum": X @ W + Y, "negated": -X}


@pytest.fixture(autouse=True)
def files(run):
    text = """(float[n,32] x, float[n,16] y) => (float[n,16] sum, float[n,32] negated) {
        p = MatMul(x, w) sum = Add(p, y) negated = Neg(x) }"""
    onnx.save(model(text, w=W), "two.onnx")
    onnx.save(model("(float[?,32] x) => (float[?,32] y) { y = Neg(x) }"), "one.onnx")
    np.save("x.npy", X)
    np.save("y.npy", Y)
    np.savez_compressed("both.npz", x=X, y=Y)


@pytest.mark.parametrize("inputs", ["both.npz", "y=y.npy x=x.npy"])
def test_named_inputs_to_an_archive(run, inputs):
    assert run(f"run two.onnx {inputs} -o out.npz").lines[1].startswith("sum float32 (8, 16)")
    with np.load("out.npz") as results:
        assert list(results) == list(WANTED)
        assert_agrees(results.values(), WANTED.values())


def test_a_sole_input_and_a_chosen_output(run):
    run("run one.onnx x.npy -o a.npy")
    run("run two.onnx both.npz --select sum --precision f16 -o b.npy")
    assert_agrees([np.load("a.npy"), np.load("b.npy")], [-X, WANTED["sum"]], 2e-3)
    assert not np.allclose(np.load("b.npy"), WANTED["sum"], 1e-5)


def test_benchmark_on_made_up_inputs(run):
    report = run("run two.onnx --benchmark --seconds 0 --dim n=8 --json").json
    assert [each["shape"] for each in report["outputs"]] == [[8, 16], [8, 32]]
    assert report["benchmark"]["runs"] == 5
    assert 0 < report["benchmark"]["least_seconds"] <= report["benchmark"]["median_seconds"]
    assert "90th percentile" in run("run one.onnx --benchmark --seconds 0 --shape x=8,32").stdout


def test_a_check_names_the_first_node_that_differs(run):
    assert "Every output agrees" in run("run two.onnx both.npz --check").stdout
    text = """(float[n,32] x) => (float[n,32] y) {
        a = Neg(x) drawn = RandomUniformLike(a) b = Add(a, drawn) y = Neg(b) }"""
    onnx.save(model(text), "random.onnx")
    assert "The first node that differs is 'drawn'" in run("run random.onnx x.npy --check", 1).stdout
    assert run("run random.onnx --dim n=8 --check --tolerance 9 --json").json["check"]["agrees"]


def test_profile_prints_a_table_and_writes_a_trace(run):
    assert "matmul, add" in run("run two.onnx both.npz --profile").stdout
    events = json.loads(Path("two.trace.json").read_bytes())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert {tuple(each["args"]["nodes"]) for each in slices} == {("p", "sum"), ("negated",)}
    assert slices[0]["ts"] == 0 < slices[0]["dur"] <= slices[1]["ts"]


def test_only_a_cold_start_shows_progress(run, monkeypatch, tmp_path):
    monkeypatch.setenv("ACL_CACHE_DIR", str(tmp_path / "cache"))
    assert "compiled kernels: 1 in" in run("run one.onnx x.npy").stderr
    assert run("run one.onnx x.npy").stderr == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("two.onnx x.npy", "say which input x.npy is, as NAME=FILE; the model has x, y"),
        ("two.onnx x=x.npy", "the input 'y' is missing"),
        ("two.onnx both.npz x=x.npy", "the input 'x' is given twice"),
        ("two.onnx both.npz -o out.npy", "only one of the outputs sum, negated"),
        ("two.onnx both.npz --select p", "no output 'p'"),
        ("two.onnx both.npz -o two.onnx", "two.onnx is both read and written"),
        ("one.onnx x.npy --trace x.npy", "x.npy is both read and written"),
        ("one.onnx x=x.npy -o ./x.npy", "x.npy is both read and written"),
        ("one.onnx x.npy --heuristics h.mlgo -o h.mlgo", "h.mlgo is both read and written"),
        ("two.onnx --benchmark", "give --dim n=SIZE"),
        ("one.onnx --benchmark", "give --shape x=SIZE,..."),
        ("two.onnx --benchmark --dim n=99999999999999", "would have"),
        ("one.onnx y.npy -o out.npy", "has the shape (8, 16); expected float32 (?, 32)"),
        ("x.npy x.npy", "cannot load x.npy: this is not an ONNX model"),
        ("two.onnx cut.npz", "cut.npz: this is not a .npz file, or it is damaged"),
        ("one.onnx objects.npz", "pickled Python objects"),
    ],
)
def test_refusals(refusal, arguments, message):
    Path("cut.npz").write_bytes(Path("both.npz").read_bytes()[:-30])
    np.savez("objects.npz", x=np.array([None]))
    assert message in refusal(f"run {arguments}")
    assert not Path("out.npy").exists()


@pytest.mark.parametrize("options", ["--benchmark --dim m=1", "--benchmark --dim n=-1", "both.npz --dim n=8"])
def test_misuse(run, options):
    assert "--dim" in run(f"run two.onnx {options}", status=2).stderr


def test_a_shape_beside_input_files_is_refused_by_its_own_name(run):
    assert "for --shape:" in run("run two.onnx both.npz --shape x=1", status=2).stderr


def test_each_unsupported_thing_has_a_line(run):
    onnx.save(model("(float[2,2] x) => (float y) { d = Det(x) y = Bernoulli(d) }"), "odd.onnx")
    assert run("run odd.onnx x.npy", status=1).stderr.splitlines() == [
        "acl: odd.onnx needs what acl does not support:",
        "  - the operator Det, in 'd'",
        "  - the operator Bernoulli, in 'y'",
    ]


def test_tune_is_given_the_kernels_of_a_model(run, monkeypatch):
    asked = []

    def note(problems, budget, **options):
        asked.extend(problems)
        return []

    monkeypatch.setattr(acl.tuning, "tune", note)
    monkeypatch.setattr("acl.compiler._steps._TAKE_PROLOGUES", [])  # such a product is not tuned
    command = "tune --model two.onnx --dim n=8 --precision f16 -o t.mlgo"
    assert "no config ran" in run(f"{command} --kind gemm", 1).stderr
    assert asked == [acl.tuning.Problem(8, 16, 32, dtype="f16", const_rhs=True)]
    run(command, 1)
    assert {each.kind for each in asked[1:]} > {"gemm"}
    assert "no problems" in run("tune --model one.onnx --shape x=8,32 --kind gemm -o t.mlgo", 1).stderr


def test_progress_says_how_many_of_how_many(fresh, monkeypatch):
    compiler, shown = fresh.compile_context, threading.Event()
    launches = [
        Launch("k", f"kernel void k(global int *x) {{}} // {uuid.uuid4()}", 1, 1, ()) for _ in range(2)
    ]
    build, lines = compiler._compile, []

    def slow(job):
        assert shown.wait(60)
        return build(job)

    monkeypatch.setattr(compiler, "_compile", slow)
    monkeypatch.setattr(_model, "complain", lambda line: (lines.append(line), shown.set()))
    with _model.showing_builds(fresh):
        compiler._launch_programs(launches, False)
    assert lines[0].startswith("acl: compiling kernels: 0 of 2 in")
    assert lines[-1].startswith("acl: compiled kernels: 2 in")
