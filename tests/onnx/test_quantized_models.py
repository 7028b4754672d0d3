"""Whole 8-bit models, against onnxruntime."""

from functools import partial

import numpy as np
import pytest

from benchmarks.quantized_models import distances, model_file
from examples import classify_picture, embed_sentences
from tests.onnx.support import cosines, expected
from tests.onnx.test_pretrained import PORTRAIT, fetched

pytestmark = pytest.mark.slow


def test_minilm(load, tmp_path):
    """Its scales come from the data, so a last bit can move a code, in onnxruntime too."""
    path = fetched(partial(model_file, folder=tmp_path), "minilm")
    feed = embed_sentences.tokenize(embed_sentences.SENTENCES)
    (result,) = load(path).run(None, feed)
    assert cosines(result, expected(str(path), feed)[0]).min() > 0.99


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    picture, folder = classify_picture.read_picture(PORTRAIT), tmp_path_factory.mktemp("models")
    quantised = partial(model_file, folder=folder, pictures=np.concatenate([picture, picture[..., ::-1]]))
    feeds = [{"images": np.roll(picture, shift, 3)} for shift in range(4)]
    return lambda form: (fetched(quantised, f"resnet18-{form}"), feeds)


@pytest.mark.parametrize("form", ["qdq_unsigned", "qoperator"])
def test_resnet_agrees_with_onnxruntime_as_closely_as_that_does_with_itself(fresh, load, resnet, form):
    path, feeds = resnet(form)
    session = load(path, context=fresh)
    *ours, theirs = distances(session, path, feeds)
    assert min(ours) <= theirs
    assert session.run(None, feeds[0])[0].argmax() == expected(str(path), feeds[0])[0].argmax()
    activations = 2 << 20
    assert session.memory_shared + fresh.memory_used < 1.1 * path.stat().st_size + activations


def test_resnet_gives_the_same_with_signed_activations(load, resnet):
    """onnxruntime is no reference here, since it leaves half of those convolutions in floats."""
    (signed, feeds), (unsigned, _) = resnet("qdq"), resnet("qdq_unsigned")
    np.testing.assert_array_equal(load(signed).run(None, feeds[0]), load(unsigned).run(None, feeds[0]))
