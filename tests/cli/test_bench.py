"""`acl bench`."""

import json
from pathlib import Path

import pytest

from acl.benchmark import measure

BENCH = "bench --shapes shapes.csv --seconds 0.001"


@pytest.fixture(autouse=True)
def shapes(run, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    rows = ["name,group,m,n,k,type", "[red]one,x,20,24,12,", "two,y,40,24,12,", "half,y,20,24,12,f16"]
    Path("shapes.csv").write_text("\n".join(rows))


def ran(report):
    return [(result["name"], result["dtype"]) for result in report["results"]]


def test_the_table_and_the_saved_report(run):
    lines = run(f"{BENCH} --peer numpy -o report.json").lines
    report = json.loads(Path("report.json").read_text())
    assert ran(report) == [("[red]one", "f32"), ("two", "f32"), ("half", "f16")]
    assert [list(result["sides"]) for result in report["results"][1:]] == [
        ["acl", "acl-constant", "numpy"],
        ["acl", "acl-constant"],
    ]
    assert "Name m x n x k acl us acl constant numpy Config" in lines
    config = report["results"][0]["sides"]["acl"]["config"]
    for start in ("Peer NumPy", "[red]one 20x24x12", "mean of x 1 shape", "mean of all 2 shapes"):
        assert any(line.startswith(start) for line in lines)
    assert any(line.endswith(f"{config} (built-in)") for line in lines)


def test_choosing_groups_shapes_and_types(run, refusal):
    command = f"{BENCH} --no-peers --json"
    assert ran(run(f"{command} --group Y --skip-group half").json) == [("two", "f32")]
    both = run(f"{command} --group y --dtype f16 --dtype float32").json
    assert ran(both) == [("two", "f16"), ("half", "f16"), ("two", "f32")]
    assert refusal(f"{command} --group z").endswith("the groups are x, y")
    assert "leaves no shapes" in refusal(f"{command} --skip-group x --skip-group y")


def test_a_shape_too_large_for_the_device_fails_alone(run):
    Path("shapes.csv").write_text("m,n,k\n2000000,1,2000000\n20,24,12\n")
    output = run(f"{BENCH} --no-peers", status=1)
    assert "2000000x1x2000000 in f32: cannot allocate" in output.stderr
    assert "2000000x1x2000000 failed" in output.lines
    assert any(line.startswith("mean of all 1 shape") for line in output.lines)


def test_an_interruption_keeps_what_was_measured(run, monkeypatch):
    def interrupted(context, shape, *arguments, **options):
        if shape.name == "two":
            raise KeyboardInterrupt
        return measure(context, shape, *arguments, **options)

    monkeypatch.setattr("acl.cli._bench.measure", interrupted)
    assert ran(run(f"{BENCH} --no-peers --json", status=130).json) == [("[red]one", "f32")]


def test_a_run_that_is_killed_leaves_no_file(run, monkeypatch):
    seen = set()

    def watched(*arguments, **options):
        seen.update(path.name for path in Path().iterdir())
        return measure(*arguments, **options)

    monkeypatch.setattr("acl.cli._bench.measure", watched)
    run(f"{BENCH} --no-peers -o report.json")
    assert seen == {"shapes.csv"}


def test_a_bad_output_path_is_refused_before_any_timing(refusal, monkeypatch):
    monkeypatch.delattr("acl.cli._bench.measure")
    assert refusal(f"{BENCH} -o absent/report.json") == "acl: absent/report.json: No such file or directory"


def test_a_peer_that_was_asked_for_must_be_there(refusal, monkeypatch):
    monkeypatch.setattr("acl.benchmark._clblast._LIBRARY", "libabsent.so.1")
    assert refusal(f"{BENCH} --peer clblast").startswith("acl: cannot compare with clblast: libabsent.so.1")


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "inf"])
def test_seconds_must_be_a_length_of_time(run, seconds):
    assert "--seconds" in run(f"bench --seconds {seconds}", status=2).stderr


@pytest.mark.parametrize("options", ["-o ./shapes.csv", "--heuristics mine.mlgo -o mine.mlgo"])
def test_the_report_never_replaces_an_input(refusal, options):
    assert "both read and written" in refusal(f"{BENCH} {options}")


def test_other_kinds_have_their_own_tables_and_peer(run, refusal):
    rows = ["name,m,n,k,kind,features", "product,20,24,12,,", "sum,,,,reduce,outer=3 length=512 inner=1"]
    Path("shapes.csv").write_text("\n".join(rows))
    lines = run(f"{BENCH} --kind all --peer onnxruntime -o report.json").lines
    report = json.loads(Path("report.json").read_text())
    assert [list(each["sides"]) for each in report["results"]] == [
        ["acl", "acl-constant"],
        ["acl", "onnxruntime"],
    ]
    assert [each["kind"] for each in report["means"]] == ["gemm", "reduce"]
    assert "Name Features acl GFLOP/s GB/s onnxruntime Config" in lines

    (result,) = run(f"{BENCH} --kind reduce --no-peers --config 'rows [parts=2]' --json").json["results"]
    assert "parts=2" in result["sides"]["acl"]["config"]
    assert "no family of reduce" in refusal(f"{BENCH} --kind reduce --config 'native []'")
    assert "no shapes of pool" in refusal(f"{BENCH} --kind pool")
    run(f"{BENCH} --kind sort", status=2)
