"""A process that turns sources into binaries. It is run as a script, and is never imported.

It calls OpenCL through ctypes, because importing acl or pyopencl would take longer than most builds.
Requests and replies are marshalled over the socket that is its standard input:

    (library, platform, place of the device there)    the device's name, once the driver is loaded
    None                                              None, once the device is open
    (source or binary, options), any number of times  the binary, or None if it does not build

Any other failure ends the process.
"""

import marshal
import os
import threading
from ctypes import (
    CDLL,
    addressof,
    byref,
    c_char_p,
    c_size_t,
    c_uint,
    c_uint64,
    c_void_p,
    create_string_buffer,
)
from queue import SimpleQueue
from typing import Any

_PLATFORM_NAME, _PLATFORM_VERSION, _DEVICE_NAME, _ALL_DEVICES = 0x902, 0x901, 0x102B, c_uint64(0xFFFFFFFF)
_BINARY_SIZES, _BINARIES = 0x1165, 0x1166


def _handles(call: Any, *arguments: object) -> list[c_void_p]:
    found, count = (c_void_p * 256)(), c_uint()
    call(*arguments, len(found), found, byref(count))
    return [c_void_p(each) for each in found[: count.value]]


def _text(call: Any, handle: c_void_p, query: int) -> str:
    text = create_string_buffer(4096)
    call(handle, query, c_size_t(len(text)), text, None)
    return text.value.decode()


def _build(api: CDLL, context: c_void_p, device: c_void_p, code: str | bytes, options: str) -> bytes | None:
    if isinstance(code, str):
        text = c_char_p(code.encode(errors="replace"))
        program = c_void_p(api.clCreateProgramWithSource(context, 1, byref(text), None, None))
    else:
        given = byref(device), byref(c_size_t(len(code))), byref(c_char_p(code))
        program = c_void_p(api.clCreateProgramWithBinary(context, 1, *given, None, None))
    if not program or api.clBuildProgram(program, 1, byref(device), options.encode(), None, None):
        return None
    size, word = c_size_t(), c_size_t(8)
    if api.clGetProgramInfo(program, _BINARY_SIZES, word, byref(size), None):
        return None
    binary = create_string_buffer(size.value)
    failed = api.clGetProgramInfo(program, _BINARIES, word, byref(c_void_p(addressof(binary))), None)
    return None if failed else binary.raw


def _listen(requests: SimpleQueue[Any]) -> None:
    """Ends the process when its parent goes, even in the middle of a build."""
    try:
        with open(0, "rb", closefd=False) as stream:
            while True:
                requests.put(marshal.load(stream))
    finally:
        os._exit(0)


def _reply(message: str | bytes | None) -> None:
    with open(0, "wb", closefd=False) as stream:
        marshal.dump(message, stream)


def _serve() -> None:
    requests: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    library, wanted, place = requests.get()
    api = CDLL(None if hasattr(CDLL(None), "clBuildProgram") else library)  # as pyopencl is bound
    for create in (api.clCreateContext, api.clCreateProgramWithSource, api.clCreateProgramWithBinary):
        create.restype = c_void_p
    platform = next(
        each
        for each in _handles(api.clGetPlatformIDs)
        if wanted == [_text(api.clGetPlatformInfo, each, q) for q in (_PLATFORM_NAME, _PLATFORM_VERSION)]
    )
    device = _handles(api.clGetDeviceIDs, platform, _ALL_DEVICES)[place]
    _reply(_text(api.clGetDeviceInfo, device, _DEVICE_NAME))
    requests.get()
    if context := c_void_p(api.clCreateContext(None, 1, byref(device), None, None, None)):
        _reply(None)
        while True:
            _reply(_build(api, context, device, *requests.get()))


if __name__ == "__main__":
    try:
        _serve()
    finally:
        os._exit(1)
