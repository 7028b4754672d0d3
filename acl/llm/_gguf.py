"""A checkpoint from a GGUF file, or from the parts of a split one."""

import re
from pathlib import Path
from typing import Any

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
from acl.llm._gguf_header import read_header
from acl.llm._vocabulary import Vocabulary

PART = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")


def read_gguf(file: Path) -> Checkpoint:
    values, tensors = _all_parts(file)
    require_known("architecture", name := values.get("general.architecture"), ARCHITECTURES, file)
    own = {key.removeprefix(f"{name}."): value for key, value in values.items() if key.startswith(f"{name}.")}

    def number(key: str, default: float | None = None, kind: type = int) -> Any:
        return positive(values, f"{name}.{key}", file, default, kind)

    width, heads = number("embedding_length"), number("attention.head_count")
    settings = Settings(
        layers=number("block_count"),
        width=width,
        hidden=number("feed_forward_length"),
        heads=heads,
        key_heads=number("attention.head_count_kv", heads),
        head_size=(size := number("attention.key_length", width // heads)),
        context_length=number("context_length"),
        epsilon=number("attention.layer_norm_rms_epsilon", kind=float),
        rotary_base=number("rope.freq_base", 10000, float),
    )
    require_known("number of experts", own.get("expert_count", 0), (0,), file)
    require_known("rotated part of a head", own.get("rope.dimension_count", size), (size,), file)
    require_known("rotary scaling", scaling := own.get("rope.scaling.type"), (None, "none", "linear"), file)
    divisors: Array | float = 1.0
    for key in ("rope.scaling.factor", "rope.scale_linear") if scaling != "none" else ():
        divisors = number(key, kind=float) if own.get(key) else divisors
    if (listed := tensors.pop("rope_freqs.weight", None)) is not None:
        if listed.shape != (size // 2,) or listed.type not in FLOAT_TYPES:
            raise InvalidArgumentError(f"{file}: rope_freqs.weight is not {size // 2} floats")
        divisors = divisors * listed.mapped().astype(float)
    vocabulary = Vocabulary(values, file)
    return Checkpoint(
        str(name), settings, tensors, divisors, name == "llama", vocabulary.stop, vocabulary.tokenizer
    )


def _all_parts(file: Path) -> tuple[dict[str, Any], dict[str, Stored]]:
    """Only the first part has the values."""
    values, tensors = read_header(file)
    if (count := values.get("split.count") or 1) == 1:
        return values, tensors
    if not (found := PART.search(file.name)) or int(found[1]) != count:
        raise InvalidArgumentError(
            f"{file} is one of {count!r:.20} parts, so its name must end as in -00001-of-00003.gguf"
        )
    tensors = {}
    for number in range(count, 0, -1):
        part = file.with_name(PART.sub(f"-{number:05}-of-{count:05}.gguf", file.name))
        if not part.is_file():
            raise InvalidArgumentError(f"{file} is one of {count} parts, and {part.name} is missing")
        values, more = read_header(part)
        tensors |= more
    return values, tensors
