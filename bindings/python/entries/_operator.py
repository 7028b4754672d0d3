"""What can be done with any operator.

Any IOperator can be run. One is described by whichever it has of `kernels`, `scratch_bytes`, and either
`output_descriptor` (for slot AclDst) or `output_descriptors` (by slot).
"""

from collections.abc import Mapping, Sequence
from typing import cast

from acl import Dim, InvalidArgumentError, IOperator, KernelInfo, Slot, TensorDescriptor
from acl.operators import Operator

from .._descriptors import write_descriptor
from .._dims import to_c
from .._entry import entry
from .._ffi import Pointer, read_text, required
from .._handles import operators, packs, queues
from .._sized import write_sized


@entry
def AclRunOperator(op: int, queue: int, tensors: int) -> None:
    operators[op].run(queues[queue], packs[tensors])


@entry
def AclDestroyOperator(op: int) -> None:
    operators.destroy(op)


@entry
def AclGetOperatorInfo(op: int, info: Pointer) -> None:
    operator = operators[op]
    scratch = getattr(operator, "scratch_bytes", 0)
    write_sized("info", info, kernel_count=len(_kernels(operator)), scratch_bytes=scratch)


@entry
def AclGetKernelInfo(op: int, index: int, info: Pointer) -> None:
    kernels = _kernels(operators[op])
    if index >= len(kernels):
        raise InvalidArgumentError(f"the index is {index}, and the number of kernels is {len(kernels)}")
    kernel, texts = kernels[index], operators.texts(op)
    write_sized(
        "info",
        info,
        name=texts[kernel.name],
        source=texts[kernel.source],
        work_groups=kernel.work_groups,
        work_group_size=kernel.work_group_size,
    )


@entry
def AclDeclareDim(extent: Pointer, name: Pointer, least: int, most: int) -> None:
    required("extent", extent)
    extent[0] = to_c(Dim(read_text(required("name", name)) or "", min=least, max=most))


@entry
def AclGetOutputDescriptor(op: int, slot_id: int, desc: Pointer) -> None:
    _write_output(_outputs(operators[op]), slot_id, desc)


@entry
def AclGetOutputDescriptorFor(op: int, tensors: int, slot_id: int, desc: Pointer) -> None:
    _write_output(cast(Operator, operators[op]).output_descriptors_for(packs[tensors]), slot_id, desc)


def _write_output(outputs: Mapping[int, TensorDescriptor], slot_id: int, desc: Pointer) -> None:
    required("desc", desc)
    if slot_id not in outputs:
        raise InvalidArgumentError(f"slot {slot_id} is not an output; the outputs are {sorted(outputs)}")
    write_descriptor(desc, outputs[slot_id])


def _kernels(operator: IOperator) -> Sequence[KernelInfo]:
    return getattr(operator, "kernels", ())


def _outputs(operator: IOperator) -> Mapping[int, TensorDescriptor]:
    only = getattr(operator, "output_descriptor", None)
    return getattr(operator, "output_descriptors", {} if only is None else {int(Slot.DST): only})
