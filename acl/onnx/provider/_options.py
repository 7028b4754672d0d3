"""The provider's options, which onnxruntime gives as text among a session's configuration entries."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

from acl.core import InvalidArgumentError
from acl.onnx.provider._library import get_ep_name

_PREFIX = f"ep.{get_ep_name()}.".lower()
_OTHER_NAMES = {"dtype": "precision"}


@dataclass(frozen=True)
class Options:
    device: str | None = None
    precision: Literal["f32", "f16"] = "f32"
    keep_f32: tuple[str, ...] = ()
    heuristics: str | None = None
    ip_target: str | None = None
    cache_dir: str | None = None
    max_plans: int = 16


def read_options(entries: Mapping[str, str]) -> Options:
    """An empty value stands for the default."""
    names = [each.name for each in fields(Options)]
    given: dict[str, Any] = {}
    for key, text in entries.items():
        if key.lower().startswith(_PREFIX):
            name = _OTHER_NAMES.get(key := key[len(_PREFIX) :], key)
            if name not in names:
                raise InvalidArgumentError(f"there is no option {key!r}; expected {', '.join(names)}")
            if text and given.setdefault(name, value := _value(name, text)) != value:
                raise InvalidArgumentError(f"the option {name} is both {given[name]!r} and {text!r}")
    return Options(**given)


def _value(name: str, text: str) -> object:
    if name == "precision" and text not in ("f32", "f16"):
        raise InvalidArgumentError(f"the option precision is {text!r}; expected 'f32' or 'f16'")
    if name == "max_plans":
        if not text.isdecimal() or int(text) < 1:
            raise InvalidArgumentError(f"the option max_plans is {text!r}; expected 1 or more")
        return int(text)
    return tuple(filter(None, map(str.strip, text.split(",")))) if name == "keep_f32" else text
