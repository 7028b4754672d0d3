"""Sketches."""

from acl import InvalidArgumentError

from .._attributes import MAX_BYTES, parse
from .._descriptors import read_descriptor, write_descriptor
from .._entry import entry
from .._ffi import Pointer, constant, ffi, read_text, required
from .._handles import contexts, sketches
from .._operators import create_operator
from .._sized import check_flags

_CONSTANT = constant("AclSketchConstant")
_MAX_INPUTS = 1 << 16


@entry
def AclCreateSketch(sketch: Pointer, ctx: int) -> None:
    from .._sketch import Sketch

    sketches.create(sketch, lambda: Sketch(contexts[ctx]))


@entry
def AclDestroySketch(sketch: int) -> None:
    sketches.destroy(sketch)


@entry
def AclSketchInput(id: Pointer, sketch: int, desc: Pointer, flags: int) -> None:
    required("id", id)
    check_flags("flags", flags, _CONSTANT)
    id[0] = sketches[sketch].input(read_descriptor("desc", desc), bool(flags & _CONSTANT))


@entry
def AclSketchReal(id: Pointer, sketch: int, number: float) -> None:
    required("id", id)
    id[0] = sketches[sketch].number(number)


@entry
def AclSketchInteger(id: Pointer, sketch: int, number: int) -> None:
    AclSketchReal(id, sketch, number)


@entry
def AclSketchOp(
    id: Pointer, sketch: int, name: Pointer, inputs: Pointer, input_count: int, attributes: Pointer
) -> None:
    found, operator = sketches[sketch], read_text(required("name", name)) or ""
    if input_count > _MAX_INPUTS:
        raise InvalidArgumentError(f"input_count is {input_count}; expected {_MAX_INPUTS} at most")
    ids = ffi.unpack(required("inputs", inputs), input_count) if input_count else []
    if len(text := read_text(attributes) or "") > MAX_BYTES:
        raise InvalidArgumentError(f"the attributes are longer than {MAX_BYTES} bytes")
    if id:
        required("id", id)
        id[0] = found.add(operator, ids, parse(text))
    else:
        found.validate(operator, ids, parse(text))


@entry
def AclSketchOutput(id: Pointer, sketch: int, value: int, desc: Pointer) -> None:
    required("id", id)
    id[0] = sketches[sketch].output(value, read_descriptor("desc", desc) if desc else None)


@entry
def AclSketchWrite(sketch: int, target: int, starts: Pointer, value: int) -> None:
    found = sketches[sketch]
    rank = found.tensor(target).ndim
    found.write(target, ffi.unpack(required("starts", starts), rank)[::-1] if rank else [], value)


@entry
def AclSketchScatter(sketch: int, target: int, axis: int, positions: int, value: int) -> None:
    sketches[sketch].scatter(target, axis, positions, value)


@entry
def AclGetSketchDescriptor(sketch: int, id: int, desc: Pointer) -> None:
    write_descriptor(required("desc", desc), sketches[sketch].tensor(id).descriptor)


@entry
def AclCompileSketch(op: Pointer, sketch: int) -> None:
    create_operator(op, sketches[sketch].compile)
