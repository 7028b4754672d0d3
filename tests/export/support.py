"""The C runner, called through ctypes, and descriptions of devices that are not here."""

import ctypes
import json
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from enum import IntEnum
from pathlib import Path

import numpy as np

import acl

RUNNER = Path(acl.__file__).with_name("export") / "runner"
STORED = Path(__file__).with_name("stored")

_GPU = {"compute_units": 4, "max_work_group_size": 256, "local_memory": 32768, "global_memory": 1 << 33}
_GPU |= {"max_allocation": 1 << 31}
MALI = _GPU | {
    "name": "Mali-G610 r0p0",
    "vendor": "ARM",
    "platform": "ARM Platform",
    "rounds_division": False,
}
H100 = _GPU | {"name": "NVIDIA H100", "vendor": "NVIDIA", "platform": "NVIDIA CUDA", "driver": "580.1"}
H100 |= {"sm_version": 90, "compute_units": 132, "max_work_group_size": 1024, "local_memory": 49152}
H100 |= {"max_parameter_size": 4352}


def describe(path, facts, **more):
    path.write_text(json.dumps({"format": "acl device", "version": 1, "device": facts, **more}))
    return path


class Status(IntEnum):
    SUCCESS, INVALID_ARGUMENT, BAD_FILE, OTHER_VERSION, OTHER_DEVICE = range(5)
    OUT_OF_MEMORY, DRIVER_ERROR, INDEX_FAULT, RANGE_FAULT = range(5, 9)


class Refusal(Exception):
    """Its text is the name of the status, a colon and the runner's message."""


class Options(ctypes.Structure):
    _fields_ = ("context", c_void_p), ("device", c_void_p), ("queue", c_void_p), ("cache_folder", c_char_p)


class Tensor(ctypes.Structure):
    _fields_ = (
        *(("name", c_char_p), ("type", c_char_p), ("role", c_int), ("rank", c_size_t)),
        *(("shape", c_int64 * 6), ("strides", c_int64 * 6), ("size", c_size_t)),
    )


class Memory(ctypes.Structure):
    _fields_ = ("array", c_void_p), ("size", c_size_t), ("buffer", c_void_p), ("offset", c_size_t)


def memory_of(given):
    """An array, a pyopencl buffer, or a buffer and an offset."""
    if isinstance(given, np.ndarray):
        span = np.lib.array_utils.byte_bounds(given)
        return Memory(given.ctypes.data, span[1] - span[0] if given.size else 0)
    buffer, offset = given if isinstance(given, tuple) else (given, 0)
    return Memory(buffer=buffer.int_ptr, offset=offset)


class Runner:
    """`source` is a path or bytes. The options are pyopencl's objects, and a cache folder."""

    def __init__(self, library, source, cache_folder=None, **objects):
        self._library, self._source, self._handle = library, source, c_void_p()
        folder = None if cache_folder is None else str(cache_folder).encode()
        options = byref(Options(cache_folder=folder, **{name: x.int_ptr for name, x in objects.items()}))
        if isinstance(source, bytes):
            self._check(
                library.AclRunnerOpenMemory(byref(self._handle), source, c_size_t(len(source)), options)
            )
        else:
            self._check(library.AclRunnerOpen(byref(self._handle), bytes(source), options))

    def call(self, name, *arguments):
        self._check(getattr(self._library, f"AclRunner{name}")(self._handle, *arguments))

    def set_sizes(self, **sizes):
        for name, size in sizes.items():
            self.call("SetSize", name.encode(), c_int64(size))

    def tensors(self):
        found = [Tensor() for _ in range(self._library.AclRunnerTensorCount(self._handle))]
        for index, each in enumerate(found):
            self.call("GetTensor", c_size_t(index), byref(each))
        return found

    def run(self, *given, how="Run"):
        self.call(how, (Memory * len(given))(*map(memory_of, given)), c_size_t(len(given)))

    def __call__(self, *inputs, **sizes):
        self.set_sizes(**sizes)
        made = self.tensors()[len(inputs) :]
        outputs = [np.empty(x.shape[: x.rank], acl.DataType(x.type.decode()).numpy) for x in made]
        self.run(*inputs, *outputs)
        return outputs

    def close(self):
        self._library.AclRunnerClose(self._handle)
        self._handle = c_void_p()

    def _check(self, status):
        if status:
            raise Refusal(f"{Status(status).name}: {self._library.AclRunnerLastError().decode()}")


def assert_same_bits(results, expected):
    assert [(x.dtype, x.shape) for x in results] == [(x.dtype, x.shape) for x in expected]
    assert [x.tobytes() for x in results] == [x.tobytes() for x in expected]
