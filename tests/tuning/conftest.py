import json
from pathlib import Path

import pytest
from tuning import toy

import acl
from acl import cli


@pytest.fixture
def cpu(monkeypatch):
    """Kernels that hang or crash on purpose are kept off a GPU."""
    if not any(device.info.is_cpu for device in acl.devices()):
        pytest.skip("there is no CPU device")
    monkeypatch.setenv("ACL_DEVICE", "cpu")


@pytest.fixture
def toys(cpu, monkeypatch, tmp_path_factory):
    """The toy families, here and in every process that the test starts."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "toy.py").write_text(Path(toy.__file__).read_text())
    (folder / "sitecustomize.py").write_text("import toy\ntoy.install()\n")
    monkeypatch.setenv("PYTHONPATH", f"{folder}:{Path(acl.__file__).parents[1]}")
    toy.install(monkeypatch.setitem)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `acl` in a scratch folder, and gives its status, its output (parsed if JSON) and its messages."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as ended:
            cli.main(line.split())
        out, err = capsys.readouterr()
        return ended.value.code, json.loads(out) if "--json" in line and out else out, err

    return run
