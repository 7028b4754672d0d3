"""`acl gemm`."""

import io
import os
import threading
from pathlib import Path

import numpy as np
import pytest
from mlgo_format.samples import VERSION_1
from reference import assert_close, random, wide

import acl

A, B, C = random((20, 12)), random((12, 24), seed=1), random((20, 24), seed=2)
PRODUCT = wide(A) @ wide(B)
GEMM = "gemm a.npy b.npy -o out.npy"


@pytest.fixture(autouse=True)
def inputs(run):
    for name, array in {"a": A, "b": B, "c": C}.items():
        np.save(name, array)


def saved(array, save=np.save):
    save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize("a", [A, np.asfortranarray(A), A.astype(">f4")], ids=["c", "fortran", "big-endian"])
def test_product(run, a):
    np.save("a", a)
    output = run(GEMM)
    assert output.stdout == output.stderr == ""
    assert_close(np.load("out.npy"), PRODUCT)


def test_scales_transposes_and_batches(run):
    np.save("a", np.stack([A.T, 2 * A.T]))
    np.save("b", B.T)
    run(f"{GEMM} --trans-a --trans-b --alpha 2 --c c.npy --beta -0.5")
    assert_close(np.load("out.npy"), np.stack([2 * PRODUCT, 4 * PRODUCT]) - 0.5 * wide(C))


def test_c_is_added_and_an_old_output_keeps_its_mode(run):
    Path("out.npy").touch(0o600)
    run(f"{GEMM} --c c.npy")
    assert_close(np.load("out.npy"), PRODUCT + C)
    assert os.stat("out.npy").st_mode & 0o777 == 0o600
    assert "no --c" in run(f"{GEMM} --beta 1", status=2).stderr


def test_an_empty_result(run):
    np.save("a", A[:0])
    run(GEMM)
    assert np.load("out.npy").shape == (0, 24)


@pytest.mark.parametrize("dtype", ["float64", "int64", "float16"])
def test_other_types_are_refused_with_the_flag_that_converts_them(run, refusal, dtype):
    np.save("a", a := (10 * A).astype(dtype))
    message = refusal(GEMM)
    assert message.startswith(f"acl: a.npy holds {dtype}")
    assert "--dtype f32" in message
    run(f"{GEMM} --dtype f32")
    assert_close(np.load("out.npy"), wide(a) @ wide(B))


def test_bfloat16_is_read_when_named_and_saved_as_float32(run, refusal):
    a, b = (each.astype(acl.DataType.BFLOAT16.numpy) for each in (A, B))
    np.save("a", a)
    assert "--dtype bf16" in refusal(GEMM)
    run(f"{GEMM} --dtype bf16")
    assert np.load("out.npy").dtype == np.float32
    assert_close(np.load("out.npy"), wide(a) @ wide(b), 8e-3)


def test_overflow_is_never_silent(run, refusal):
    np.save("a", np.full(A.shape, 70000.0))
    assert refusal(f"{GEMM} --dtype f16") == "acl: a.npy holds 70000, which is too large for f16"
    np.save("a", np.full(A.shape, 60000.0))
    assert "infinite in f16" in run(f"{GEMM} --dtype f16").stderr


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "the file is empty"),
        (b"1,2\n3,4\n", "not a .npy file"),
        (saved(A, np.savez), "archive"),
        (saved(A)[:7], "header is damaged or truncated"),
        (saved(A)[:40], "header is damaged or truncated"),
        (saved(A).replace(b"(20, 12)", b"(20, 12 "), "header is damaged"),
        (saved(A).replace(b"(20, 12)", b"(-2, 12)"), "header is damaged"),
        (saved(A)[:-1], "truncated: float32 (20, 12) needs 960 bytes, but has 959"),
        (saved(A).replace(b"12), }" + b" " * 12, b"12000000000000), }"), "truncated"),
        (saved(np.array([{}])), "pickled"),
        (saved(A.astype(np.complex64)), "not real numbers"),
        (saved(np.array(["text"])), "not real numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_says_so(refusal, data, cause):
    Path("a.npy").write_bytes(data)
    message = refusal(GEMM)
    assert message.startswith("acl: a.npy")
    assert cause in message


def test_a_failure_leaves_the_old_output_and_nothing_else(refusal):
    Path("out.npy").write_text("old")
    assert "inner sizes 12 and 20 differ" in refusal("gemm a.npy a.npy -o out.npy")
    assert Path("out.npy").read_text() == "old"
    assert sorted(os.listdir()) == ["a.npy", "b.npy", "c.npy", "out.npy"]


def test_a_bad_output_path_is_named(refusal):
    assert refusal("gemm a.npy b.npy -o no/out.npy") == "acl: no/out.npy: No such file or directory"
    assert "not of a folder" in refusal("gemm a.npy b.npy -o .")


def test_pipes_are_read_and_written(run):
    os.mkfifo("in")
    os.mkfifo("out")
    received = []

    def other_end():
        Path("in").write_bytes(saved(A))
        received.append(Path("out").read_bytes())

    (thread := threading.Thread(target=other_end, daemon=True)).start()
    run("gemm in b.npy -o out")
    thread.join()
    assert_close(np.load(io.BytesIO(received[0])), PRODUCT)


def test_explain_follows_the_heuristics_file(run):
    assert "Source built-in" in run(f"{GEMM} --explain").lines
    Path("mali.mlgo").write_text(VERSION_1)
    lines = run(f"{GEMM} --heuristics mali.mlgo --ip-target g77 --explain").lines
    assert "Source file mali.mlgo" in lines
    assert any(line.startswith("Config native [") for line in lines)
    assert any(line.startswith("Kernel ") for line in lines)
    assert_close(np.load("out.npy"), PRODUCT)


def test_explain_says_when_the_file_has_no_answer(run):
    Path("mali.mlgo").write_text(VERSION_1)
    lines = run(f"{GEMM} --dtype bf16 --heuristics mali.mlgo --ip-target g77 --explain").lines
    assert "Source built-in, since mali.mlgo gives no config for this product" in lines


def test_an_explicit_config_and_its_notes(run, refusal):
    command = f"{GEMM} --config 'reshaped-only-rhs [export_cl_image=1]'"
    report = run(f"{command} --json").json
    assert (report["config_source"], report["shape"], len(report["kernels"])) == ("explicit", [20, 24], 2)
    assert f"Note {report['notes'][0]}" in run(f"{command} --explain").lines
    assert "abacus" in refusal(f"{GEMM} --config 'abacus []'")


def test_a_bad_heuristics_file_costs_a_warning(run):
    Path("bad.mlgo").write_text(VERSION_1.replace("f32", "f64"))
    (warning,) = run(f"{GEMM} --heuristics bad.mlgo").stderr.splitlines()
    assert warning.startswith("acl: warning: bad.mlgo:6:12:")
    assert_close(np.load("out.npy"), PRODUCT)


def test_the_result_may_not_replace_the_heuristics_file(refusal):
    assert "both read and written" in refusal(f"{GEMM} --heuristics h.mlgo -o h.mlgo")
