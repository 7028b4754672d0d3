"""Logits and tokens against a float64 reference. Tests share a length of prompt, and so their kernels."""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import gguf
import numpy as np
import pytest
from llm.tiny import assert_close, assert_greedy, reference, weights_of, write_folder
from safetensors.numpy import load_file, save_file

import acl
from acl.llm import _model
from benchmarks.gguf_files import Type, as_type, converted, save

PROMPT = np.random.default_rng(0).integers(3, 288, 20).tolist()
OTHER = PROMPT[::-1]
slow = pytest.mark.slow


def check(model, folder, **options):
    assert_close(model, model.logits(PROMPT), reference(folder, PROMPT, **options))
    assert_greedy(model, folder, OTHER, list(model.generate(OTHER, 6, stop=())), **options)


def test_llama(model, folder):
    check(model, folder)
    assert model.logits(PROMPT).shape == (len(PROMPT), 288)


@slow
@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize(
    "changes", [{"model_type": "qwen2"}, {"model_type": "qwen3", "head_dim": 32}], ids=str
)
def test_qwen_from_both_formats(ctx, tmp_path, changes, precision):
    folder = write_folder(tmp_path, tie_word_embeddings=False, **changes)
    save(converted(folder, file := tmp_path / "m.gguf", as_type("BF16"), "qwen2"))
    for source in (folder, file):
        check(acl.llm.load(source, context=ctx, precision=precision), folder)


@slow
@pytest.mark.parametrize("name", ["llama", "qwen2", "qwen3"])
def test_the_reference_agrees_with_transformers(tmp_path, name):
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    folder = write_folder(tmp_path, model_type=name, head_dim=32)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(folder).double()
    logits = theirs(torch.tensor([PROMPT])).logits[0].detach()
    np.testing.assert_allclose(logits, reference(folder, PROMPT), atol=1e-4)


@pytest.mark.parametrize(
    "type", ["BF16", *(pytest.param(x, marks=slow) for x in ("F32", "F16", "Q8_0", "Q4_0"))]
)
def test_a_gguf_file_gives_the_result_of_its_decoded_weights(ctx, folder, tmp_path, type):
    save(converted(folder, file := tmp_path / "m.gguf", as_type(type)))
    check(acl.llm.load(file, context=ctx), folder, weights=weights_of(folder, file))


@slow
def test_each_tensor_may_have_its_own_type(ctx, tmp_path):
    """As in a Q4_K_M file. The gguf package cannot make K types, so these are random bytes."""
    folder, random = write_folder(tmp_path, hidden_size=256, intermediate_size=256), np.random.default_rng(0)

    def encode(name, values):
        if name == "blk.1.ffn_up.weight":
            return as_type("Q5_0")(name, values)
        type = Type.Q6_K if name in ("token_embd.weight", "blk.0.attn_v.weight") else Type.Q4_K
        blocks = random.integers(0, 256, (len(values), gguf.GGML_QUANT_SIZES[type][1]), np.uint8)
        blocks.view(np.float16)[:, slice(-1, None) if type == Type.Q6_K else slice(2)] = (
            [5e-5] if type == Type.Q6_K else [2e-4, 15e-4]
        )
        return blocks, type

    save(converted(folder, file := tmp_path / "m.gguf", encode))
    check(acl.llm.load(file, context=ctx), folder, weights=weights_of(folder, file))


@slow
def test_quantising_at_load_equals_a_file_of_that_type(ctx, folder, tmp_path):
    save(converted(folder, file := tmp_path / "m.gguf", as_type("Q8_0")))
    check(acl.llm.load(folder, context=ctx, quantize="q8_0"), folder, weights=weights_of(folder, file))


@slow
@pytest.mark.parametrize("unquantised", ["attn_q", "attn_k"])
def test_quantising_a_file_that_is_partly_quantised(ctx, folder, tmp_path, unquantised):
    def encode(name, values):
        return as_type("BF16" if unquantised in name else "Q8_0")(name, values)

    save(converted(folder, mixed := tmp_path / "mixed.gguf", encode))
    save(converted(folder, file := tmp_path / "m.gguf", as_type("Q8_0")))
    check(acl.llm.load(mixed, context=ctx, quantize="q8_0"), folder, weights=weights_of(folder, file))


def test_a_split_file_opens_by_any_of_its_parts(ctx, folder, tmp_path):
    save(converted(folder, tmp_path / "m.gguf", as_type("BF16"), split_max_tensors=8))
    first, second, last = sorted(tmp_path.iterdir())
    model = acl.llm.load(second, context=ctx)
    assert_close(model, model.logits(PROMPT), reference(folder, PROMPT))
    last.unlink()
    with pytest.raises(ValueError, match=f"{last.name} is missing"):
        acl.llm.load(first, context=ctx)


