"""Model: a network on a device, with the tokens that its cache holds."""

import os
import threading
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np

import acl
from acl.llm import _network
from acl.llm._checkpoint import QUANTIZED_TYPES, Array, Checkpoint
from acl.llm._network import Network, Tensor
from acl.llm._sampling import Sampler, Sampling, checked
from acl.llm._source import read_checkpoint
from acl.llm._tokenizer import Tokenizer
from acl.llm._weights import Loader, require_tensors

_USUAL_CONTEXT = 8192
_CHUNK = {True: 512, False: 2048}  # tokens of a prompt that go through a layer together, by whether on a CPU
_LOGIT_ROWS = 256


def load(
    source: str | os.PathLike[str],
    *,
    context: Any = None,
    quantize: str | None = None,
    precision: Literal["f32", "f16"] | None = None,
    context_length: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> "Model":
    """A model from a .gguf file, a folder of safetensors, or a name on the Hugging Face hub.

    `quantize` names a GGUF type for the matrices that are stored as floats. `precision` is that of the cache
    and of what the weights multiply: by default f16, or f32 on a CPU or for weights in f32. `context_length`
    is by default the model's own, up to 8,192. `progress` is told the bytes read so far, and their total.
    """
    if quantize is not None and (quantize := str(quantize).lower()) not in QUANTIZED_TYPES:
        raise acl.InvalidArgumentError(
            f"quantize is {quantize!r}; expected one of {', '.join(QUANTIZED_TYPES)}"
        )
    if precision not in (None, "f32", "f16"):
        raise acl.InvalidArgumentError(f"precision is {precision!r}; expected 'f32' or 'f16'")
    if not isinstance(context, acl.IContext | None):
        raise acl.InvalidArgumentError(f"context is {context!r}; expected what acl.create_context() gives")
    require_tensors(checkpoint := read_checkpoint(source))
    longest = checkpoint.settings.context_length
    length = min(longest, _USUAL_CONTEXT) if context_length is None else context_length
    if not isinstance(length, Integral) or not 1 <= length <= longest:
        raise acl.InvalidArgumentError(f"the context length is {length!r}; this model takes 1 to {longest:,}")
    context = context or acl.create_context()
    is_wide = context.device.is_cpu or checkpoint.tensors["blk.0.ffn_down.weight"].type == "f32"
    dtype = "float32" if precision == "f32" or (not precision and is_wide) else "float16"
    loader = Loader(checkpoint, context, dtype, int(length), quantize)
    loader.require_room()
    return Model(checkpoint, context, loader.network(progress))


class Model:
    """What `load` gives. It keeps the last sequence that it read, and reads only what differs from that.

    Threads and generators may share it, and then take turns.
    """

    def __init__(self, checkpoint: Checkpoint, context: Any, network: Network) -> None:
        self.context, self.stop_tokens = context, checkpoint.stop
        self.context_length: int = network.turns.shape[0]
        self.vocabulary_size: int = network.embeddings.shape[0]
        self.precision = "f32" if network.layers[0].cache.dtype is acl.DataType.FLOAT32 else "f16"
        self.tokens_read = 0  # of prompts, so far; those that the cache held do not count
        self._settings, self._build_tokenizer = checkpoint.settings, checkpoint.tokenizer
        self._loaded: Network | None = network
        self._cached: list[int] = []
        self._lock = threading.RLock()

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return self._build_tokenizer()

    def logits(self, ids: Iterable[int]) -> Array:
        """A float32 row for each of the ids, which scores the token after it."""
        ids, first = self._checked(ids), 0
        result = np.empty((len(ids), self.vocabulary_size), np.float32)
        with self._lock:
            for x in self._read(ids, 0):
                for row in range(0, x.shape[0], _LOGIT_ROWS):
                    part = self._predict(x[row : row + _LOGIT_ROWS]).numpy()
                    result[first : (first := first + len(part))] = part
        if not np.isfinite(result).all():
            raise self._overflow()
        return result

    def generate(
        self,
        ids: Iterable[int],
        max_tokens: int | None = None,
        *,
        temperature: float = 0,
        top_k: int = 0,
        top_p: float = 1,
        min_p: float = 0,
        repetition_penalty: float = 1,
        seed: int | None = None,
        stop: Iterable[int] | None = None,
    ) -> Generator[int, None, None]:
        """The ids that follow, as they come. A temperature of 0 takes the likeliest each time.

        It ends before a token of `stop` (by default the model's), at `max_tokens`, or at the context's end.
        """
        ids, rules = self._checked(ids), checked(temperature, top_k, top_p, min_p, repetition_penalty, seed)
        if max_tokens is not None and not (isinstance(max_tokens, Integral) and max_tokens >= 0):
            raise acl.InvalidArgumentError(f"max_tokens is {max_tokens!r}; expected a whole number from 0 up")
        ends = self.stop_tokens if stop is None else [*stop] if isinstance(stop, Iterable) else None
        if ends is None or not all(isinstance(each, Integral) for each in ends):
            raise acl.InvalidArgumentError(f"stop is {stop!r}; expected the ids of tokens")
        room = self.context_length + 1 - len(ids)  # the last token is not read
        count = room if max_tokens is None else min(max_tokens, room)
        return self._generate(ids, count, rules, frozenset(ends))

    def reset(self) -> None:
        """Forget the sequence in the cache."""
        with self._lock:
            self._cached = []

    @property
    def closed(self) -> bool:
        return self._loaded is None

    def close(self) -> None:
        """Free the weights and the cache."""
        with self._lock:
            self._loaded, self._cached = None, []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _generate(
        self, ids: list[int], count: int, rules: Sampling, stop: Collection[int]
    ) -> Generator[int, None, None]:
        ours: list[int] | None = None  # the cache as this left it; another sequence replaces the list
        for left in reversed(range(count)):
            with self._lock:
                if is_first := self._cached is not ours:  # which does not wait for the step to be planned
                    sampler = Sampler(self.context, rules, ids, self.vocabulary_size)
                    position = self.context.tensor([len(ids)], "int32")
                    *_, x = self._read(ids, _shared(self._cached, ids[:-1]))
                    picked = sampler.pick(self._predict(x[-1:]), position)
                elif len(self._cached) < len(ids):
                    picked, position = self._step(picked, position, sampler)
                    self._cached.append(ids[-1])
                ours, read = self._cached, picked.numpy_later()
                if goes_on := left and not is_first:  # while the host waits for this token
                    picked, position = self._step(picked, position, sampler)
                if (token := int(read()[0])) == self.vocabulary_size:
                    self._cached = []
                    raise self._overflow()
                ids.append(token)
                ours += [token] if goes_on else []
            if token in stop:
                return
            yield token

    def _step(self, token: Tensor, position: Tensor, sampler: Sampler) -> tuple[Tensor, Tensor]:
        logits, position = _network.step(token, position, self._network, self._settings)
        return sampler.pick(logits, position), position

    def _read(self, ids: list[int], start: int) -> Iterator[Tensor]:
        """The last layer's result for each chunk of the ids from `start` on. Those before are in the cache.

        All layers share one plan, which is quick to make for a new length.
        """
        network, chunk, tensor = self._network, _CHUNK[self.context.device.is_cpu], self.context.tensor
        self._cached = ids[:start]
        for first in range(start, len(ids), chunk):
            part = ids[first : first + chunk]
            positions = tensor(np.arange(first, first + len(part), dtype=np.int32))
            x, *rest = _network.embed(tensor(part, "int32"), positions, network.embeddings, network.turns)
            for layer in network.layers:
                x = _network.transform(x, _network.Places(positions, *rest), layer, self._settings)
            self._cached += part
            self.tokens_read += len(part)
            yield x

    def _predict(self, x: Tensor) -> Tensor:
        network = self._network
        return _network.predict(
            x, network.norm, network.output, network.layers[0].cache.dtype, self._settings
        )

    @property
    def _network(self) -> Network:
        if self._loaded is None:
            raise acl.InvalidStateError("the model is closed")
        return self._loaded

    def _checked(self, ids: Iterable[int]) -> list[int]:
        if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
            raise acl.InvalidArgumentError(
                f"ids is a {type(ids).__name__}; model.tokenizer.encode() makes ids of text"
            )
        if not (listed := list(ids)):
            raise acl.InvalidArgumentError("the prompt is empty; it needs at least one token")
        if len(listed) > self.context_length:
            longest = self._settings.context_length
            raise acl.InvalidArgumentError(
                f"the prompt has {len(listed):,} tokens, and the context holds {self.context_length:,}"
                + f"; the model can be loaded with a context length of up to {longest:,}"
                * (longest > self.context_length)
            )
        for each in listed:
            if not isinstance(each, int | np.integer) or not 0 <= each < self.vocabulary_size:
                raise acl.InvalidArgumentError(
                    f"{each!r:.40} is no id; expected 0 to {self.vocabulary_size - 1:,}"
                )
        return list(map(int, listed))

    def _overflow(self) -> acl.RangeError:
        overflow = "a value passed the range of f16; load it with the precision f32"
        cause = overflow if self.precision == "f16" else "its weights are damaged"
        return acl.RangeError(f"the model's logits are not finite numbers: {cause}")


def _shared(one: list[int], other: list[int]) -> int:
    """The length of their common start."""
    return next(
        (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other))
    )
