"""Whole 8-bit models. They agree with onnxruntime as closely as it does with itself, optimised and not."""

from functools import partial

import numpy as np
import pytest

from benchmarks.quantized_models import distances, model_file
from examples import classify_picture, embed_sentences
from tests.onnx.support import cosines, expected
from tests.onnx.test_pretrained import PORTRAIT, fetched

pytestmark = pytest.mark.slow


def test_minilm(load, tmp_path):
    path = fetched(partial(model_file, folder=tmp_path), "minilm")
    feed = embed_sentences.tokenize(embed_sentences.SENTENCES)
    (result,) = load(path).run(None, feed)
    *ours, theirs = distances(path, feed, result)
    assert min(ours) <= theirs
    assert cosines(result, expected(str(path), feed)[0]).min() > 0.99


@pytest.mark.parametrize("form", ["qdq", "qoperator"])
def test_resnet_on_a_photograph(fresh, load, tmp_path, form):
    picture = classify_picture.read_picture(PORTRAIT)
    pictures = np.concatenate([picture, picture[..., ::-1]])
    path = fetched(partial(model_file, folder=tmp_path, pictures=pictures), f"resnet18-{form}")
    session = load(path, context=fresh)
    (result,) = session.run(None, {"images": picture})
    *ours, theirs = distances(path, {"images": picture}, result)
    assert min(ours) <= theirs
    assert result.argmax() == expected(str(path), {"images": picture})[0].argmax()
    activations = 2 << 20
    assert session.memory_shared + fresh.memory_used < 1.1 * path.stat().st_size + activations
