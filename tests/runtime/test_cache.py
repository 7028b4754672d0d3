"""The program cache on disk."""

import dataclasses
import errno
import os
import signal

import numpy as np
import pytest
from reference import small_integers
from runtime.support import assert_equal, outcome, run, square, square_gemm, start

import acl
from acl.runtime import _cache

MULTIPLY = """
    ctx = acl.create_context()
    assert (product(ctx.tensor(x), ctx.tensor(x)).numpy() == x @ x).all()
    print(ctx.compile_context.programs_compiled)
"""

DAMAGE = {
    "truncated": lambda data: data[: len(data) // 2],
    "flipped": lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
    "empty": lambda data: b"",
    "other version": lambda data: data[:8] + b"\xff" + data[9:],
    "other key": lambda data: data[:12] + bytes(32) + data[44:],
}


def multiply(folder):
    """How many programs a new context has to compile for a right answer."""
    with acl.create_context(cache_dir=folder) as ctx:
        a = ctx.tensor(square())
        assert_equal(square_gemm(ctx)(a, a), square() @ square())
        return ctx.compile_context.programs_compiled


@pytest.fixture
def entry(ctx, tmp_path):
    assert multiply(tmp_path) == 1
    (path,) = tmp_path.glob("programs/*")
    return path


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_rebuilt_and_repaired(tmp_path, entry, damage):
    entry.write_bytes(DAMAGE[damage](entry.read_bytes()))
    assert [multiply(tmp_path), multiply(tmp_path)] == [1, 0]


def test_a_sound_entry_that_the_driver_refuses_is_rebuilt_and_repaired(tmp_path, entry):
    _cache.DiskCache(tmp_path).store(bytes.fromhex(entry.stem), b"from another driver" * 9)
    assert [multiply(tmp_path), multiply(tmp_path)] == [1, 0]


def test_another_driver_has_entries_of_its_own(tmp_path, entry, monkeypatch):
    describe = acl.runtime._compile.describe
    monkeypatch.setattr(
        "acl.runtime._compile.describe", lambda d: dataclasses.replace(describe(d), driver="next")
    )
    before = entry.read_bytes()
    assert multiply(tmp_path) == 2  # the probe, too
    assert entry.read_bytes() == before


def test_a_folder_that_cannot_be_made_costs_only_speed(ctx, tmp_path):
    (tmp_path / "file").touch()
    assert multiply(tmp_path / "file" / "cache") == 1


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS], ids=errno.errorcode.get)
def test_a_full_or_read_only_folder_costs_only_speed(ctx, tmp_path, monkeypatch, code):
    def refuse(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "replace", refuse)
    assert multiply(tmp_path) == 1
    assert not list(tmp_path.glob("programs/*"))


def test_the_entries_used_longest_ago_go_first_and_strangers_files_stay(tmp_path, monkeypatch):
    monkeypatch.setattr(_cache, "MAX_BYTES", 3500)
    cache, keys = _cache.DiskCache(tmp_path), [bytes([i]) * 32 for i in range(4)]
    for age, key in enumerate(keys[:3]):
        cache.store(key, bytes(1000))
        os.utime(tmp_path / "programs" / f"{key.hex()}.bin", (age, age))
    (tmp_path / "programs" / "notes.txt").write_bytes(bytes(9000))
    cache.load(keys[0])
    cache.store(keys[3], bytes(1000))
    assert [cache.load(key) is not None for key in keys] == [True, False, True, True]
    cache.clear()
    assert [path.name for path in tmp_path.glob("programs/*")] == ["notes.txt"]


def test_eight_processes_share_an_empty_cache_and_the_next_compiles_nothing(tmp_path):
    def listing():
        return {path.name: path.stat().st_size for path in tmp_path.glob("programs/*")}

    die_while_writing = "    os.replace = lambda *paths: os.kill(os.getpid(), 9)" + MULTIPLY
    assert outcome(start(die_while_writing, ACL_CACHE_DIR=tmp_path))[0] == -signal.SIGKILL
    assert [name[-4:] for name in listing()] == [".tmp"]
    processes = [start(MULTIPLY, ACL_CACHE_DIR=tmp_path) for _ in range(8)]
    assert [outcome(process)[::2] for process in processes] == [(0, "")] * 8
    before = listing()
    assert run(MULTIPLY, ACL_CACHE_DIR=tmp_path) == "0"
    assert listing() == before


def test_m_from_1_to_64_builds_a_handful_of_programs(fresh):
    x, w = small_integers((64, 64), seed=1), small_integers((64, 64), seed=2)
    a, b = fresh.tensor(x), fresh.tensor(w)
    for m in range(1, 65):
        np.testing.assert_array_equal((a[:m] @ b).numpy(), x[:m] @ w)
    assert len(fresh.compile_context.built_programs) <= 10
