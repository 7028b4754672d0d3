"""Language models."""

from contextlib import closing
from typing import TYPE_CHECKING, Any

import acl
from acl import InvalidArgumentError

from .._entry import entry
from .._ffi import Pointer, constant, ffi, read_text, required
from .._handles import contexts, language_models
from .._sized import read_sized

if TYPE_CHECKING:
    from acl.llm import Model

_PRECISIONS: dict[int, Any] = {0: None, constant("AclFloat32"): "f32", constant("AclFloat16"): "f16"}


@entry
def AclLoadLanguageModel(model: Pointer, ctx: int, source: Pointer, options: Pointer) -> None:
    context, name = contexts[ctx], read_text(required("source", source)) or ""
    given = _options(options)
    if given.precision not in _PRECISIONS:
        raise InvalidArgumentError(f"precision is {given.precision}; expected 0, AclFloat32 or AclFloat16")

    def load() -> "Model":
        try:
            loaded = acl.llm.load(
                name,
                context=context,
                quantize=read_text(given.quantize),
                precision=_PRECISIONS[given.precision],
                context_length=given.context_length or None,
            )
            loaded.tokenizer  # noqa: B018 (reads its files now)
        except OSError as error:
            raise InvalidArgumentError(f"cannot read {error.filename}: {error.strerror}") from None
        return loaded

    language_models.create(model, load)


@entry
def AclDestroyLanguageModel(model: int) -> None:
    language_models.destroy(model)


@entry
def AclGenerate(model: int, prompt: Pointer, options: Pointer, callback: Pointer, user_data: Pointer) -> None:
    found = language_models[model]
    ids = found.tokenizer.encode(_text("prompt", prompt), control=False)
    _generate(found, ids, options, callback, user_data)


@entry
def AclChat(
    model: int,
    roles: Pointer,
    contents: Pointer,
    count: int,
    options: Pointer,
    callback: Pointer,
    user_data: Pointer,
) -> None:
    found = language_models[model]
    lists = {"role": required("roles", roles), "content": required("contents", contents)}
    messages = [{key: _text(f"{key}s[{at}]", each[at]) for key, each in lists.items()} for at in range(count)]
    _generate(found, found.tokenizer.chat(messages), options, callback, user_data)


def _generate(
    model: "Model", ids: list[int], options: Pointer, callback: Pointer, user_data: Pointer
) -> None:
    given, call = _options(options), required("callback", callback)
    tokens = model.generate(
        ids,
        given.max_tokens or None,
        temperature=given.temperature,
        top_k=given.top_k,
        top_p=given.top_p or 1,
        min_p=given.min_p,
        repetition_penalty=given.repetition_penalty or 1,
        seed=given.seed or None,
    )
    with closing(tokens):
        for piece in model.tokenizer.stream(tokens, ids):
            if not call(user_data, data := piece.encode(), len(data)):
                return


def _options(pointer: Pointer) -> Pointer:
    return read_sized("options", pointer) if pointer else ffi.new(ffi.typeof(pointer))


def _text(name: str, pointer: Pointer) -> str:
    text: str = ffi.string(required(name, pointer)).decode(errors="surrogateescape")
    return text
