import json
import shlex
from dataclasses import dataclass

import pytest

from acl.cli import main


@dataclass
class Output:
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def lines(self):
        return [" ".join(line.split()) for line in self.stdout.splitlines()]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs `acl ...` in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        with pytest.raises(SystemExit) as caught:
            main(shlex.split(command))
        output = Output(*capsys.readouterr())
        assert caught.value.code == status, output
        return output

    return run


@pytest.fixture
def refusal(run):
    """The message of a command that must fail with one line and no other output."""

    def refusal(command):
        output = run(command, status=1)
        assert output.stdout == ""
        (line,) = output.stderr.splitlines()
        return line

    return refusal
