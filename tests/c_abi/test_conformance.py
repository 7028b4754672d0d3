"""Runs the cases of the C suite in c/, in each way that a host can reach the library."""

import os
import re
import sys

import pytest
from c_abi.toolchain import ROOT, bare_environment, opencl_flags, require_opencl, run

SOURCES = {path.stem: path.read_text() for path in (ROOT / "tests/c_abi/c").glob("*.c")}

# Makes every device seem to have memory of its own, as a GPU has.
DISCRETE = "import acl.runtime._engine\nacl.runtime._engine.probe = lambda compiler, stream: 0\n"


def cases():
    texts = [text for name, text in SOURCES.items() if name != "opencl" or opencl_flags()]
    return {name for text in texts for name in re.findall(r"^CASE\((\w+)\)", text, re.MULTILINE)}


def check(result):
    assert set(result.stdout.splitlines()) == {f"ok {name}" for name in cases()}, result.stdout
    missing, malformed, allocator = sorted(
        result.stderr.splitlines(), key=lambda line: ("Allocator" in line, "malformed" in line)
    )
    assert missing.startswith("acl: warning: missing.mlgo")
    assert malformed.startswith("acl: warning: malformed.mlgo:2:1: ")
    assert allocator == "acl: warning: the AclAllocator has no free; using the built-in allocator"


@pytest.mark.parametrize("target", ["gpu", "cpu"])
@pytest.mark.parametrize("way", ["linked", "dlopen"])
def test_with_an_empty_environment_in_another_folder(suite, tmp_path, way, target):
    check(run(suite(way), target, cwd=tmp_path, env=bare_environment()))


def test_with_the_whole_environment_and_discrete_memory(suite, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(DISCRETE)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    check(run(suite("linked"), "gpu", cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}))


def test_inside_a_running_python(suite, tmp_path):
    plugin = str(suite("plugin"))
    host = f"import ctypes, sys; sys.exit(ctypes.CDLL({plugin!r}).main(1, None))"
    result = run(sys.executable, "-c", host, cwd=tmp_path)
    assert set(result.stdout.splitlines()) == {f"ok {name}" for name in cases()}
    assert result.stderr.count("AclWarning") == 3


def test_the_suite_calls_every_function(headers):
    require_opencl()
    text = "".join(source for name, source in SOURCES.items() if name not in ("layout", "sequences"))
    assert [each.name for each in headers.functions if f"{each.name}(" not in text] == []


def test_choosing_the_cache_folder(alone):
    alone("choosing_the_cache_folder")


def test_the_log(alone):
    (line,) = alone("the_log_goes_to_a_callback", quiet=False).stderr.splitlines()
    assert line.startswith("acl: warning: last.mlgo")


@pytest.mark.slow
def test_the_environments_log_outlasts_a_callback(alone, tmp_path):
    cold = {"ACL_LOG": "info", "ACL_CACHE_DIR": str(tmp_path)}
    log = alone("the_environments_log_outlasts_a_callback", quiet=False, **cold).stderr
    assert "acl: INFO: compiled" in log.partition("without a callback")[2]


@pytest.mark.slow
def test_random_sequences_never_crash(alone):
    alone("random_sequences_never_crash")
