"""Finds out whether a device gives right answers, and whether it can work in host memory."""

import numpy as np
import pyopencl as cl

from acl.core import DeviceError, Launch
from acl.runtime._api import DriverKernel, driver, failure
from acl.runtime._compile import CompileContext
from acl.runtime._devices import obstacle
from acl.runtime._host import HOST_ALIGNMENT, allocate_bytes
from acl.runtime._stream import Stream

_SOURCE = """\
kernel __attribute__((reqd_work_group_size(1, 1, 1))) void probe(global uchar *x)
{
    x[get_global_id(0)] = 3 * x[get_global_id(0)] + 1;
}
"""
_INPUT = np.arange(64, dtype=np.uint8)

_verdicts: dict[tuple[str, str, str], int] = {}


def probe(compiler: CompileContext, stream: Stream) -> int:
    """Run a kernel, once per process. Return the alignment at which host memory is shared, or 0 for never."""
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
            alignments = (1, HOST_ALIGNMENT) if info.is_cpu else ()
            _verdicts[key] = next((each for each in alignments if _shares(kernel, stream, each)), 0)
    return _verdicts[key]


def _run(kernel: DriverKernel, buffer: cl.Buffer, stream: Stream) -> None:
    kernel.set(0, buffer.int_ptr.to_bytes(8, "little"))
    kernel.items.value = _INPUT.size
    if code := kernel.launcher(stream.queue, 1)():
        raise failure("launch a test kernel", code)
    stream.finish()


def _shares(kernel: DriverKernel, stream: Stream, alignment: int) -> bool:
    """Whether the host and the device see each other's writes with no map or copy between them."""
    host = allocate_bytes(alignment + _INPUT.size, None)[alignment:]
    buffer = cl.Buffer(stream.queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=host)
    for data in (_INPUT, _INPUT[::-1]):
        host[:] = data
        _run(kernel, buffer, stream)
        if not np.array_equal(host, 3 * data + 1):
            return False
    return True
