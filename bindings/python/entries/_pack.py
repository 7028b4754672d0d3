"""Tensor packs."""

from .._entry import entry
from .._ffi import Pointer, required
from .._handles import contexts, packs, tensors


@entry
def AclCreateTensorPack(pack: Pointer, ctx: int) -> None:
    packs.create(pack, contexts[ctx].create_tensor_pack)


@entry
def AclPackTensor(pack: int, tensor: int, slot_id: int) -> None:
    packs[pack].add(tensors[tensor].tensor, slot_id)


@entry
def AclPackTensors(pack: int, handles: Pointer, slot_ids: Pointer, num_tensors: int) -> None:
    found = packs[pack]
    if num_tensors:
        required("tensors", handles)
        required("slot_ids", slot_ids)
    for index in range(num_tensors):
        found.add(tensors[handles[index]].tensor, slot_ids[index])


@entry
def AclDestroyTensorPack(pack: int) -> None:
    packs.destroy(pack)
