"""Finds out whether a device gives right answers, and whether it can work in host memory."""

from contextlib import suppress

import numpy as np
import pyopencl as cl

from acl.core import AclError, DeviceError, Launch
from acl.runtime._api import DriverKernel, driver, enqueue_map, enqueue_unmap, failure
from acl.runtime._compile import CompileContext
from acl.runtime._devices import obstacle
from acl.runtime._host import HOST_ALIGNMENT, address_of, allocate_bytes
from acl.runtime._sharing import PAGE, Sharing
from acl.runtime._stream import Stream

_SOURCE = """\
kernel __attribute__((reqd_work_group_size(1, 1, 1))) void probe(global uchar *x)
{
    x[get_global_id(0)] = 3 * x[get_global_id(0)] + 1;
}
"""
_INPUT = np.arange(64, dtype=np.uint8)

_verdicts: dict[tuple[str, str, str], Sharing | None] = {}


def probe(compiler: CompileContext, stream: Stream) -> Sharing | None:
    """Run a kernel, once per process. Return what the device shares with the host, if anything."""
    info = compiler._info
    key = info.platform, info.name, info.driver
    if key not in _verdicts:
        if reason := obstacle(info):
            raise DeviceError(reason)
        kernel = DriverKernel(compiler._launch_program(Launch("probe", _SOURCE, 1, 1, ()), False), "probe")
        with driver("run a test kernel"):
            buffer = cl.Buffer(compiler.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=_INPUT)
            _run(kernel, buffer, stream)
            result = np.empty_like(_INPUT)
            cl.enqueue_copy(stream.queue, result, buffer)
            if not np.array_equal(result, 3 * _INPUT + 1):
                raise DeviceError("a test kernel gave a wrong answer")
            _verdicts[key] = _sharing(kernel, stream, info.is_cpu)
    return _verdicts[key]


def _sharing(kernel: DriverKernel, stream: Stream, is_cpu: bool) -> Sharing | None:
    if is_cpu:
        return next((Sharing(each) for each in (1, HOST_ALIGNMENT) if _shares(kernel, stream, each)), None)
    with suppress(cl.Error, AclError):  # the queries are not in every version of OpenCL
        if stream.queue.device.host_unified_memory:
            for alignment in (1, PAGE):
                with suppress(cl.Error, AclError):
                    if _shares(kernel, stream, alignment):
                        return Sharing(alignment, needs_maps=True)
            for alignment in (PAGE, 0) if stream.queue.device.svm_capabilities else ():  # images need much
                with suppress(cl.Error, AclError):
                    if _works_by_maps(kernel, stream, svm := Sharing(0, True, alignment)):
                        return svm
    return None


def _run(kernel: DriverKernel, buffer: cl.Buffer, stream: Stream) -> None:
    kernel.set(0, buffer.int_ptr.to_bytes(8, "little"))
    kernel.items.value = _INPUT.size
    if code := kernel.launcher(stream.queue, 1)():
        raise failure("launch a test kernel", code)
    stream.finish()


def _shares(kernel: DriverKernel, stream: Stream, alignment: int) -> bool:
    """Whether the host and the device see each other's writes with no map or copy between them."""
    host = allocate_bytes(alignment + _INPUT.size, None, PAGE)[alignment:]
    buffer = cl.Buffer(stream.queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=host)
    for data in (_INPUT, _INPUT[::-1]):
        host[:] = data
        _run(kernel, buffer, stream)
        if not np.array_equal(host, 3 * data + 1):
            return False
    return True


def _works_by_maps(kernel: DriverKernel, stream: Stream, sharing: Sharing) -> bool:
    host, queue = sharing.pages(stream.queue.context, _INPUT.size), stream.queue
    buffer, seen = cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=host), []
    for _ in range(2):
        enqueue_map(queue, buffer, address_of(host), 0, host.size, True)
        stream.finish()
        seen.append(host.copy())
        host[:] = _INPUT
        enqueue_unmap(queue, buffer, address_of(host))
        _run(kernel, buffer, stream)
    return np.array_equal(seen[1], 3 * _INPUT + 1)
