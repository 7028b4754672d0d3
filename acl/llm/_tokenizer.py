"""Tokenizer: text to ids and back, and a conversation to ids through the model's template."""

import json
import re
import secrets
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn

import tokenizers

from acl import InvalidArgumentError

# Programs that also use transformers may be held to a version before 1.0, whose calls differ.
_COMPILES = hasattr(tokenizers.Tokenizer, "compile")
_SETTING = threading.Lock()  # there, whether text can spell a control token is a setting of the tokenizer


class Tokenizer:
    """A model's own. `chat_template` is None if it has none."""

    def __init__(
        self, definition: str, template: object, named: Mapping[str, Any], start: list[int] | None, file: Path
    ) -> None:
        """`start` is the ids that open a text. With None, the definition says."""
        self.chat_template = template if isinstance(template, str) and template else None
        self._named, self._start = named, start
        try:
            built: Any = tokenizers.Tokenizer.from_str(definition)
            if _COMPILES:
                built.padding = built.truncation = None
                built = built.compile()
            else:
                built.no_padding(), built.no_truncation()
        except Exception as error:  # the package raises plain ones
            raise InvalidArgumentError(f"{file}: cannot build its tokenizer: {error}") from None
        self._built = built
        added = built.added_tokens if _COMPILES else built.get_added_tokens_decoder()
        self._control = {each.content: id for id, each in added.items() if each.special}

    def encode(self, text: str, *, start: bool = True, control: bool = True) -> list[int]:
        """With `start`, the ids open with the model's first token, if it has one.

        Without `control`, text that spells a control token is only text. Pass that for what a user has typed.
        """
        text, adds = _checked("the text", text), start and self._start is None
        if _COMPILES:
            encoding = self._built.encode(text, add_special_tokens=adds, encode_special_tokens=not control)
        else:
            with _SETTING:
                self._built.encode_special_tokens = not control
                encoding = self._built.encode(text, add_special_tokens=adds)
        return [*(self._start or () if start else ()), *map(int, encoding.ids)]

    def decode(self, ids: Iterable[int], *, control: bool = False) -> str:
        """Control tokens are left out, unless asked for."""
        text: str = self._built.decode(list(map(int, ids)), skip_special_tokens=not control)
        return text

    def stream(self, ids: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """The text as the ids come. A character that spans tokens waits for its last one.

        `after` is the ids before these, which can decide whether the text opens with a space.
        """
        before = list(after[-8:])
        if _COMPILES:
            step = self._built.decode_stream(before, skip_special_tokens=True).step
        else:
            step = partial(tokenizers.decoders.DecodeStream(before, True).step, self._built)  # type: ignore[arg-type]
        return filter(None, map(step, ids))

    def chat(self, messages: Sequence[Mapping[str, str]], **variables: Any) -> list[int]:
        """The ids of a conversation, up to where the answer starts. A message has a `role` and a `content`.

        Only the template makes control tokens: in a message, their text is only text.
        """
        if not all(isinstance(each, Mapping) and {"role", "content"} <= each.keys() for each in messages):
            raise InvalidArgumentError("each message must be a dict with a 'role' and a 'content'")
        names, mark = sorted(self._control, key=len, reverse=True), secrets.token_hex(16)
        control = re.compile(f"({'|'.join(map(re.escape, names)) or '(?!)'})")

        def hidden(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {hidden(key): hidden(each) for key, each in value.items()}
            if isinstance(value, list | tuple):
                return [*map(hidden, value)]
            if not isinstance(value, str):
                return value
            return control.sub(lambda found: f"{mark}{names.index(found[0])}.", _checked("a message", value))

        text = self._rendered(hidden({"messages": messages, **variables}))
        if mark not in text:
            return self.encode(text, start=False)
        ids: list[int] = []
        for place, piece in enumerate(control.split(text)):
            shown = re.sub(rf"{mark}(\d+)\.", lambda found: names[int(found[1])], piece)
            ids += [self._control[piece]] if place % 2 else self.encode(shown, start=False, control=False)
        return ids

    def _rendered(self, variables: Mapping[str, Any]) -> str:
        if self.chat_template is None:
            raise InvalidArgumentError("the model has no chat template, so it can only continue a text")
        try:
            text: str = self._template.render({"add_generation_prompt": True, **self._named, **variables})
        except Exception as error:  # whatever a stranger's code makes Python raise
            raise InvalidArgumentError(f"the model's chat template failed: {error}") from None
        return text

    @cached_property
    def _template(self) -> Any:
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        def refuse(message: str) -> NoReturn:
            raise ValueError(message)

        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.filters["tojson"] = partial(json.dumps, ensure_ascii=False)  # Jinja's own escapes HTML
        helpers = {"raise_exception": refuse, "strftime_now": lambda format: time.strftime(format)}
        return sandbox.from_string(self.chat_template or "", helpers)


def _checked(what: str, text: object) -> str:
    if not isinstance(text, str):
        raise InvalidArgumentError(f"{what} is a {type(text).__name__}; expected a str")
    if found := re.search("[\ud800-\udfff]", text):
        raise InvalidArgumentError(f"{what} is not valid Unicode, at character {found.start()}")
    return text
