"""Files as people save them, and the errors for those that cannot be used."""

import json
import struct
from contextlib import suppress
from dataclasses import replace

import gguf
import numpy as np
import pytest
from llm.tiny import write_folder
from safetensors.numpy import load_file, save_file

import acl
from acl.llm._source import read_checkpoint
from acl.llm._weights import require_tensors
from benchmarks.gguf_files import as_type, converted, save


@pytest.fixture
def refused(fresh):
    def refused(source, message, error=acl.AclError, **options):
        with pytest.raises(error, match=message):
            acl.llm.load(source, context=fresh, **options)
        assert fresh.memory_used + fresh.memory_pooled == 0

    return refused


@pytest.fixture
def file(folder, tmp_path):
    save(converted(folder, tmp_path / "m.gguf", as_type("Q8_0")))
    return tmp_path / "m.gguf"


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("general.architecture", "gemma3", "architecture is 'gemma3'; acl supports llama, qwen2, qwen3"),
        ("tokenizer.ggml.pre", "tekken", "pre-tokenizer is 'tekken'"),
        ("tokenizer.ggml.model", "bert", "kind of tokenizer is 'bert'"),
        ("llama.rope.scaling.type", "yarn", "rotary scaling is 'yarn'"),
        ("llama.rope.dimension_count", 8, "rotated part of a head is 8"),
        ("llama.expert_count", 8, "number of experts is 8"),
        ("llama.block_count", 2_000_000_000, r"no tensor blk\.2\."),
        ("llama.block_count", 1, "tensors that its architecture does not use"),
        ("llama.attention.head_count", 0, "head_count is 0"),
        ("llama.attention.head_count_kv", 3, "must divide"),
        ("llama.embedding_length", "wide", "embedding_length is 'wide'"),
        ("llama.feed_forward_length", 128, r"ffn_down\.weight is q8_0 \(64, 96\)"),
    ],
)
def test_a_gguf_value_that_cannot_be_honoured(refused, folder, tmp_path, key, value, message):
    writer = converted(folder, file := tmp_path / "m.gguf", as_type("Q8_0"))
    writer.kv_data[0].pop(key, None)
    writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    save(writer)
    refused(file, message)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "architecture is 'gpt2'"),
        ({"model_type": "qwen3"}, "no tensor blk.0.attn_q_norm"),
        ({"hidden_act": "gelu"}, "activation is 'gelu'"),
        ({"rope_scaling": {"type": "dynamic"}}, "rotary scaling is 'dynamic'"),
        ({"rope_parameters": {"rope_type": "linear"}}, "does not give factor"),
        ({"tie_word_embeddings": False}, "no lm_head"),
        ({"num_hidden_layers": 2.5}, "num_hidden_layers is 2.5"),
    ],
)
def test_a_config_that_cannot_be_honoured(refused, tmp_path, changes, message):
    config = write_folder(tmp_path) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    refused(tmp_path, message)


def test_an_unknown_type_of_tensor(refused, folder, tmp_path):
    save(converted(folder, file := tmp_path / "m.gguf", as_type("MXFP4")))
    refused(file, "type of '.*weight' is 'mxfp4'", acl.UnsupportedConfigError)


def test_files_that_are_cut_short(refused, file, tmp_path):
    weights = write_folder(tmp_path / "folder") / "model.safetensors"
    for cut, source in ((file, file), (weights, weights.parent)):
        whole = cut.read_bytes()
        for size in (4, 30, 1000, len(whole) - 100):
            cut.write_bytes(whole[:size])
            refused(source, "cut short")
    file.write_bytes(b"")
    refused(file, "not a GGUF file")


@pytest.mark.parametrize(("at", "what"), [(8, "tensors"), (16, "values")])
def test_counts_that_the_file_cannot_hold(refused, file, at, what):
    struct.pack_into("<Q", data := bytearray(file.read_bytes()), at, 1 << 60)
    file.write_bytes(data)
    refused(file, f"counts 1,152,921,504,606,846,976 {what}")


def test_a_damaged_header_gives_only_our_errors(file):
    whole, random, refusals = file.read_bytes(), np.random.default_rng(0), 0
    header = gguf.GGUFReader(file).data_offset
    for _ in range(300):
        data = bytearray(whole)
        data[random.integers(random.choice([600, header]))] = random.choice([0, 1, 8, 9, 255])
        file.write_bytes(data)
        refusals += 1
        with suppress(acl.AclError):
            require_tensors(checkpoint := read_checkpoint(file))
            checkpoint.tokenizer()
            refusals -= 1
    assert 50 < refusals < 300


def test_a_model_that_is_too_large_names_both_sizes(refused, fresh, folder, monkeypatch):
    monkeypatch.setattr(fresh, "_info", replace(fresh.device, global_memory=105_000))
    refused(folder, r"needs 0\.\d MB .* has 0\.1 MB", acl.OutOfMemoryError)


def test_bad_options(refused, folder):
    refused(folder, "quantize is 'q3'", quantize="q3")
    refused(folder, "precision is 'int8'", precision="int8")
    refused(folder, "takes 1 to 200", context_length=201)


def test_a_slip_in_a_path_is_not_sent_to_the_hub(refused, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *given, **named: pytest.fail("it was"))
    (tmp_path / "models").mkdir()
    for name in ("m.gguf", "other/m.gguf", "models/llama", "./a/b", "/no/such"):
        refused(name, "No such file", FileNotFoundError)
    refused("models", "has no config.json")


def test_a_name_on_the_hub(folder, file, monkeypatch):
    places = {"owner/model": folder, "owner/model-GGUF": file.parent}
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, allow_patterns: places[name])
    assert read_checkpoint("owner/model").tensors["token_embd.weight"].type == "bf16"
    assert read_checkpoint("owner/model-GGUF/m.gguf").tensors["token_embd.weight"].type == "q8_0"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_shards_and_files_from_an_editor(refused, folder, tmp_path, encoding):
    weights = load_file(whole := write_folder(tmp_path) / "model.safetensors")
    whole.unlink()
    shards = {name: f"model-{at % 2}.safetensors" for at, name in enumerate(weights)}
    for shard in set(shards.values()):
        save_file({name: each for name, each in weights.items() if shards[name] == shard}, tmp_path / shard)
    (index := tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [0, 5]}')
    for each in tmp_path.glob("*.json"):
        each.write_text(json.dumps(json.loads(each.read_text()), indent=1), encoding, newline="\r\n")
    ours, plain = read_checkpoint(tmp_path), read_checkpoint(folder)
    assert (ours.settings, ours.stop) == (plain.settings, {0, 2, 5})
    assert all(np.array_equal(ours.tensors[name].mapped(), x.mapped()) for name, x in plain.tensors.items())
    assert ours.tokenizer().encode("hello é") == plain.tokenizer().encode("hello é")
    index.write_text(json.dumps({"weight_map": {"a": "../model.safetensors"}}))
    refused(tmp_path, "files beside it")
