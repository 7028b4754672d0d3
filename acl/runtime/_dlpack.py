"""DLPack through NumPy. NumPy lacks bfloat16, so that type crosses as uint16 with its code rewritten."""

import ctypes
from typing import Any

import numpy as np

from acl.core import Array, DataType, ExchangeError

CPU, OPENCL = 1, 4
_UINT, _BFLOAT = 1, 4
# Where DLTensor.dtype.code lies in each kind of capsule.
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}
_FLAGS_OFFSET, _IS_COPIED = 24, 1 << 1  # of DLManagedTensorVersioned; the older capsule has no flags

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def produce(array: Array, max_version: tuple[int, int] | None, *, is_copy: bool = False) -> Any:
    is_bfloat = array.dtype.name == "bfloat16"
    try:
        capsule = (array.view(np.uint16) if is_bfloat else array).__dlpack__(max_version=max_version)
    except BufferError as error:
        raise ExchangeError(f"cannot export the tensor: {error}") from None
    if is_bfloat:
        _type_code(capsule).value = _BFLOAT
    if is_copy and (name := _capsule_name(capsule)) == b"dltensor_versioned":
        ctypes.c_uint64.from_address(_capsule_pointer(capsule, name) + _FLAGS_OFFSET).value |= _IS_COPIED
    return capsule


def consume(producer: Any) -> Array:
    disguised = _Disguised(producer)
    array: Array = np.from_dlpack(disguised)
    return array.view(DataType.BFLOAT16.numpy) if disguised.is_bfloat else array


class _Disguised:
    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self.is_bfloat = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._producer.__dlpack__(**options)
        code = _type_code(capsule)
        if code.value == _BFLOAT:
            code.value, self.is_bfloat = _UINT, True
        return capsule


def _type_code(capsule: Any) -> ctypes.c_uint8:
    name = _capsule_name(capsule)
    return ctypes.c_uint8.from_address(_capsule_pointer(capsule, name) + _CODE_OFFSETS[name])
