"""Small seeded models on the disk, and a float64 reference that reads the same files."""

import json

import gguf
import ml_dtypes
import numpy as np
from safetensors.numpy import load_file, save_file

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CONFIG = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 200,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
    "tie_word_embeddings": True,
    "vocab_size": 288,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
CONTROL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
_MERGES = ["h e", "Ġ t", "Ġt he", "l l", "he ll", "1 2", "12 3", "Ċ Ċ", "Ġ Ġ", "' s"]


def byte_level(use_regex=True):
    return {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": use_regex}


def tokenizer_json():
    plain = [x for x in range(256) if 32 < x < 127 or (x > 160 and x != 173)]
    alphabet = [*map(chr, plain), *(chr(256 + at) for at in range(256 - len(plain)))]
    tokens = [*CONTROL, *alphabet, *(each.replace(" ", "") for each in _MERGES)]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    digits = {"type": "Digits", "individual_digits": True}
    return {
        "version": "1.0",
        "added_tokens": [{"id": id, "content": x, "special": True, **flags} for id, x in enumerate(CONTROL)],
        "model": {"type": "BPE", "vocab": {x: id for id, x in enumerate(tokens)}, "merges": _MERGES},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [digits, byte_level()]},
        "decoder": byte_level(),
    }


def write_folder(folder, template=TEMPLATE, **changes):
    config, random = CONFIG | changes, np.random.default_rng(0)
    width, hidden = config["hidden_size"], config["intermediate_size"]
    size = config.get("head_dim", width // config["num_attention_heads"])
    queries, keys = size * config["num_attention_heads"], size * config["num_key_value_heads"]
    layer = {"input_layernorm.weight": (width,), "post_attention_layernorm.weight": (width,)}
    for name, rows in {"q": queries, "k": keys, "v": keys}.items():
        layer[f"self_attn.{name}_proj.weight"] = rows, width
        layer |= {f"self_attn.{name}_proj.bias": (rows,)} if config["model_type"] == "qwen2" else {}
        layer |= (
            {f"self_attn.{name}_norm.weight": (size,)}
            if config["model_type"] == "qwen3" and name != "v"
            else {}
        )
    layer |= {"self_attn.o_proj.weight": (width, queries), "mlp.down_proj.weight": (width, hidden)}
    layer |= {"mlp.gate_proj.weight": (hidden, width), "mlp.up_proj.weight": (hidden, width)}
    shapes = {"model.embed_tokens.weight": (config["vocab_size"], width), "model.norm.weight": (width,)}
    shapes |= {} if config["tie_word_embeddings"] else {"lm_head.weight": (config["vocab_size"], width)}
    for number in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{number}.{name}": shape for name, shape in layer.items()}

    def values(shape):
        noise = random.standard_normal(shape, np.float32)
        return (1 + noise / 3 if len(shape) == 1 else 1.5 * noise / shape[1] ** 0.5).astype(
            ml_dtypes.bfloat16
        )

    folder.mkdir(exist_ok=True)
    save_file(
        {name: values(shape) for name, shape in shapes.items()},
        folder / "model.safetensors",
        {"format": "pt"},
    )
    files = {"config": config, "tokenizer": tokenizer_json(), "tokenizer_config": {"chat_template": template}}
    for name, contents in files.items():
        (folder / f"{name}.json").write_text(json.dumps(contents))
    return folder


def weights_of(folder, file=None):
    """By their names in the folder. With a GGUF file, they are what that decodes to."""
    weights = {
        name: each.astype(np.float32) for name, each in load_file(folder / "model.safetensors").items()
    }
    if file is None:
        return weights
    config = json.loads((folder / "config.json").read_text())
    names = gguf.get_tensor_name_map(
        gguf.MODEL_ARCH[config["model_type"].upper()], config["num_hidden_layers"]
    )
    stored = {each.name: each for each in gguf.GGUFReader(file).tensors}
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, old in weights.items():
        found = stored[names.get_name(name, (".weight", ".bias"))]
        values = gguf.quants.dequantize(np.asarray(found.data), found.tensor_type)
        if config["model_type"] == "llama" and (count := heads.get(name.split(".")[-2])):
            values = values.reshape(count, -1, 2, *old.shape[1:]).swapaxes(1, 2)
        weights[name] = values.reshape(old.shape)
    return weights


def reference(folder, ids, weights=None, divisors=1):
    config, weights = json.loads((folder / "config.json").read_text()), weights or weights_of(folder)
    heads, key_heads, n = config["num_attention_heads"], config["num_key_value_heads"], len(ids)

    def norm(x, name):
        return (
            x / np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"]) * weights[f"{name}.weight"]
        )

    def linear(x, name):
        return x @ weights[f"{name}.weight"].astype(float).T + weights.get(f"{name}.bias", 0)

    def turned(x, name):
        x = norm(x, name) if f"{name}.weight" in weights else x
        a, b = np.split(x, 2, -1)
        half = a.shape[-1]
        angles = np.arange(n)[:, None, None] * config["rope_theta"] ** (-np.arange(half) / half) / divisors
        z = (a + 1j * b) * np.exp(1j * angles)
        return np.concatenate([z.real, z.imag], -1)

    x = weights["model.embed_tokens.weight"][list(ids)].astype(float)
    for number in range(config["num_hidden_layers"]):
        layer = f"model.layers.{number}"
        h, part = norm(x, f"{layer}.input_layernorm"), f"{layer}.self_attn"
        q = turned(linear(h, f"{part}.q_proj").reshape(n, heads, -1), f"{part}.q_norm")
        k = turned(linear(h, f"{part}.k_proj").reshape(n, key_heads, -1), f"{part}.k_norm")
        k, v = (
            np.repeat(x, heads // key_heads, 1) for x in (k, linear(h, f"{part}.v_proj").reshape(k.shape))
        )
        scores = np.where(
            np.tri(n, dtype=bool), np.einsum("ihd,jhd->hij", q, k) / q.shape[-1] ** 0.5, -np.inf
        )
        p = np.exp(scores - scores.max(-1, keepdims=True))
        x = x + linear(
            np.einsum("hij,jhd->ihd", p / p.sum(-1, keepdims=True), v).reshape(n, -1), f"{part}.o_proj"
        )
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate = linear(h, f"{layer}.mlp.gate_proj")
        x = x + linear(
            gate / (1 + np.exp(-gate)) * linear(h, f"{layer}.mlp.up_proj"), f"{layer}.mlp.down_proj"
        )
    return linear(norm(x, "model.norm"), "lm_head" if "lm_head.weight" in weights else "model.embed_tokens")


def assert_close(model, logits, expected):
    """Relative to the largest logit."""
    bound = 1e-2 if model.precision == "f16" else 1e-4
    np.testing.assert_allclose(logits, expected, rtol=0, atol=bound * np.abs(expected).max())


def assert_greedy(model, folder, prompt, tokens, **options):
    """Each token is the best that the reference gives after those before, or as good to within rounding."""
    logits = reference(folder, [*prompt, *tokens[:-1]], **options)[len(prompt) - 1 :]
    assert_close(model, logits[np.arange(len(tokens)), tokens], logits.max(1))
