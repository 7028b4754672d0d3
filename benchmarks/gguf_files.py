"""Writes a folder of safetensors as a GGUF file, as llama.cpp's converter does for Llama and Qwen.

    python -m benchmarks.gguf_files FOLDER FILE.gguf [TYPE]

TYPE is one that the gguf package can make, such as F16, Q8_0 or Q4_0. Embeddings that are quantised are Q8_0.
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (gives NumPy bfloat16)
import numpy as np
from safetensors.numpy import load_file

Type = gguf.GGMLQuantizationType
_KEYS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.value_length": "head_dim",
}


def converted(folder: Path, file: Path, encode: Any, pre: str = "smollm", **options: Any) -> gguf.GGUFWriter:
    """A writer with everything added. `encode(name, floats)` gives a matrix's array and type."""
    config = json.loads((folder / "config.json").read_text())
    name = config["model_type"]
    writer = gguf.GGUFWriter(file, name, **options)
    for key, source in _KEYS.items():
        if source in config:
            writer.add_uint32(f"{name}.{key}", config[source])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    _add_tokenizer(writer, folder, config, pre)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[name.upper()], config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for source, values in load_file(folder / "model.safetensors").items():
        values, target = values.astype(np.float32), names.get_name(source, (".weight", ".bias"))
        if name == "llama" and (count := heads.get(source.split(".")[-2])):
            values = values.reshape(count, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
        data, type = (values, Type.F32) if values.ndim == 1 else encode(target, values)
        writer.add_tensor(target, data, raw_dtype=type)
    return writer


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any], pre: str) -> None:
    definition = json.loads((folder / "tokenizer.json").read_text())
    tokens = [(f"[PAD{id}]", gguf.TokenType.UNUSED) for id in range(config["vocab_size"])]
    for text, id in definition["model"]["vocab"].items():
        tokens[id] = text, gguf.TokenType.NORMAL
    for each in definition["added_tokens"]:
        tokens[each["id"]] = each["content"], gguf.TokenType["CONTROL" if each["special"] else "USER_DEFINED"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([int(type) for _, type in tokens])
    writer.add_token_merges([x if isinstance(x, str) else " ".join(x) for x in definition["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    if template := json.loads((folder / "tokenizer_config.json").read_text()).get("chat_template"):
        writer.add_chat_template(template)


def as_type(wanted: str) -> Any:
    def encode(name: str, values: Any) -> tuple[Any, Type]:
        type = Type["Q8_0" if wanted.startswith("Q") and not name.startswith("blk.") else wanted]
        return gguf.quants.quantize(values, type), type

    return encode


def save(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    save(converted(Path(sys.argv[1]), Path(sys.argv[2]), as_type((*sys.argv, "F16")[3].upper())))