def test_rotary_scaling(ctx, tmp_path):
    scaling = {
        "factor": 8,
        "low_freq_factor": 1,
        "high_freq_factor": 4,
        "original_max_position_embeddings": 40,
    }
    turns = 40 * 500 ** (-np.arange(8) / 8) / (2 * math.pi)
    smooth = np.clip((turns - 1) / 3, 0, 1)
    for kind, divisors in {"linear": 8, "llama3": 1 / (smooth + (1 - smooth) / 8)}.items():
        folder = write_folder(tmp_path / kind, rope_scaling={"rope_type": kind, **scaling})
        writer = converted(folder, file := tmp_path / f"{kind}.gguf", as_type("BF16"))
        if kind == "linear":
            writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
            writer.add_rope_scaling_factor(8)
        else:
            writer.add_tensor("rope_freqs.weight", divisors.astype(np.float32))
        save(writer)
        for model in (acl.llm.load(each, context=ctx) for each in (folder, file)):
            assert_close(model, model.logits(PROMPT), reference(folder, PROMPT, divisors=divisors))


def test_only_what_is_new_is_read(model, folder):
    model.reset()
    before, first = model.tokens_read, list(model.generate(PROMPT, 5, stop=()))
    longer = [*PROMPT, *first[:2], *OTHER]
    assert_greedy(model, folder, longer, list(model.generate(longer, 5, stop=())))
    assert model.tokens_read - before == len(PROMPT) + len(OTHER)


@slow
def test_a_long_prompt_goes_in_chunks_of_any_length(model, folder, monkeypatch):
    monkeypatch.setattr(_model, "_CHUNK", {True: 64, False: 64})
    for length in (1, 2, 65, 130, 200):
        ids = (PROMPT * 10)[:length]
        assert_close(model, model.logits(ids), reference(folder, ids))


def test_it_ends_at_a_stop_token_and_when_the_context_is_full(model, folder):
    tokens = list(model.generate(PROMPT, stop=()))
    assert len(PROMPT) + len(tokens) == model.context_length + 1
    assert_greedy(model, folder, PROMPT, tokens)
    model.reset()
    for stop in [tokens[3]], iter([tokens[3]]):
        assert list(model.generate(PROMPT, stop=stop)) == tokens[: tokens.index(tokens[3])]
    assert (model.stop_tokens, list(model.generate(PROMPT, 0))) == ({2}, [])


@slow
def test_generators_and_threads_take_turns(model, folder):
    pairs = list(zip(*(model.generate(each, 4, stop=()) for each in (PROMPT, OTHER)), strict=True))
    with ThreadPoolExecutor() as pool:
        threaded = list(pool.map(lambda ids: list(model.generate(ids, 4, stop=())), (PROMPT, OTHER)))
    for prompt, tokens in zip(
        (PROMPT, OTHER) * 2, (*map(list, zip(*pairs, strict=True)), *threaded), strict=True
    ):
        assert_greedy(model, folder, prompt, tokens)


@pytest.mark.parametrize("taken", [1, 2, 3])
@pytest.mark.parametrize("is_abandoned", [False, True])
def test_a_sequence_goes_on_from_wherever_its_generator_ended(model, folder, taken, is_abandoned):
    """The cache holds a token only if a step has read it, and the first and last are not read ahead."""
    model.logits(OTHER)
    tokens = model.generate(PROMPT, None if is_abandoned else taken, stop=())
    longer = [*PROMPT, *islice(tokens, taken), *OTHER]
    assert_greedy(model, folder, longer, list(model.generate(longer, 3, stop=())))


def test_logits_that_are_not_numbers_are_an_error(ctx, tmp_path):
    weights = load_file(file := write_folder(tmp_path) / "model.safetensors")
    weights["model.layers.1.mlp.up_proj.weight"][0, 0] = np.nan
    save_file(weights, file)
    model = acl.llm.load(tmp_path, context=ctx)
    for use in (model.logits, lambda ids: list(model.generate(ids, 3))):
        with pytest.raises(acl.RangeError, match="not finite"):
            use(PROMPT)


def test_closing_frees_the_memory(fresh, folder):
    with acl.llm.load(folder, context=fresh) as model:
        assert fresh.memory_used > 150_000
    assert fresh.memory_used == 0
    with pytest.raises(acl.InvalidStateError, match="closed"):
        model.logits([1])


@pytest.mark.parametrize(
    ("ids", "options", "message"),
    [
        ([], {}, "empty"),
        ("hello", {}, "encode"),
        ([288], {}, "288 is no id"),
        ([-1], {}, "-1 is no id"),
        ([1.0], {}, "1.0 is no id"),
        ([1] * 201, {}, "201 tokens, and the context holds 200"),
        ([1], {"max_tokens": -1}, "max_tokens"),
        ([1], {"temperature": math.nan}, "temperature"),
        ([1], {"top_p": 1.5}, "top_p"),
        ([1], {"top_k": 0.5}, "top_k"),
        ([1], {"repetition_penalty": 0}, "repetition_penalty"),
        ([1], {"stop": "end"}, "stop"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(model, ids, options, message):
    with pytest.raises(acl.InvalidArgumentError, match=message):
        model.generate(ids, **options)
