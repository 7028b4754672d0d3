"""The example that multiplies a real model's weights."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "minilm_gemm.py"


def example(*arguments):
    return subprocess.run([sys.executable, EXAMPLE, *arguments], capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_it_agrees_with_float64_from_the_hub_and_from_its_own_file(tmp_path):
    downloaded = example("--save", tmp_path / "minilm.npz")
    if "cannot load" in downloaded.stderr and not os.environ.get("CI"):
        pytest.skip("the model cannot be downloaded")
    assert downloaded.returncode == 0, downloaded.stdout + downloaded.stderr
    rows = [line.split() for line in downloaded.stdout.splitlines()[1:]]
    errors = [(row[0], float(row[row.index("error") + 1])) for row in rows]
    assert [dtype for dtype, _ in errors] == ["float32"] * 2 + ["float16"] * 2
    assert all(0 < error < {"float32": 1e-5, "float16": 1e-3}[dtype] for dtype, error in errors)

    assert example("--model", tmp_path / "minilm.npz").stdout == downloaded.stdout


def test_a_folder_without_the_model_is_one_line(tmp_path):
    done = example("--model", tmp_path)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert line.startswith(f"cannot load {tmp_path}")
