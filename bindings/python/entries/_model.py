"""ONNX models."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import acl
from acl import DataType, InvalidArgumentError, IOperator, TensorDescriptor
from acl.core import MAX_DIMENSIONS

from .._descriptors import read_descriptor, type_code
from .._entry import entry
from .._ffi import Pointer, constant, read_text, required
from .._handles import contexts, models
from .._operators import create_operator
from .._sized import check_flags, write_sized

if TYPE_CHECKING:
    from acl.onnx import Session, ValueInfo

_FLOAT16 = constant("AclModelFloat16")


@entry
def AclLoadModel(model: Pointer, ctx: int, path: Pointer, flags: int) -> None:
    context, file = contexts[ctx], read_text(required("path", path)) or ""
    check_flags("flags", flags, _FLOAT16)
    models.create(model, lambda: acl.onnx.Session(file, context=context, precision="f16" if flags else "f32"))


@entry
def AclLoadModelKeepingFloat32(model: Pointer, ctx: int, path: Pointer, nodes: Pointer, count: int) -> None:
    context, file = contexts[ctx], read_text(required("path", path)) or ""
    kept = [_text_at("nodes", nodes, place) for place in range(count)]
    models.create(model, lambda: acl.onnx.Session(file, context=context, precision="f16", keep_f32=kept))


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


def _text_at(name: str, texts: Pointer, place: int) -> str:
    return read_text(required(f"{name}[{place}]", required(name, texts)[place])) or ""


def _compile(session: "Session", given: Sequence[tuple[str, TensorDescriptor]]) -> IOperator:
    declared, shapes = {each.name: each for each in session.get_inputs()}, {}
    for name, descriptor in given:
        if name in shapes:
            raise InvalidArgumentError(f"the input {name!r} is given twice")
        if name in declared and descriptor != TensorDescriptor(descriptor.shape, declared[name].dtype):
            raise InvalidArgumentError(f"the input {name!r} is {descriptor}; expected dense {declared[name]}")
        shapes[name] = descriptor.shape
    return session.compile(shapes)


def _slots(session: "Session") -> list["ValueInfo"]:
    return [*session.get_inputs(), *session.get_outputs()]
