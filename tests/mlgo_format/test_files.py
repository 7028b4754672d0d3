"""Encodings, the size limit, file errors and writing by rename."""

import errno
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from mlgo_format.samples import VERSION_1, VERSION_2, edit, refusal

import mlgo

EXAMPLE = mlgo.loads(VERSION_1)
LIMIT = 64 * 2**20


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trees.mlgo"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["plain", "bom"])
def test_encodings(path, encoding, mark):
    path.write_bytes((mark + edit("g77", "gé")).encode(encoding))
    assert mlgo.load(path) == mlgo.loads(edit("g77", "gé"))
    error = refusal(f"{mark}<header>, oops".encode(encoding))
    assert (error.line, error.column) == (1, 11)


def test_cut_utf16():
    assert refusal(VERSION_1.encode("utf-16")[:-1]).line == 1


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "utf-32"])
def test_other_encodings_are_read_and_utf8_is_written(path, encoding):
    mlgo.dump(mlgo.loads(edit("g77", "gé").encode(encoding)), path)
    assert "0, gé, 9".encode() in path.read_bytes()


def test_an_error_names_its_place(path):
    path.write_text(edit("f32", "f64"))
    with pytest.raises(ValueError, match=r"trees\.mlgo:6:12: expected a data type") as caught:
        mlgo.load(path)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.path, error.line, error.column) == (mlgo.MlgoError, str(path), 6, 12)
    with pytest.raises(mlgo.MlgoError, match=r"^mine:1:1: "):
        mlgo.loads("", name="mine")


@pytest.mark.parametrize("name", ["missing.mlgo", "", "nul\0"])
def test_unreadable(tmp_path, name):
    with pytest.raises(mlgo.MlgoError, match="cannot read the file") as caught:
        mlgo.load(tmp_path / name)
    error = caught.value
    assert (error.line, error.column) == (None, None)
    assert str(error) == f"{tmp_path / name}: {error.cause}"


def test_size_limit(path):
    largest = VERSION_1.ljust(LIMIT)
    assert mlgo.loads(largest) == EXAMPLE
    assert "limit of 64 MB" in refusal(largest + " ").cause
    path.touch()
    os.truncate(path, LIMIT + 1)
    with pytest.raises(mlgo.MlgoError, match="limit of 64 MB"):
        mlgo.load(path)


def test_a_file_too_large_to_read_is_not_written(path):
    tree = mlgo.Tree("gemm-type", "g" * LIMIT, "f32", [mlgo.Leaf(0, "native")])
    with pytest.raises(mlgo.MlgoError, match="limit of 64 MB"):
        mlgo.dump(mlgo.Heuristics([tree]), path)
    assert not path.exists()


def test_dump_replaces_the_file_and_keeps_its_mode_and_links(path):
    path.write_text(VERSION_2)
    path.chmod(0o640)
    link = path.with_name("link.mlgo")
    link.symlink_to(path)
    with path.open() as earlier_reader:
        mlgo.dump(EXAMPLE, link)
        assert earlier_reader.read() == VERSION_2
    assert mlgo.load(path) == EXAMPLE
    assert path.stat().st_mode & 0o777 == 0o640
    assert link.is_symlink()
    assert set(path.parent.iterdir()) == {path, link}


def test_a_failed_dump_leaves_the_old_file(path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path.write_text(VERSION_2)
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(mlgo.MlgoError, match="cannot write the file: No space left"):
        mlgo.dump(EXAMPLE, path)
    assert path.read_text() == VERSION_2
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["", "missing/trees.mlgo"])
def test_unwritable(tmp_path, name):
    with pytest.raises(mlgo.MlgoError, match="cannot write the file"):
        mlgo.dump(EXAMPLE, tmp_path / name)


def test_import_needs_only_the_standard_library():
    script = (
        "import sys; before = set(sys.modules); import mlgo;"
        "print({name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    root = Path(mlgo.__file__).parent.parent
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True).strip() == "{'mlgo'}"
