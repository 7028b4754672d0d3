"""`acl mlgo check`, `query` and `show`."""

import json
from pathlib import Path

import pytest
from mlgo_format.samples import ONLY_RHS, VERSION_1, VERSION_2, branch, chain, document, edit, leaf, one_tree
from typer.testing import CliRunner

import mlgo
from acl.cli._mlgo import app

SHAPE = "-m 64 -n 32 -k 16"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {
        "v1": VERSION_1,
        "v2": VERSION_2,
        "bad": edit("f32", "f64"),
        "bare": document(),
    }.items():
        Path(name).write_text(text)


def run(command, exit_code=0):
    result = CliRunner().invoke(app, command.split(), env={"COLUMNS": "200"}, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def rows(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()[1:]]


def test_check_goes_on_after_a_bad_file():
    assert run("check v1 v2").stderr == ""
    result = run("check v1 bad v2", exit_code=1)
    assert rows(result) == ["v1 ok 1 2 4 g77", "v2 ok 2 1 3 sm90"]
    assert result.stderr.startswith("bad:6:12: expected a data type")


def test_check_json():
    good, bad = json.loads(run("check v1 bad --json", exit_code=1).stdout)
    counts = {"version": 1, "trees": 2, "nodes": 4}
    assert good == {"path": "v1", "ok": True, **counts, "targets": ["g77"], "warnings": []}
    assert (bad["ok"], bad["error"]["line"], bad["error"]["column"]) == (False, 6, 12)


def test_query():
    assert rows(run(f"query v1 {SHAPE}")) == [
        "g77 f32 gemm-type native",
        f"g77 f32 {ONLY_RHS} m0=3, n0=8, k0=4, h0=2, interleave_rhs=0, transpose_rhs=1, export_cl_image=0",
    ]
    assert rows(run(f"query v1 {SHAPE} -b 2 --kind gemm-type --target g77 --dtype F32")) == [
        "g77 f32 gemm-type reshaped-only-rhs"
    ]
    assert rows(run(f"query v2 {SHAPE} --align 4")) == ["sm90 bf16 gemm-config tiled []"]


@pytest.mark.parametrize("flag", ["trans_a", "trans_b", "const_rhs", "conv"])
def test_query_flags(flag):
    nodes = branch(0, 1, 2, f"{flag}, ==, num, 1"), leaf(1, "reshaped"), leaf(2)
    Path("flag").write_text(one_tree(*nodes, version="2,0,0"))
    assert rows(run(f"query flag {SHAPE}")) == ["g77 f32 gemm-type native"]
    assert rows(run(f"query flag {SHAPE} --{flag.replace('_', '-')}")) == ["g77 f32 gemm-type reshaped"]


def test_query_json():
    answers = json.loads(run(f"query v1 {SHAPE} --json").stdout)
    assert [answer["value"] for answer in answers] == ["native", [3, 8, 4, 2, 0, 1, 0]]
    value = {"family": "hopper", "fields": {"block_m": 128, "block_n": 256, "stages": 4}}
    assert json.loads(run(f"query v2 {SHAPE} --json").stdout) == [
        {"kind": "gemm-config", "target": "sm90", "dtype": "bf16", "value": value}
    ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("check missing", "missing: cannot read the file"),
        ("show .", ".: cannot read the file"),
        ("show bad --json", "bad:6:12: "),
        ("show v1 --target G77", "v1: no tree for target 'G77'; --target can be g77"),
        (f"query v1 {SHAPE} --target g77 --dtype f16", "v1: no tree for target 'g77', dtype 'f16'; --dtype"),
        (f"query bare {SHAPE}", "bare: the file has no trees"),
        (f"query v1 {SHAPE} --align 3", "align must be a power of two"),
        ("query v1 -m -1 -n 1 -k 1", "m must be an integer"),
    ],
)
def test_an_error_is_one_line_on_stderr(command, message):
    result = run(command, exit_code=1)
    assert result.stdout == ""
    assert result.stderr.startswith(message)
    assert result.stderr.count("\n") == 1


def test_show():
    nodes = [branch(0, 1, 2), branch(1, 3, 4, "k, ==, num, .1"), branch(2, 5, 10, "r_mn, >, num, 2")]
    Path("tree").write_text(one_tree(*nodes, leaf(3), leaf(4, "reshaped"), leaf(5), leaf(10, "reshaped")))
    assert run("show tree").stdout.splitlines() == [
        "gemm-type for g77, f32 (nodes: 7, depth: 2)",
        " 0  if m < 8.0:",
        " 1    if k == 0.1:",
        " 3      native",
        "      else:",
        " 4      reshaped",
        " 2  elif r_mn > 2.0:",
        " 5    native",
        "    else:",
        "10    reshaped",
    ]
    assert run("show bare").stdout == "The file has no trees.\n"


def test_show_json():
    (tree,) = json.loads(run("show v1 --kind gemm-type --json").stdout)["trees"]
    assert (tree["target"], tree["cores"], tree["depth"]) == ("g77", 9, 1)
    assert tree["nodes"][:2] == [
        {"id": 0, "feature": "workload", "operator": "<=", "threshold": 150.5, "if_true": 1, "if_false": 2},
        {"id": 1, "value": "native"},
    ]


@pytest.mark.parametrize("operator", [">", "<="])
def test_deep_trees(operator):
    mlgo.dump(chain(3000, operator), "deep")
    lines = run("show deep").stdout.splitlines()
    assert max(map(len, lines)) < 60
    assert sorted(int(line[:4]) for line in lines if line[:4].strip().isdigit()) == list(range(6001))
    assert json.loads(run("show deep --json").stdout)["trees"][0]["depth"] == 3000
    assert "3000 branches deep" in run("check deep").stderr
    assert "no answer within 1001 branches" in run("query deep -m 5000 -n 1 -k 1", exit_code=1).stderr


@pytest.mark.parametrize("command", ["check", f"query {SHAPE}", "show"])
def test_users_text_is_printed_as_it_is(command):
    Path("[red]").write_bytes(edit("g77", ":smile:\x1b\xe9").encode("latin-1"))
    output = run(f"{command} [red]").stdout
    assert r":smile:\x1bé" in output
    assert command != "check" or "[red]" in output
    assert run(f"{command} [/red]", exit_code=1).stderr.startswith("[/red]: cannot read")
