"""The entry point, `acl devices` and `acl cache`."""

import os
import subprocess
import sys
from pathlib import Path

import acl
from acl.runtime._cache import DiskCache, digest


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)


def test_version(run):
    assert run("--version").stdout == f"acl {acl.__version__}\n"


def test_help_lists_the_commands_and_imports_nothing_heavy():
    done = python("-X", "importtime", "-m", "acl", "--help")
    assert done.returncode == 0
    assert {"devices", "gemm", "bench", "cache", "mlgo"} <= set(done.stdout.split())
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert not imported & {"torch", "ml_dtypes", "threadpoolctl", "rich.progress"}


def test_a_users_text_is_neither_markup_nor_terminal_codes(run, refusal):
    assert refusal("bench --shapes '[/bold]\x1b.csv'") == "acl: [/bold]\\x1b.csv: No such file or directory"
    assert "'[/red]' is not f32, f16, bf16 or qasymm8" in run("bench --dtype [/red]", status=2).stderr


def test_devices_marks_the_one_that_a_context_takes(run, ctx):
    (default,) = [device for device in run("devices --json").json if device["default"]]
    assert (default["name"], default["ip_target"], default["works"]) == (ctx.device.name, ctx.ip_target, True)
    row = run("devices").lines[1 + default["index"]]
    assert ctx.ip_target in row
    assert row.endswith("works, default")


def test_devices_says_why_one_does_not_work(run, monkeypatch):
    def probe(*_):
        raise acl.DeviceError("a test kernel gave a wrong answer")

    monkeypatch.setattr("acl.runtime._engine.probe", probe)
    output = run("devices", status=1)
    assert "Device 0 does not work: a test kernel gave a wrong answer" in output.lines
    assert "pocl-opencl-icd" in output.stderr


def test_devices_with_no_driver_says_how_to_get_one(run, monkeypatch):
    monkeypatch.setattr(acl, "devices", list)
    output = run("devices --json", status=1)
    assert output.json == []
    assert "pocl-opencl-icd" in output.stderr


def test_devices_still_lists_when_acl_device_matches_none(run, monkeypatch):
    monkeypatch.setenv("ACL_DEVICE", "abacus")
    output = run("devices --json")
    assert not any(device["default"] for device in output.json)
    assert "no device matches 'abacus'" in output.stderr


def test_cache_info_and_clear(run, monkeypatch, tmp_path):
    monkeypatch.setenv("ACL_CACHE_DIR", str(tmp_path / "cache"))
    assert "Programs 0" in run("cache info").lines
    assert not Path("cache").exists()

    for name in "ab":
        DiskCache().store(digest([name]), bytes(1000))
    size = sum(path.stat().st_size for path in Path("cache/programs").iterdir())
    Path("cache/programs/notes.txt").write_text("mine")
    info = run("cache info --json").json
    assert (info["folder"], info["programs"], info["bytes"]) == (str(tmp_path / "cache"), 2, size)

    assert run("cache clear").stdout.startswith("Removed 2 programs (2.1 KB)")
    assert os.listdir("cache/programs") == ["notes.txt"]
