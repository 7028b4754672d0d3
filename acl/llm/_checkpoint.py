"""What a model's files say, in one form for both formats. Tensors go by their names in GGUF."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType

from acl import DataType, InvalidArgumentError, UnsupportedConfigError
from acl.llm._tokenizer import Tokenizer

Array: TypeAlias = np.ndarray[Any, Any]

ARCHITECTURES = "llama", "qwen2", "qwen3"
FLOAT_TYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
QUANTIZED_TYPES = "q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "iq4_nl", "q4_k", "q5_k", "q6_k"
_MOST = (1 << 31) - 1


@dataclass(frozen=True)
class Stored:
    """A tensor in a file. `type` is GGUF's name, in lower case."""

    file: Path
    offset: int
    shape: tuple[int, ...]
    type: str

    @property
    def nbytes(self) -> int:
        return bytes_of(self.shape, self.type)

    def mapped(self) -> Array:
        """Floats, or the bytes of each row. Its pages leave memory when it is dropped."""
        raw = np.memmap(self.file, np.uint8, "r", self.offset, (self.nbytes,))
        dtype = DataType(FLOAT_TYPES.get(self.type, "uint8")).numpy
        return raw.view(dtype, np.ndarray).reshape(*self.shape[:-1], -1)


class Settings(NamedTuple):
    layers: int
    width: int
    hidden: int
    heads: int
    key_heads: int
    head_size: int
    context_length: int
    epsilon: float
    rotary_base: float

    @property
    def frequencies(self) -> Array:
        """How far each pair of a head turns from one position to the next, before any scaling."""
        return self.rotary_base ** -(np.arange(0, self.head_size, 2) / self.head_size)


@dataclass(frozen=True)
class Checkpoint:
    architecture: str
    settings: Settings
    tensors: Mapping[str, Stored]
    rotary_divisors: Array | float  # of each frequency
    pairs_neighbours: bool  # rows 2i and 2i + 1 of a head turn together, rather than its two halves
    stop: frozenset[int]
    tokenizer: Callable[[], Tokenizer]


def bytes_of(shape: tuple[int, ...], type: str) -> int:
    block, size = GGML_QUANT_SIZES[GGMLQuantizationType[type.upper()]]
    return math.prod(shape) // block * size


def require_known(what: str, given: object, known: tuple[object, ...], file: Path) -> None:
    if given not in known:
        names = ", ".join(str(each) for each in known if each is not None)
        raise UnsupportedConfigError(f"{file}: the {what} is {given!r:.80}; acl supports {names}")


def positive(
    values: Mapping[str, Any], key: str, file: Path, default: float | None = None, kind: type = int
) -> Any:
    value = default if values.get(key) is None else values[key]
    if value is None:
        raise InvalidArgumentError(f"{file} does not give {key}")
    if type(value) not in (int, kind) or not 0 < value <= (_MOST if kind is int else 1e30):
        wanted = "a whole number from 1 to 2^31 - 1" if kind is int else "a number above 0"
        raise InvalidArgumentError(f"{file}: {key} is {value!r:.80}; expected {wanted}")
    return value
