"""The models of real applications against onnxruntime. ACL_TEST_MODELS names a folder that keeps them."""

import os
from pathlib import Path

import onnxruntime
import pytest

from benchmarks.applications import APPLICATIONS, TOLERANCE, largest_error, model_file


@pytest.mark.slow
@pytest.mark.parametrize("name", APPLICATIONS)
def test_it_agrees_at_several_sizes(load, tmp_path, name):
    try:
        path = model_file(name, Path(os.environ.get("ACL_TEST_MODELS", tmp_path)))
    except (OSError, ImportError) as error:
        pytest.skip(f"the model cannot be fetched or made: {error}")
    reference = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    assert largest_error(load(path), reference, APPLICATIONS[name].feeds()) < TOLERANCE
