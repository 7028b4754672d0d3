"""Checks a checkpoint's tensors against its settings and the device, and then sends them there one by one."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

import acl
from acl.llm._checkpoint import FLOAT_TYPES, Array, Checkpoint, Stored, bytes_of
from acl.llm._network import Layer, Linear, Network

_PIECE_BYTES = 8 << 20
_EMBEDDINGS = "token_embd.weight", "output.weight"


def require_tensors(checkpoint: Checkpoint) -> None:
    """Every tensor that the architecture needs is there in its shape, and there is no other."""
    s, left = checkpoint.settings, dict(checkpoint.tensors)
    if s.heads % s.key_heads or s.head_size % 2:
        raise acl.InvalidArgumentError(
            f"the model has {s.heads} heads of {s.head_size}, and {s.key_heads} for keys; "
            "the size must be even, and the second count must divide the first"
        )

    def take(name: str, *shape: int, optional: bool = False) -> None:
        if (found := left.pop(name, None)) is None:
            if not optional:
                raise acl.InvalidArgumentError(f"the model has no tensor {name}")
        elif found.shape != shape or 0 in shape or (len(shape) == 1 and found.type not in FLOAT_TYPES):
            raise acl.InvalidArgumentError(
                f"{found.file}: {name} is {found.type} {found.shape}, but the settings give it {shape}"
            )

    vocabulary = (*left[_EMBEDDINGS[0]].shape, 0)[0] if _EMBEDDINGS[0] in left else 0
    take(_EMBEDDINGS[0], vocabulary, s.width)
    take(_EMBEDDINGS[1], vocabulary, s.width, optional=True)
    take("output_norm.weight", s.width)
    queries, keys = s.heads * s.head_size, s.key_heads * s.head_size
    matrices = {"attn_q": (queries, s.width), "attn_k": (keys, s.width), "attn_v": (keys, s.width)}
    matrices |= {"attn_output": (s.width, queries), "ffn_down": (s.width, s.hidden)}
    matrices |= {"ffn_gate": (s.hidden, s.width), "ffn_up": (s.hidden, s.width)}
    for layer in range(s.layers):
        for name, shape in matrices.items():
            take(f"blk.{layer}.{name}.weight", *shape)
            take(f"blk.{layer}.{name}.bias", shape[0], optional=True)
        for name in ("attn_norm", "ffn_norm"):
            take(f"blk.{layer}.{name}.weight", s.width)
        for name in ("attn_q_norm", "attn_k_norm"):
            take(f"blk.{layer}.{name}.weight", s.head_size, optional=checkpoint.architecture != "qwen3")
    if left:
        raise acl.UnsupportedConfigError(
            f"the model has tensors that its architecture does not use, such as {next(iter(left))!r:.80}"
        )


class Loader:
    """`dtype` is that of the cache, and of what is multiplied by the weights."""

    def __init__(
        self, checkpoint: Checkpoint, context: Any, dtype: str, length: int, quantize: str | None
    ) -> None:
        self._checkpoint, self._context, self._dtype, self._quantize = checkpoint, context, dtype, quantize
        s = checkpoint.settings
        self._cache = acl.TensorDescriptor((2 * s.key_heads, length, s.head_size), dtype)
        self._done, self._total = 0, sum(each.nbytes for each in checkpoint.tensors.values())
        self._progress: Callable[[int, int], object] | None = None

    def require_room(self) -> None:
        device, tensors, length = self._context.device, self._checkpoint.tensors, self._cache.shape[1]
        sizes = [bytes_of(each.shape, self._type(name)) for name, each in tensors.items()]
        cache = self._cache.nbytes * self._checkpoint.settings.layers
        if sum(sizes) + cache > device.global_memory:
            raise acl.OutOfMemoryError(
                f"the model needs {_size(sum(sizes) + cache)} ({_size(sum(sizes))} of weights, and "
                f"{_size(cache)} for a context of {length:,} tokens), and {device.name} has "
                f"{_size(device.global_memory)}; quantise it, or ask for a shorter context"
            )
        if (largest := max(*sizes, self._cache.nbytes)) > device.max_allocation:
            raise acl.OutOfMemoryError(
                f"the model has a tensor of {_size(largest)}, "
                f"and {device.name} allows {_size(device.max_allocation)} for one"
            )

    def network(self, progress: Callable[[int, int], object] | None) -> Network:
        self._progress, tensors, s = progress, self._checkpoint.tensors, self._checkpoint.settings
        tables = [self._matrix([name]) for name in _EMBEDDINGS if name in tensors]
        angles = np.outer(np.arange(self._cache.shape[1]), s.frequencies / self._checkpoint.rotary_divisors)
        turns = np.stack([np.cos(angles), -(sines := np.sin(angles)), sines], 1)
        layers = [self._layer(f"blk.{number}.") for number in range(s.layers)]
        norm = self._vector(["output_norm.weight"])
        return Network(tables[0], layers, norm, tables[-1], self._context.tensor(turns, "float32"))

    def _layer(self, prefix: str) -> Layer:
        def linears(*names: str) -> Linear:
            return self._linear([prefix + each for each in names])

        def vector(name: str) -> Any:
            return self._vector([f"{prefix}{name}.weight"])

        return Layer(
            attention_norm=vector("attn_norm"),
            attention_in=linears("attn_q", "attn_k", "attn_v"),
            query_norm=vector("attn_q_norm"),
            key_norm=vector("attn_k_norm"),
            attention_out=linears("attn_output"),
            mlp_norm=vector("ffn_norm"),
            mlp_in=linears("ffn_gate", "ffn_up"),
            mlp_out=linears("ffn_down"),
            cache=self._context.create_tensor(self._cache),
        )

    def _linear(self, names: Sequence[str]) -> Linear:
        """Matrices of one type become one, which saves launches. Floats cannot join a file's blocks."""

        def form(name: str) -> tuple[str, bool]:
            return self._type(name), self._checkpoint.tensors[name].type in FLOAT_TYPES

        run = list(next(groupby(names, lambda each: form(f"{each}.weight")))[1])
        weight, bias = self._matrix([f"{x}.weight" for x in run]), self._vector([f"{x}.bias" for x in run])
        return Linear(weight, bias, self._linear(rest) if (rest := names[len(run) :]) else None)

    def _vector(self, names: Sequence[str]) -> Any:
        """None if the model has none of them. A bias that is missing among others is zeros."""
        tensors = self._checkpoint.tensors
        if not any(name in tensors for name in names):
            return None
        parts = [
            self._rows(name) if name in tensors else np.zeros(tensors[f"{name[:-4]}weight"].shape[0])
            for name in names
        ]
        return self._context.tensor(np.concatenate([each.astype(np.float32) for each in parts]))

    def _matrix(self, names: Sequence[str]) -> Any:
        stored, type = [self._checkpoint.tensors[name] for name in names], self._type(names[0])
        shape = sum(each.shape[0] for each in stored), stored[0].shape[1]
        if stored[0].type not in FLOAT_TYPES:
            data = self._rows(names[0]) if len(names) == 1 else np.concatenate([*map(self._rows, names)])
            return acl.QuantizedTensor.from_gguf(self._context, data, type, shape)
        floats = FLOAT_TYPES.get(type) or FLOAT_TYPES[stored[0].type]
        tensor, done = self._context.create_tensor(acl.TensorDescriptor(shape, floats)), 0
        for name in names:
            for piece in _pieces(self._rows(name)):
                tensor[done : done + len(piece)] = piece
                done += len(piece)
        return tensor if type in FLOAT_TYPES else acl.quantize(tensor, type)

    def _rows(self, name: str) -> Array:
        """In the order in which the halves of a head turn together."""
        stored: Stored = self._checkpoint.tensors[name]
        rows, size = stored.mapped(), self._checkpoint.settings.head_size
        self._done += stored.nbytes
        if self._progress is not None:
            self._progress(self._done, self._total)
        if self._checkpoint.pairs_neighbours and name.split(".")[-2].startswith(("attn_q", "attn_k")):
            return rows[np.arange(len(rows)).reshape(-1, size // 2, 2).swapaxes(1, 2).reshape(-1)]
        return rows

    def _type(self, name: str) -> str:
        """What the tensor is kept as."""
        stored = self._checkpoint.tensors[name]
        if len(stored.shape) == 1:
            return "f32"
        if stored.type not in FLOAT_TYPES:
            return stored.type
        # The embeddings lose most by few bits, and a row must be whole blocks.
        for type in (self._quantize, "q8_0")[name in _EMBEDDINGS :] if self._quantize else ():
            if type is not None and stored.shape[1] % (256 if type.endswith("_k") else 32) == 0:
                return type
        return "f16" if self._dtype == "float16" else stored.type


def _pieces(rows: Array) -> Iterator[Array]:
    step = max(1, _PIECE_BYTES // rows[0].nbytes)
    return (rows[first : first + step] for first in range(0, len(rows), step))


def _size(count: int) -> str:
    return f"{count / (1 << 30):,.1f} GB" if count >> 30 else f"{count / (1 << 20):,.1f} MB"
