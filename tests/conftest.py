import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import acl

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# PoCL compiles each kernel once for its binary and once more for its launch size, unless told not to.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """One program cache for all workers, away from the user's own unless ACL_CACHE_DIR names one."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    return os.environ.setdefault("ACL_CACHE_DIR", str(shared / "acl-cache"))


@pytest.fixture(scope="session")
def ctx(cache_folder):
    """A context on the best device, shared by tests that neither close it nor count its children."""
    with acl.create_context() as context:
        yield context


@pytest.fixture
def fresh():
    """A context of the test's own, to count or close."""
    with acl.create_context() as context:
        yield context


@pytest.fixture(scope="session")
def create_discrete(cache_folder):
    """Makes contexts that share no memory with the host, whatever their device could do."""

    def create(**options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("acl.runtime._engine.probe", lambda compiler, stream: 0)
            return acl.create_context(**options)

    return create


@pytest.fixture(scope="session")
def standin():
    """Gives the folder of a part that scripts/standins/setup has unpacked, or skips the test."""

    def folder(part):
        found = Path(os.environ.get("ACL_STANDINS", ROOT / ".venv" / "standins"), part)
        if not (found / ".whole").exists():
            pytest.skip(f"the stand-in {part} is missing; scripts/standins/setup unpacks it")
        return found

    return folder


@pytest.fixture(scope="session")
def on_rusticl(standin, cache_folder):
    """Runs Python with these arguments and variables where Rusticl is the only driver. Gives its output."""
    standin("mesa")
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("Rusticl's stand-in needs user namespaces, which this system does not allow")
    return lambda *arguments, **variables: _output("rusticl", sys.executable, *arguments, **variables)


@pytest.fixture(scope="session")
def on_aarch64(standin, cache_folder):
    """The same, with PoCL on an emulated Arm processor."""
    standin("arm"), standin("tools")
    return lambda *arguments, **variables: _output("arm64", "python3.11", *arguments, **variables)


def _output(script, *command, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        [ROOT / "scripts" / "standins" / script, *command],
        env=environment | variables,
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=1800,
    )
    assert done.returncode == 0, f"{done.stdout[-8000:]}\n{done.stderr[-8000:]}"
    return done.stdout


@pytest.fixture
def unchained(monkeypatch):
    """For tests that count programs or bytes, which a chain of kernels would change."""
    monkeypatch.setattr("acl.compiler._chains._MOST_STAGES", 1)


@pytest.fixture(autouse=True)
def no_slow_builds(caplog):
    """A kernel that calls a built-in which the table for PoCL lacks would still work, so only this tells."""
    yield
    assert not [each.message for each in caplog.get_records("call") if "whole header" in each.message]
