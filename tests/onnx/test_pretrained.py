"""Pretrained networks against onnxruntime, and the examples that run them."""

import os
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest

from examples import classify_picture, embed_sentences, export_resnet
from tests.onnx.support import cosines, expected

PORTRAIT = Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")

pytestmark = pytest.mark.slow


def fetched(download, name):
    try:
        return download(name)
    except OSError:
        if os.environ.get("CI"):
            raise
        pytest.skip("the model cannot be downloaded")


def output_of(example, *arguments):
    done = subprocess.run(
        [sys.executable, example.__file__, *arguments], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return [line.split(maxsplit=1) for line in done.stdout.splitlines()]


def assert_close(result, reference, precision):
    if precision == "f32":
        assert np.abs(result - reference).max() < 1e-4 * np.abs(reference).max()
    else:
        assert cosines(result, reference).min() > 0.999


@pytest.fixture(scope="module")
def minilm():
    return fetched(embed_sentences.download, "onnx/model.onnx")


@pytest.fixture(scope="module", params=export_resnet.NETWORKS)
def resnet(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "resnet.onnx"
    path.write_bytes(export_resnet.export(fetched(export_resnet.download, request.param)).SerializeToString())
    yield path
    path.unlink()


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_minilm_on_padded_sentences(load, minilm, precision):
    feed = embed_sentences.tokenize(embed_sentences.SENTENCES)
    assert len(set(feed["attention_mask"].sum(1))) > 2
    assert_close(load(minilm, precision=precision).run(None, feed)[0], expected(minilm, feed)[0], precision)


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_resnet_on_a_photograph(load, resnet, precision):
    feed = {"images": classify_picture.read_picture(PORTRAIT)}
    (result,), (reference,) = load(resnet, precision=precision).run(None, feed), expected(resnet, feed)
    assert_close(result, reference, precision)
    assert result.argmax() == reference.argmax()


@pytest.mark.usefixtures("minilm")
def test_the_example_finds_the_sentence_that_means_the_same():
    itself, alike, *unlike = (float(similarity) for similarity, _ in output_of(embed_sentences))
    assert itself == 1
    assert alike > max(unlike) + 0.3


def test_the_example_sees_the_uniform(resnet):
    assert "military uniform" in [name for _, name in output_of(classify_picture, resnet, PORTRAIT)]
