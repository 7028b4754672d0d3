"""SmolLM2-135M-Instruct, from its safetensors and from GGUF files that are made of them."""

from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from llm.tiny import assert_close, reference, weights_of

import acl
from acl.llm._folder import FILES
from benchmarks.gguf_files import as_type, converted, save
from tests.onnx.test_pretrained import fetched

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
TEXT = "It's 12345 °C in 東京 😀\n\n\tdef f(x):  return x<|im_end|>"

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("type", [None, "F16", "Q8_0", "Q4_0"])
def test_it_answers_and_agrees_with_float64(ctx, tmp_path, type):
    folder, file = Path(fetched(lambda name: snapshot_download(name, allow_patterns=FILES), NAME)), None
    if type:
        save(converted(folder, file := tmp_path / "model.gguf", as_type(type)))
    with acl.llm.load(file or NAME, context=ctx) as model:
        ids = model.tokenizer.chat(QUESTION)
        assert_close(model, model.logits(ids), reference(folder, ids, weights_of(folder, file)))
        assert "Paris" in model.tokenizer.decode(model.generate(ids, 20))
        theirs = acl.llm.Tokenizer((folder / "tokenizer.json").read_text(), None, {}, None, folder)
        assert model.tokenizer.encode(TEXT) == theirs.encode(TEXT)
