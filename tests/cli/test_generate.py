"""`acl generate` and `acl chat`, on a small seeded model."""

import io
import re

import pytest
from llm.tiny import write_folder

import acl
from acl.llm import Model, Tokenizer


@pytest.fixture
def calls(run, tmp_path, monkeypatch):
    """The model answers "ok" and then fails as `ending` says. Each call's text and options are kept."""
    write_folder(tmp_path / "tiny")
    made, real = [], Model.generate

    def generate(self, ids, max_tokens=None, **options):
        real(self, ids, max_tokens, **options)
        made.append((text := self.tokenizer.decode(ids, control=True), options))

        def tokens():
            yield from self.tokenizer.encode("ok\x1b[2J" if "clear" in text else "ok")
            if text.endswith("stop<|im_end|>\n<|im_start|>assistant\n"):
                raise KeyboardInterrupt

        return tokens()

    monkeypatch.setattr(Model, "generate", generate)
    return made


def test_it_streams_what_the_model_generates(run, ctx, tmp_path):
    model = acl.llm.load(write_folder(tmp_path / "tiny"), context=ctx)
    ids = model.tokenizer.encode(prompt := "abcdefgijkmnopqrsuvw")
    tokens = list(model.generate(ids, 30))
    report = run(f"generate tiny {prompt} --raw --max-tokens 30 --json").json
    assert report["text"] == "".join(Tokenizer.stream(model.tokenizer, tokens, ids)) != ""
    assert (report["prompt_tokens"], report["tokens"]) == (20, len(tokens))


def test_a_prompt_goes_through_the_template(run, calls):
    output = run("generate tiny hi --system brief --temperature 0.5 --top-k 3 --seed 1")
    ((text, options),) = calls
    assert (
        text == "<|im_start|>system\nbrief<|im_end|>\n<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n"
    )
    assert (options["temperature"], options["top_k"], options["seed"]) == (0.5, 3, 1)
    assert output.stdout == "ok\n"
    assert re.search(r"wrote 2 at [\d,.]+ tokens/s", output.stderr)


def test_the_model_cannot_drive_the_terminal(run, calls):
    assert run("generate tiny clear").stdout == "ok\\x1b[2J\n"


def test_a_chat_outlives_ctrl_c_and_a_message_that_is_too_long(run, calls, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"stop\n\n{'x' * 300}\nmore\n/clear\nnew\n/exit\nunread\n"))
    output = run("chat tiny")
    said = [re.findall(r"\n(\w+)<\|im_end", text) for text, _ in calls[1:]]
    assert said == [["stop"], ["stop", "ok", "more"], ["new"]]
    assert output.stdout.split() == ["ok"] * 3
    assert "the context holds 200" in output.stderr


def test_errors_are_one_line(run, refusal, tmp_path):
    write_folder(tmp_path / "base", template=None)
    assert "No such file" in refusal("generate missing.gguf hi")
    assert "no chat template" in refusal("chat base")
    assert "the context holds 8" in refusal("generate base abcdefghi --context-length 8")
    run("generate base", status=2)


@pytest.mark.slow
def test_the_benchmark(run, tmp_path):
    write_folder(tmp_path / "tiny")
    rates = run("generate tiny --benchmark --json").json["tokens_per_second"]
    assert [*rates] == ["pp200", "tg128"]
    assert min(rates.values()) > 0
