"""Tensors."""

from acl import AclError

from .._descriptors import read_placed_descriptor, write_descriptor
from .._entry import entry
from .._ffi import Pointer, address, ffi, required
from .._handles import contexts, tensors
from .._tensor import Tensor


@entry
def AclCreateTensor(tensor: Pointer, ctx: int, desc: Pointer, allocate: int) -> None:
    context = contexts[ctx]
    descriptor, boffset = read_placed_descriptor("desc", desc)
    tensors.create(
        tensor, lambda: Tensor(context.create_tensor(descriptor, bool(allocate), offset=boffset), boffset)
    )


@entry
def AclCreateTensorFromDmaBuf(tensor: Pointer, ctx: int, desc: Pointer, fd: int) -> None:
    context = contexts[ctx]
    descriptor, boffset = read_placed_descriptor("desc", desc)
    tensors.create(tensor, lambda: Tensor(context.import_dma_buf(fd, descriptor, boffset), boffset))


@entry
def AclMapTensor(tensor: int, handle: Pointer) -> None:
    found = tensors[tensor]
    required("handle", handle)
    handle[0] = ffi.cast("void *", found.map())


@entry
def AclUnmapTensor(tensor: int, handle: Pointer) -> None:
    tensors[tensor].unmap()


@entry
def AclTensorImport(tensor: int, handle: Pointer, kind: int) -> None:
    found = tensors[tensor]
    if not handle:
        raise AclError("the memory to import is a null pointer")  # AclRuntimeError, as upstream has it
    found.import_memory(address(handle))


@entry
def AclDestroyTensor(tensor: int) -> None:
    tensors.destroy(tensor)


@entry
def AclGetTensorSize(tensor: int, size: Pointer) -> None:
    required("size", size)
    size[0] = tensors[tensor].tensor.nbytes


@entry
def AclGetTensorMemorySize(tensor: int, size: Pointer) -> None:
    required("size", size)
    size[0] = tensors[tensor].memory_size


@entry
def AclGetTensorDescriptor(tensor: int, desc: Pointer) -> None:
    required("desc", desc)
    found = tensors[tensor]
    write_descriptor(desc, found.tensor.descriptor, found.boffset)
