"""Turns the vocabulary in a GGUF file into the tokenizer.json that it was made from."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gguf import TokenType

from acl import InvalidArgumentError
from acl.llm._checkpoint import require_known
from acl.llm._tokenizer import Tokenizer

_ENDS = (
    "<|im_end|>",
    "<|endoftext|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end_of_text|>",
    "<|end|>",
    "<end_of_turn>",
)
_SPACE = "▁"
_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}%s"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def _bytes(use_regex: bool) -> dict[str, Any]:
    return {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": use_regex}


def _split(digits: str) -> list[dict[str, Any]]:
    words = {"type": "Split", "pattern": {"Regex": _WORDS % digits}, "behavior": "Isolated", "invert": False}
    return [words, _bytes(False)]


def _replace(old: str, new: str) -> dict[str, Any]:
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


_PRE_TOKENIZERS = {
    "gpt-2": [_bytes(True)],
    "smollm": [{"type": "Digits", "individual_digits": True}, _bytes(True)],
    "llama-bpe": _split("{1,3}"),
    "qwen2": _split(""),
    "deepseek-r1-qwen": _split(""),
}


class Vocabulary:
    """It checks the values at once, and leaves the building of the tokenizer, which is slow, until asked."""

    def __init__(self, values: Mapping[str, Any], file: Path) -> None:
        self._file, self._template = file, values.get("tokenizer.chat_template")
        self._own = own = {key.removeprefix("tokenizer.ggml."): value for key, value in values.items()}
        require_known("kind of tokenizer", own.get("model"), (None, "none", "gpt2", "llama"), file)
        self.stop: frozenset[int] = frozenset()
        if own.get("model") in (None, "none"):
            return
        self._tokens: list[str] = self._list("tokens", str)
        self._types = self._list("token_type", int) if "token_type" in own else [1] * len(self._tokens)
        if own["model"] == "gpt2":
            require_known("pre-tokenizer", own.get("pre"), tuple(_PRE_TOKENIZERS), file)
            self._list("merges", str)
        if any(len(each) != len(self._tokens) for each in (self._types, own.get("scores", self._types))):
            raise InvalidArgumentError(f"{file} does not give a type and a score for each of its tokens")
        named = (self._id(name) for name in ("eos", "eot", "eom"))
        ends = (
            id
            for id, type in enumerate(self._types)
            if type == TokenType.CONTROL and self._tokens[id] in _ENDS
        )
        self.stop = frozenset({*named, *ends} - {None})  # type: ignore[arg-type]

    def tokenizer(self) -> Tokenizer:
        own = self._own
        if own.get("model") in (None, "none"):
            raise InvalidArgumentError(f"{self._file} has no tokenizer")
        # Unused tokens only pad the vocabulary to the model's size, and have no text. The first twin wins.
        used = [id for id, type in enumerate(self._types) if type != TokenType.UNUSED]
        ids = {self._tokens[id]: id for id in reversed(used)}
        parts = self._byte_level(ids) if own["model"] == "gpt2" else self._sentence_piece(ids)
        plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        added = [
            {"id": id, "content": self._tokens[id], "special": type != TokenType.USER_DEFINED, **plain}
            for id, type in enumerate(self._types)
            if type in (TokenType.CONTROL, TokenType.USER_DEFINED, TokenType.UNKNOWN)
        ]
        first, last = self._id("bos"), self._id("eos")
        starts = own.get("add_bos_token", own["model"] == "llama" or own.get("pre") == "llama-bpe")
        return Tokenizer(
            json.dumps({"version": "1.0", "added_tokens": added, **parts}, ensure_ascii=False),
            self._template,
            {
                f"{name}_token": self._tokens[id]
                for name, id in (("bos", first), ("eos", last))
                if id is not None
            },
            [first] if starts and first is not None else [],
            self._file,
        )

    def _byte_level(self, ids: dict[str, int]) -> dict[str, Any]:
        pre = self._own["pre"]
        return {
            "model": {
                "type": "BPE",
                "vocab": ids,
                "merges": self._own["merges"],
                "ignore_merges": pre == "llama-bpe",
            },
            "normalizer": {"type": "NFC"} if "qwen" in pre else None,
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": _PRE_TOKENIZERS[pre]},
            "decoder": _bytes(True),
        }

    def _sentence_piece(self, ids: dict[str, int]) -> dict[str, Any]:
        """It has scores in place of merges. Each way to cut a token into two others is a merge."""
        scores, unknown = self._list("scores", float), self._id("unknown")
        normal = {each for each, id in ids.items() if self._types[id] == TokenType.NORMAL}
        merges = [
            (-scores[ids[token]], ids[token[:cut]], ids[token[cut:]])
            for token in normal
            for cut in range(1, len(token))
            if token[:cut] in normal and token[cut:] in normal
        ]
        prefixed = bool(self._own.get("add_space_prefix", True))
        strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
        return {
            "model": {
                "type": "BPE",
                "vocab": ids,
                "merges": [[self._tokens[left], self._tokens[right]] for _, left, right in sorted(merges)],
                "byte_fallback": True,
                "unk_token": None if unknown is None else self._tokens[unknown],
            },
            "normalizer": {
                "type": "Sequence",
                "normalizers": [{"type": "Prepend", "prepend": _SPACE}] * prefixed + [_replace(" ", _SPACE)],
            },
            "decoder": {
                "type": "Sequence",
                "decoders": [_replace(_SPACE, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
                + [strip] * prefixed,
            },
        }

    def _list(self, key: str, kind: type) -> list[Any]:
        found = self._own.get(key)
        if not isinstance(found, list) or (found and type(found[0]) is not kind):
            raise InvalidArgumentError(f"{self._file}: tokenizer.ggml.{key} is not a list of {kind.__name__}")
        return found

    def _id(self, name: str) -> int | None:
        id = self._own.get(f"{name}_token_id")
        return id if type(id) is int and 0 <= id < len(self._tokens) else None
