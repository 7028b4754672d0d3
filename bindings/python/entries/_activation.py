"""The activation operator."""

from collections.abc import Mapping
from functools import partial

from acl import Activation, Slot, TensorDescriptor, UnsupportedConfigError
from acl.core import may_overlap_itself
from acl.operators import check_activation
from acl.runtime import Body, Stream

from .._descriptors import read_activation, read_descriptor
from .._entry import entry
from .._ffi import Pointer, Struct, is_validate_marker, required
from .._handles import contexts
from .._operators import create_operator


class _InPlaceActivation(Activation):
    """Writes over the source if the pack has no destination."""

    def _run_slots(self, stream: Stream, slots: Mapping[int, Body]) -> None:
        if Slot.DST not in slots and Slot.SRC in slots:
            slots = {Slot.SRC: slots[Slot.SRC], Slot.DST: slots[Slot.SRC]}
        super()._run_slots(stream, slots)


@entry
def AclActivation(op: Pointer, ctx: int, src: Pointer, dst: Pointer, info: Struct) -> None:
    context = contexts[ctx]
    source, destination = read_descriptor("src", src), _read_destination(dst)
    if may_overlap_itself(check_activation(source, destination)):
        raise UnsupportedConfigError(f"cannot write dst, whose elements may share memory: {destination}")
    if not is_validate_marker(op):  # the checks above are the whole answer, so nothing need be compiled
        kind = _InPlaceActivation if info.inplace else Activation
        create_operator(op, partial(kind, context, source, *read_activation(info), out=destination))


def _read_destination(dst: Pointer) -> TensorDescriptor | None:
    """None for one of size 0, which stands for the source. A zeroed struct is such a one."""
    if required("dst", dst).ndims == 0:
        return None
    descriptor = read_descriptor("dst", dst)
    return None if 0 in descriptor.shape else descriptor
