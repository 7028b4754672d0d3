"""Lending OpenCL objects to the host, and taking the host's. `from_int_ptr` adds a reference of our own."""

from typing import Any

import pyopencl as cl

from acl import ClContext, IContext, InvalidArgumentError, InvalidTargetError, UnsupportedConfigError
from acl.runtime import driver

from .._descriptors import read_placed_descriptor
from .._entry import entry
from .._ffi import Pointer, drivers_may_load, required
from .._handles import contexts, queues, tensors
from .._tensor import Tensor


@entry
def AclGetClContext(ctx: int, opencl_context: Pointer) -> None:
    context = _on_opencl(contexts[ctx])
    required("opencl_context", opencl_context)[0] = context.cl_ctx.int_ptr


@entry
def AclGetClDevice(ctx: int, opencl_device: Pointer) -> None:
    context = _on_opencl(contexts[ctx])
    required("opencl_device", opencl_device)[0] = context.cl_dev.int_ptr


@entry
def AclSetClContext(ctx: int, opencl_context: int) -> None:
    context = _on_opencl(contexts[ctx])
    if not context.refcount:
        with drivers_may_load(), driver("take the OpenCL context"):
            if context.set_cl_ctx(cl.Context.from_int_ptr(_not_null("opencl_context", opencl_context))):
                return
    raise UnsupportedConfigError(
        f"the context has live queues, tensors, packs or operators ({context.refcount}); destroy them first"
    )


@entry
def AclGetClQueue(queue: int, opencl_queue: Pointer) -> None:
    found = queues[queue]
    _on_opencl(found.context)
    required("opencl_queue", opencl_queue)[0] = found.cl_queue.int_ptr


@entry
def AclSetClQueue(queue: int, opencl_queue: int) -> None:
    found = queues[queue]
    _on_opencl(found.context)
    with driver("take the OpenCL queue"):
        found.set_cl_queue(cl.CommandQueue.from_int_ptr(_not_null("opencl_queue", opencl_queue)))


@entry
def AclGetClMem(tensor: int, opencl_mem: Pointer) -> None:
    found = tensors[tensor]
    _on_opencl(found.tensor.context)
    required("opencl_mem", opencl_mem)
    opencl_mem[0] = found.lend_buffer()


@entry
def AclCreateTensorFromClMem(tensor: Pointer, ctx: int, desc: Pointer, buffer: int) -> None:
    context = _on_opencl(contexts[ctx])
    descriptor, boffset = read_placed_descriptor("desc", desc)
    with driver("take the buffer"):
        memory: Any = cl.MemoryObject.from_int_ptr(_not_null("buffer", buffer))
    tensors.create(
        tensor, lambda: Tensor(context.import_buffer(memory, descriptor, boffset), boffset, memory)
    )


def _on_opencl(context: IContext) -> ClContext:
    if not isinstance(context, ClContext):
        raise InvalidTargetError("an AclCpu context has no OpenCL objects to share; use AclGpuOcl")
    return context


def _not_null(name: str, value: int) -> int:
    if not value:
        raise InvalidArgumentError(f"{name} is null")
    return value
