"""ONNX models from C."""

import numpy as np
import onnx
import pytest
from c_abi.toolchain import ROOT, STRICT, bare_environment, config, run

from tests.onnx.support import model


@pytest.fixture(autouse=True)
def files(tmp_path):
    text = """(int64[n] ids, float[1] scale) => (float[n,3] rows, bool[n] kept) {
        picked = Gather(table, ids) rows = Mul(picked, scale) kept = Greater(ids, zero) }"""
    table = np.array([[i, i + 0.1, -i] for i in range(5)])
    onnx.save(model(text, table=table, zero=0), tmp_path / "lookup.onnx")
    onnx.save(model("(float[2,2] x) => (float y) { d = Det(x) y = Bernoulli(d) }"), tmp_path / "odd.onnx")
    onnx.save(model("(float[1,3,2,2] x) => (float[1,3,2,2] y) { y = Neg(x) }"), tmp_path / "picture.onnx")


@pytest.mark.parametrize("target", ["gpu", "cpu"])
def test_it_runs(alone, target):
    alone("a_model_runs_by_name_after_it_is_destroyed", target)


def test_a_range_of_lengths(alone):
    alone("one_operator_serves_a_range_of_lengths")


def test_waiting_reports_an_id_past_the_table(alone):
    alone("waiting_reports_an_id_past_the_table")


def test_it_describes_itself_and_refuses_misuse(alone):
    alone("a_model_describes_itself_and_refuses_misuse")


def test_a_picture_and_a_model_in_memory(alone):
    alone("a_model_from_memory_takes_a_picture")


def test_the_example(tmp_path):
    flags = [*config()["cflags"], *config()["libs"]]
    run("cc", "-std=c99", *STRICT, ROOT / "examples/c/model.c", *flags, "-o", tmp_path / "model")
    result = run(tmp_path / "model", tmp_path / "lookup.onnx", 1, env=bare_environment())
    assert (result.stdout, result.stderr) == ("rows: 3 values, from -1 to 1.1\n", "")
