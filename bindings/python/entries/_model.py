"""ONNX models."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import acl
from acl import DataType, InvalidArgumentError, IOperator, TensorDescriptor
from acl.core import MAX_DIMENSIONS
from acl.runtime import Context

from .._descriptors import read_descriptor, type_code
from .._entry import entry
from .._ffi import Pointer, constant, ffi, read_bytes, read_text, required
from .._handles import contexts, models
from .._operators import create_operator
from .._sized import check_flags, read_sized, write_sized

if TYPE_CHECKING:
    from acl.onnx import Picture, Session, ValueInfo

_FLOAT16 = constant("AclModelFloat16")


@entry
def AclLoadModel(model: Pointer, ctx: int, path: Pointer, flags: int) -> None:
    _load(model, contexts[ctx], _path(path), ffi.new("AclModelOptions *", {"flags": flags}))


@entry
def AclLoadModelKeepingFloat32(model: Pointer, ctx: int, path: Pointer, nodes: Pointer, count: int) -> None:
    options = {"flags": _FLOAT16, "keep_float32": nodes, "keep_float32_count": count}
    _load(model, contexts[ctx], _path(path), ffi.new("AclModelOptions *", options))


@entry
def AclLoadModelExt(model: Pointer, ctx: int, path: Pointer, options: Pointer) -> None:
    _load(model, contexts[ctx], _path(path), _options(options))


@entry
def AclLoadModelFromMemory(model: Pointer, ctx: int, data: Pointer, size: int, options: Pointer) -> None:
    _load(model, contexts[ctx], read_bytes("data", data, size), _options(options))


@entry
def AclDestroyModel(model: int) -> None:
    models.destroy(model)


@entry
def AclGetModelInfo(model: int, info: Pointer) -> None:
    session = models[model]
    write_sized("info", info, input_count=len(session.get_inputs()), output_count=len(session.get_outputs()))


@entry
def AclGetModelSlotInfo(model: int, slot_id: int, info: Pointer) -> None:
    slots = _slots(models[model])
    if not 0 <= slot_id < len(slots):
        raise InvalidArgumentError(f"slot_id is {slot_id}; the model has the slots 0 to {len(slots) - 1}")
    value = slots[slot_id]
    shape = [each if isinstance(each, int) and each < 1 << 31 else -1 for each in value.shape or ()]
    write_sized(
        "info",
        info,
        name=models.texts(model)[value.name],
        data_type=type_code(DataType(value.dtype)),
        ndims=-1 if value.shape is None or len(shape) > MAX_DIMENSIONS else len(shape),
        shape=shape[::-1][:MAX_DIMENSIONS],
    )


@entry
def AclGetModelSlot(model: int, name: Pointer, slot_id: Pointer) -> None:
    names = [each.name for each in _slots(models[model])]
    required("slot_id", slot_id)
    if (wanted := read_text(required("name", name)) or "") not in names:
        raise InvalidArgumentError(f"the model has no {wanted!r}; it has {', '.join(map(repr, names))}")
    slot_id[0] = names.index(wanted)


@entry
def AclCompileModel(op: Pointer, model: int, names: Pointer, inputs: Pointer, count: int) -> None:
    session = models[model]
    if count > (most := len(session.get_inputs())):
        raise InvalidArgumentError(f"count is {count}, but the model's inputs number {most}")
    given = []
    for place in range(count):
        name = _text_at("names", names, place)
        given.append((name, read_descriptor(f"the input {name!r}", required("inputs", inputs) + place)))
    create_operator(op, lambda: _compile(session, given))


def _path(path: Pointer) -> str:
    return read_text(required("path", path)) or ""


def _options(options: Pointer) -> Pointer:
    return read_sized("options", options) if options else ffi.new("AclModelOptions *")


def _load(model: Pointer, context: Context, source: str | memoryview, options: Pointer) -> None:
    check_flags("flags", options.flags, _FLOAT16)
    kept = [_text_at("nodes", options.keep_float32, place) for place in range(options.keep_float32_count)]
    pictures = {}
    for place in range(options.picture_count):
        given = read_sized(label := f"pictures[{place}]", required("pictures", options.pictures)[place])
        if (name := read_text(required(f"{label}'s input", given.input)) or "") in pictures:
            raise InvalidArgumentError(f"the picture {name!r} is given twice")
        pictures[name] = _picture(given)
    models.create(
        model,
        lambda: acl.onnx.Session(
            source,
            context=context,
            precision="f16" if options.flags else "f32",
            keep_f32=kept,
            pictures=pictures,
        ),
    )


def _picture(given: Pointer) -> "Picture":
    named: dict[str, Any] = {
        name: read_text(getattr(given, name)) for name in ("pixels", "channels", "layout")
    }
    return acl.onnx.Picture(
        mean=list(given.mean), scale=list(given.scale), **{name: text for name, text in named.items() if text}
    )


def _text_at(name: str, texts: Pointer, place: int) -> str:
    return read_text(required(f"{name}[{place}]", required(name, texts)[place])) or ""


def _compile(session: "Session", given: Sequence[tuple[str, TensorDescriptor]]) -> IOperator:
    shapes = {}
    for name, descriptor in given:
        if name in shapes:
            raise InvalidArgumentError(f"the input {name!r} is given twice")
        shapes[name] = descriptor
    return session.compile(shapes)


def _slots(session: "Session") -> list["ValueInfo"]:
    return [*session.get_inputs(), *session.get_outputs()]
