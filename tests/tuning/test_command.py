from dataclasses import replace

import pytest
from tuning import toy
from tuning.simulation import BOARD, built_in, heat

import acl
import mlgo
from acl import tuning
from acl.tuning._campaign import Campaign

PROBLEM = tuning.Problem(64, 64, 64)


def record_of(path, board=BOARD):
    tuning.Record(path).add([board, *heat(PROBLEM, {built_in(PROBLEM): 2e-3, "native []": 1e-3}, board)])


def test_the_runtime_obeys_the_file_and_keeps_its_own_choice_elsewhere(toys, command, tmp_path):
    (tmp_path / "s.csv").write_text("name,m,n,k\nlayer,24,20,64\n")
    status, out, _ = command("tune --shapes s.csv -o f.mlgo --budget 600")
    assert status == 0
    assert all(text in out for text in ("layer", "24x20x64", "Before", "After", "Wrote f.mlgo", "f.jsonl"))

    with acl.create_context(kernel_config_file="f.mlgo") as ctx:

        def chosen(*left):
            gemm = acl.Gemm(ctx, acl.TensorDescriptor(left, "f32"), acl.TensorDescriptor((64, 20), "f32"))
            return gemm.config.behaviour, gemm.config_source

        assert chosen(24, 64) == chosen(24, 1, 64) == (toy.RIGHT, "file")
        assert chosen(5000, 64) == (toy.SLOW, "built-in")


def test_a_budget_of_0_fits_merged_records_with_a_file_for_each_device(command):
    other = tuning.Board(replace(BOARD.info, name="Other GPU"))
    record_of("a.jsonl"), record_of("b.jsonl", other)
    status, report, _ = command("tune -o f.mlgo --budget 0 --merge a.jsonl --merge b.jsonl --json")
    assert status == 0
    assert [each["file"] for each in report["devices"]] == [f"f.{each.key}.mlgo" for each in (BOARD, other)]
    for device in report["devices"]:
        assert device["means"]["f32"]["after_over_before"] == pytest.approx(2)
        assert (
            mlgo.load(device["file"]).query("gemm-config", "gpu", "f32", **PROBLEM.query).family == "native"
        )


@pytest.mark.parametrize(("row", "written"), [("64,64,64", ["f.mlgo"]), ("8,8,8", [])])
def test_ctrl_c_fits_only_this_runs_device_and_shapes(command, tmp_path, monkeypatch, row, written):
    def interrupted(session, *_):
        session._search_on(BOARD)
        raise KeyboardInterrupt

    monkeypatch.setattr(Campaign, "run_locally", interrupted)
    record_of("f.jsonl"), record_of("f.jsonl", replace(BOARD, fast_math=True))
    (tmp_path / "s.csv").write_text(f"m,n,k\n{row}\n")
    status, _, err = command("tune --shapes s.csv -o f.mlgo")
    assert (status, "not written" in err) == (130, not written)
    assert [each.name for each in tmp_path.glob("*.mlgo")] == written


def test_the_compared_file_is_not_replaced(command):
    record_of("f.jsonl")
    assert command("tune -o f.mlgo --budget 0")[0] == 0
    assert "both read and written" in command("tune -o f.mlgo --budget 0 --compare f.mlgo")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--budget 0 --family hopper", "Paper GPU cannot run the family hopper in f32: "),
        ("--shapes s.csv --family hopper --standalone", "Paper GPU cannot run the family hopper in f32: "),
        ("--budget 0 --family reshaped", "the record has no times for reshaped;"),
        ("--budget 0 --upstream --family reshaped", "the record has no times for reshaped;"),
    ],
)
def test_what_more_time_cannot_mend_is_named(command, tmp_path, monkeypatch, arguments, message):
    monkeypatch.setattr(Campaign, "run_locally", lambda session, *_: session._search_on(BOARD))
    record_of("f.jsonl")
    (tmp_path / "s.csv").write_text("m,n,k\n64,64,64\n")
    status, _, err = command(f"tune -o f.mlgo {arguments}")
    assert (status, message in err) == (1, True), err


@pytest.mark.parametrize("start", ["tune -o f.mlgo", "bench"])
def test_an_alignment_below_the_asked_type_is_refused_with_its_line(command, tmp_path, start):
    (tmp_path / "s.csv").write_text("m,n,k,align\n1,2,3,2\n")
    status, _, err = command(f"{start} --shapes s.csv")
    assert (status, "s.csv:2: align is 2" in err) == (1, True)
    assert tuning.read_problems("s.csv", ["f16"])


def test_max_gflop_limits_a_records_shapes(command):
    record_of("f.jsonl")
    tuning.Record("f.jsonl").add(heat(tuning.Problem(512, 512, 512), {"native []": 1}))
    _, report, _ = command("tune -o f.mlgo --budget 0 --max-gflop 0.001 --json")
    assert [each["problem"]["m"] for each in report["devices"][0]["shapes"]] == [64]


def test_a_chart_is_drawn(command, tmp_path):
    pytest.importorskip("matplotlib")
    record_of("f.jsonl")
    assert command("tune -o f.mlgo --budget 0 --chart c.svg")[0] == 0
    assert "64x64x64 f32" in (tmp_path / "c.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("-o f.mlgo", 2, "--shapes"),
        ("-o f.mlgo --shapes s.csv --budget nan", 2, "--budget"),
        ("-o f.mlgo --shapes s.csv --dtype int16", 2, "--dtype"),
        ("-o f.mlgo --shapes none.csv", 1, "none.csv"),
        ("-o f.mlgo --shapes s.csv --family nonsense", 1, "the families are"),
        ("-o f.mlgo --shapes s.csv --upstream --dtype bf16", 1, "no bf16"),
        ("-o f.mlgo --shapes s.csv --timeout 0", 1, "timeout"),
        ("-o f.mlgo --shapes s.csv --target 9", 1, "target"),
        ("-o f.mlgo --shapes s.csv --chart c.doc", 1, ".svg"),
        ("-o f.mlgo --shapes s.csv --record s.csv", 1, "both read and written"),
        ("-o f.mlgo --shapes s.csv --record none/r", 1, "none/r: No such file"),
        ("-o f.mlgo --shapes s.csv --max-gflop 0.001", 1, "no problems"),
        ("-o s.csv --shapes s.csv", 1, "both read and written"),
        ("-o c.png --shapes s.csv --chart c.png", 1, "different files"),
        ("-o none/f.mlgo --shapes s.csv", 1, "none/f.mlgo: No such file"),
        ("-o f.mlgo --budget 0 --record s.csv", 1, "not a record"),
        ("-o f.mlgo --budget 0", 1, "f.jsonl"),
    ],
)
def test_a_mistake_is_named_before_any_time_is_spent(command, tmp_path, arguments, status, message):
    (tmp_path / "s.csv").write_text("m,n,k\n500,500,500\n")
    ended, _, err = command(f"tune {arguments}")
    assert (ended, message in err) == (status, True), err
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [
        ("s.csv", "m,n,k\n500,500,500\n")
    ]
