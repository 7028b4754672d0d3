"""Descriptors, between C's order (fastest dimension first) and NumPy's."""

import sys
from collections.abc import Sequence

from acl import (
    ActivationKind,
    DataType,
    InvalidArgumentError,
    OutOfMemoryError,
    QuantizedDescriptor,
    TensorDescriptor,
)
from acl.core import MAX_DIMENSIONS, byte_range, require_fixed

from ._dims import from_c, to_c
from ._ffi import Pointer, Struct, bridges, constant, ffi, required

_CODES = {
    DataType.UINT8: constant("AclUInt8"),
    DataType.INT8: constant("AclInt8"),
    DataType.UINT16: constant("AclUInt16"),
    DataType.INT16: constant("AclInt16"),
    DataType.UINT32: constant("AclUint32"),
    DataType.INT32: constant("AclInt32"),
    DataType.FLOAT16: constant("AclFloat16"),
    DataType.BFLOAT16: constant("AclBFloat16"),
    DataType.FLOAT32: constant("AclFloat32"),
    DataType.INT64: constant("AclExtInt64"),
    DataType.UINT64: constant("AclExtUInt64"),
    DataType.BOOL: constant("AclExtBool"),
}
_TYPES = {code: dtype for dtype, code in _CODES.items()}


def read_descriptor(name: str, desc: Pointer) -> TensorDescriptor:
    """The scalars are checked first, since a host that gets them wrong may leave the pointers unset."""
    code, ndims = required(name, desc).data_type, desc.ndims
    if code not in _TYPES:
        raise InvalidArgumentError(f"{name}'s data_type is {code}; expected one of {sorted(_TYPES)}")
    if not 0 <= ndims <= MAX_DIMENSIONS:
        raise InvalidArgumentError(f"{name}'s ndims is {ndims}; expected 0 to {MAX_DIMENSIONS}")
    shape = ffi.unpack(required(f"{name}'s shape", desc.shape), ndims)[::-1] if ndims else ()
    strides = ffi.unpack(desc.strides, ndims)[::-1] if ndims and desc.strides else None
    try:
        descriptor = TensorDescriptor([*map(from_c, shape)], _TYPES[code], strides)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{name}: {error}") from None
    if descriptor.is_fixed and descriptor.nbytes > sys.maxsize:
        raise OutOfMemoryError(f"{name} has {descriptor.nbytes:,} bytes, which is more than any memory")
    return descriptor


def read_placed_descriptor(name: str, desc: Pointer) -> tuple[TensorDescriptor, int]:
    """A descriptor with its boffset."""
    descriptor, boffset = read_descriptor(name, desc), desc.boffset
    require_fixed(descriptor)
    (low, high), itemsize = byte_range(descriptor), descriptor.dtype.itemsize
    if boffset < -low or boffset % itemsize:
        raise InvalidArgumentError(
            f"{name}'s boffset is {boffset}; expected a multiple of {itemsize} bytes, from {-low} up"
        )
    if boffset + high > sys.maxsize:
        raise OutOfMemoryError(f"{name} spans {boffset + high:,} bytes, which is more than any memory")
    return descriptor, boffset


def write_descriptor(desc: Pointer, descriptor: TensorDescriptor, boffset: int = 0) -> None:
    """The arrays come from malloc, and are the host's to free."""
    if isinstance(descriptor, QuantizedDescriptor):
        descriptor = TensorDescriptor(descriptor.shape, descriptor.dtype)
    code = type_code(descriptor.dtype)
    shape = _host_array("int32_t", [*map(to_c, descriptor.shape[::-1])])
    try:
        strides = _host_array("int64_t", () if descriptor.is_dense else descriptor.strides[::-1])
    except MemoryError:
        bridges[0].release(shape)
        raise
    desc[0] = descriptor.ndim, shape, code, strides, boffset


def type_code(dtype: DataType) -> int:
    return _CODES[dtype]


def _host_array(kind: str, values: Sequence[int]) -> Pointer:
    if not values:
        return ffi.NULL
    array = ffi.cast(f"{kind} *", bridges[0].allocate(len(values) * ffi.sizeof(kind)))
    if not array:
        raise MemoryError
    array[0 : len(values)] = values
    return array


def read_activation(info: Struct) -> tuple[ActivationKind, float, float]:
    try:
        kind = ActivationKind(info.type)
    except ValueError:
        kind = ActivationKind.IDENTITY
    return kind, info.a, info.b
