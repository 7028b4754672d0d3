"""Language models from C."""

import pytest
from llm.tiny import write_folder

import acl


@pytest.fixture(autouse=True)
def folder(tmp_path):
    return write_folder(tmp_path / "tiny")


@pytest.mark.slow
def test_it_gives_the_text_that_python_does(alone, ctx, folder):
    alone("a_language_model_generates_until_it_is_told_to_stop")
    model = acl.llm.load(folder, context=ctx)
    tokenizer = model.tokenizer
    prompts = tokenizer.encode("abcdefgijkmnopqrsuvw"), tokenizer.chat([{"role": "user", "content": "a"}])
    expected = "".join(x for ids in prompts for x in tokenizer.stream(model.generate(ids, 30), ids))
    assert (folder.parent / "texts").read_bytes() == expected.encode()


def test_it_refuses_misuse(alone):
    alone("a_language_model_refuses_misuse")
