"""The parts of a model that onnxruntime hands over, through bindings/provider."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from acl import AclError

from .._entry import entry
from .._ffi import Pointer, bridges, drivers_may_load, ffi, read_text
from .._handles import providers

_OWNS_PYTHON = any(each.owns_python for each in bridges)
_INTERRUPTED = "KeyboardInterrupt"  # the provider knows this text, and raises SIGINT again


class _Loan:
    """As acl/onnx/provider/_loan.py describes it."""

    __slots__ = ("_copy_inputs", "_make_outputs", "_run", "addresses", "shapes")

    def __init__(self, addresses: Pointer, shapes: bytes, copy: Pointer, make: Pointer, run: Pointer) -> None:
        self.addresses, self.shapes = addresses, shapes
        self._copy_inputs, self._make_outputs, self._run = copy, make, run

    def copy_inputs(self, table: bytes) -> None:
        self._copy_inputs(self._run, table, len(table))

    def make_outputs(self, table: bytes) -> int:
        address: int = self._make_outputs(self._run, table, len(table))
        if not address:
            raise AclError("onnxruntime gave no memory for an output")
        return address


def _interruptible(function: Callable[..., None]) -> Callable[..., None]:
    """No exception can pass through onnxruntime."""

    @wraps(function)
    def call(*arguments: Any) -> None:
        try:
            function(*arguments)
        except KeyboardInterrupt:
            raise AclError(_INTERRUPTED) from None

    return call


def _texts(texts: Pointer, count: int) -> list[str]:
    return [ffi.string(texts[place]).decode(errors="surrogateescape") for place in range(count)]


@entry
@_interruptible
def AclPartsCreate(parts: Pointer, version: Pointer, keys: Pointer, values: Pointer, count: int) -> None:
    from acl.onnx.provider import Provider  # here, so that other programs start sooner

    entries = dict(zip(_texts(keys, count), _texts(values, count), strict=True))
    with drivers_may_load():
        providers.create(parts, lambda: Provider(read_text(version) or "", entries))


@entry
def AclPartsDestroy(parts: int) -> None:
    providers.destroy(parts)


@entry
@_interruptible
def AclPartsClaim(
    parts: int, graph: Pointer, graph_size: int, owner: Pointer, owner_size: int, numbers: Pointer
) -> None:
    found = providers[parts].claim(ffi.buffer(graph, graph_size)[:], ffi.buffer(owner, owner_size)[:])
    numbers[0 : len(found)] = found


@entry
@_interruptible
def AclPartsKeep(
    parts: int, inputs: Pointer, input_count: int, outputs: Pointer, output_count: int, part: Pointer
) -> None:
    part[0] = providers[parts].keep(_texts(inputs, input_count), _texts(outputs, output_count))


@entry
def AclPartsRun(
    parts: int,
    part: int,
    addresses: Pointer,
    shapes: Pointer,
    shapes_size: int,
    copy_inputs: Pointer,
    make_outputs: Pointer,
    run: Pointer,
) -> None:
    found = providers[parts].parts[part]
    loan = _Loan(addresses, ffi.buffer(shapes, shapes_size)[:], copy_inputs, make_outputs, run)
    try:
        # A Python program gets its signals while kernels compile, as it does with a Session.
        if _OWNS_PYTHON and not found.has_met(loan):
            with drivers_may_load():
                found.run(loan)
        else:
            found.run(loan)
    except KeyboardInterrupt:  # as `_interruptible` does, without the cost of its call
        raise AclError(_INTERRUPTED) from None
