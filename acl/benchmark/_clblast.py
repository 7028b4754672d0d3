"""CLBlast as a peer, through its C API, on our OpenCL context and our operands' buffers."""

import ctypes
from ctypes import c_float, c_int, c_size_t, c_void_p

from acl.benchmark._case import Case
from acl.benchmark._timing import Contender
from acl.core import DataType, DeviceError
from acl.runtime import ClTensor

_LIBRARY = "libclblast.so.1"
_ROW_MAJOR, _AS_STORED, _TRANSPOSED = 101, 111, 112


class ClBlast:
    description = f"CLBlast ({_LIBRARY})"

    def __init__(self) -> None:
        self._library = ctypes.CDLL(_LIBRARY)

    def contenders(self, case: Case) -> dict[str, Contender]:
        if case.dtype is not DataType.FLOAT32:  # its half precision accumulates in f16
            return {}
        shape, queue, out = case.shape, case.context.default_queue, case.new_output()
        batched = shape.batch > 1

        def matrix(tensor: ClTensor, transposed: bool) -> list[object]:
            rows, columns = tensor.shape[-2:]
            sizes = [tensor.offset // 4, rows if transposed else columns] + [rows * columns] * batched
            return [c_void_p(tensor.cl_mem.int_ptr), *map(c_size_t, sizes)]

        function = self._library["CLBlastSgemmStridedBatched" if batched else "CLBlastSgemm"]
        arguments = (
            c_int(_ROW_MAJOR),
            *(c_int(_TRANSPOSED if each else _AS_STORED) for each in (shape.trans_a, shape.trans_b)),
            *map(c_size_t, (shape.m, shape.n, shape.k)),
            c_float(1),
            *matrix(case.a, shape.trans_a),
            *matrix(case.b, shape.trans_b),
            c_float(0),
            *matrix(out, False),
            *[c_size_t(shape.batch)] * batched,
            ctypes.pointer(c_void_p(queue.cl_queue.int_ptr)),
            None,  # no event
        )

        def call() -> None:
            if status := function(*arguments):
                raise DeviceError(f"CLBlast failed with status {status}")

        return {"clblast": Contender(call, queue.finish, lambda: case.read(out))}
