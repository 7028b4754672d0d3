"""A checkpoint from a folder of safetensors, with the JSON files that transformers saves beside them."""

import json
import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from acl import InvalidArgumentError
from acl.llm._checkpoint import (
    ARCHITECTURES,
    FLOAT_TYPES,
    Array,
    Checkpoint,
    Settings,
    Stored,
    positive,
    require_known,
)
from acl.llm._tokenizer import Tokenizer

_INDEX = "model.safetensors.index.json"
FILES = (
    "model*.safetensors",
    _INDEX,
    "config.json",
    "generation_config.json",
    "tokenizer*.json",
    "chat_template.jinja",
)
_NAMES = {
    "embed_tokens": "token_embd",
    "norm": "output_norm",
    "lm_head": "output",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{each}_proj": f"attn_{each}" for each in "qkv"},
    **{f"self_attn.{each}_norm": f"attn_{each}_norm" for each in "qk"},
    **{f"mlp.{each}_proj": f"ffn_{each}" for each in ("gate", "up", "down")},
}


def read_folder(folder: Path) -> Checkpoint:
    config = _json(file := folder / "config.json")
    require_known("architecture", config.get("model_type"), ARCHITECTURES, file)
    require_known("activation", config.get("hidden_act", "silu"), ("silu", "swish"), file)
    number = partial(positive, config, file=file)
    rotary = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if not isinstance(rotary, dict):
        raise InvalidArgumentError(f"{file}: the rotary scaling is {rotary!r:.80}; expected an object")
    rotary = config | rotary
    require_known("rotated part of a head", rotary.get("partial_rotary_factor", 1), (1,), file)

    width, heads, length = map(number, ("hidden_size", "num_attention_heads", "max_position_embeddings"))
    if config.get("use_sliding_window"):  # up to that length, the window hides nothing
        length = min(length, number("sliding_window", default=length))
    settings = Settings(
        layers=number("num_hidden_layers"),
        width=width,
        hidden=number("intermediate_size"),
        heads=heads,
        key_heads=number("num_key_value_heads", default=heads),
        head_size=number("head_dim", default=width // heads),
        context_length=length,
        epsilon=number("rms_norm_eps", default=1e-6, kind=float),
        rotary_base=positive(rotary, "rope_theta", file, 10000, float),
    )
    tensors, is_tied = _tensors(folder), config.get("tie_word_embeddings", False)
    if is_tied and "output.weight" in tensors:  # either may have been left out
        tensors.setdefault("token_embd.weight", tensors.pop("output.weight"))
    elif not is_tied and "output.weight" not in tensors:
        raise InvalidArgumentError(f"{folder} has no lm_head.weight, and config.json does not tie it")
    ends = [each.get("eos_token_id") for each in (config, _json(folder / "generation_config.json", {}))]
    stop = {id for each in ends for id in (each if isinstance(each, list) else [each]) if type(id) is int}
    divisors = _divisors(rotary, settings, file)
    return Checkpoint(
        config["model_type"], settings, tensors, divisors, False, frozenset(stop), partial(_tokenizer, folder)
    )


def _divisors(rotary: dict[str, Any], settings: Settings, file: Path) -> Array | float:
    kind, number = (
        rotary.get("rope_type", rotary.get("type")),
        partial(positive, rotary, file=file, kind=float),
    )
    require_known("rotary scaling", kind, (None, "default", "linear", "llama3"), file)
    if kind != "llama3":
        return number("factor") if kind == "linear" else 1.0
    # Frequencies that turned often within the original context stay, and those that did not are divided.
    turns = number("original_max_position_embeddings") * settings.frequencies / (2 * math.pi)
    stays = np.interp(turns, (number("low_freq_factor"), number("high_freq_factor")), (0, 1))
    return 1 / (stays + (1 - stays) / number("factor"))  # type: ignore[no-any-return]


def _tensors(folder: Path) -> dict[str, Stored]:
    shards = _json(folder / _INDEX, {}).get("weight_map", {"": "model.safetensors"})
    if not isinstance(shards, dict) or any(Path(str(each)).name != each for each in shards.values()):
        raise InvalidArgumentError(f"{folder / _INDEX}: weight_map must give the names of files beside it")
    tensors = {}
    for file in sorted({folder / each for each in shards.values()}):
        if not file.is_file():
            raise InvalidArgumentError(f"{folder} has no {file.name}")
        try:
            safe_open(file, "numpy")  # it checks the header against the size
        except SafetensorError as error:
            raise InvalidArgumentError(f"{file} is cut short or damaged: {error}") from None
        with file.open("rb") as stream:  # the package copies a tensor and keeps its pages, so we map them
            header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
            start = stream.tell()
        for name, each in header.items():
            if name != "__metadata__" and not name.endswith("rotary_emb.inv_freq"):
                require_known(
                    f"type of {name!r:.80}", type := each["dtype"].lower(), tuple(FLOAT_TYPES), file
                )
                tensors[_renamed(name)] = Stored(
                    file, start + each["data_offsets"][0], tuple(each["shape"]), type
                )
    return tensors


def _renamed(name: str) -> str:
    found = re.fullmatch(r"(?:model\.)?(?:layers\.(\d+)\.)?(.+)\.(weight|bias)", name)
    if not found or found[2] not in _NAMES:
        return name
    return f"{f'blk.{found[1]}.' if found[1] else ''}{_NAMES[found[2]]}.{found[3]}"


def _tokenizer(folder: Path) -> Tokenizer:
    if not (file := folder / "tokenizer.json").is_file():
        raise InvalidArgumentError(f"{folder} has no tokenizer.json")
    config, template = _json(folder / "tokenizer_config.json", {}), None
    if (own := folder / "chat_template.jinja").is_file():
        template = _text(own)
    elif isinstance(template := config.get("chat_template"), list):
        template = next(
            (x.get("template") for x in template if isinstance(x, dict) and x.get("name") == "default"), None
        )
    named = {
        key: value.get("content") if isinstance(value, dict) else value
        for key, value in config.items()
        if key.endswith("_token") and isinstance(value, str | dict)
    }
    return Tokenizer(_text(file), template, named, None, file)


def _text(file: Path) -> str:
    data = file.read_bytes()
    return data.decode(json.detect_encoding(data), "replace")


def _json(file: Path, default: dict[str, Any] | None = None) -> dict[str, Any]:
    if not file.is_file():
        if default is None:
            raise InvalidArgumentError(f"{file.parent} has no {file.name}, so is not the folder of a model")
        return default
    try:
        found = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"{file} is not JSON: {error}") from None
    if not isinstance(found, dict):
        raise InvalidArgumentError(f"{file} holds a {type(found).__name__}; expected an object")
    return found
