"""Element types."""

from enum import StrEnum
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from acl.core._errors import ArgumentTypeError, InvalidArgumentError

Array: TypeAlias = npt.NDArray[Any]


class DataType(StrEnum):
    """An element type. It equals its NumPy name and its NumPy type."""

    UINT8 = "uint8"
    INT8 = "int8"
    UINT16 = "uint16"
    INT16 = "int16"
    UINT32 = "uint32"
    INT32 = "int32"
    UINT64 = "uint64"
    INT64 = "int64"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    FLOAT32 = "float32"
    BOOL = "bool"

    @property
    def itemsize(self) -> int:
        """Bytes in one element."""
        return _ITEM_SIZES[self]

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy type."""
        if self is DataType.BFLOAT16:
            import ml_dtypes  # slower to import than all the rest of acl

            return np.dtype(ml_dtypes.bfloat16)  # type: ignore[no-any-return]
        return np.dtype(self.value)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, np.dtype) or (isinstance(other, type) and issubclass(other, np.generic)):
            other = np.dtype(other).name
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


DataTypeLike: TypeAlias = DataType | npt.DTypeLike

# The floating types, with the names that heuristics files give them.
FLOATS = {DataType.FLOAT32: "f32", DataType.FLOAT16: "f16", DataType.BFLOAT16: "bf16"}
# The integers that can be multiplied as matrices. Signed or not, they share their trees.
CODES = {DataType.UINT8: "qasymm8", DataType.INT8: "qasymm8"}
TREE_TYPES = FLOATS | CODES
TIMED_NAMES = "f32, f16, bf16 or qasymm8"

_ITEM_SIZES = {each: 2 if each is DataType.BFLOAT16 else each.numpy.itemsize for each in DataType}
_BY_NAME = {each.value: each for each in DataType} | {name: each for each, name in FLOATS.items()}


def data_type(given: DataTypeLike) -> DataType:
    """The DataType for a name such as "float32" or "f32", or for a NumPy type of either byte order."""
    if isinstance(given, str) and given in _BY_NAME:
        return _BY_NAME[given]
    try:
        name = "None" if given is None else np.dtype(given).name
    except (TypeError, ValueError, SyntaxError):  # NumPy reads leading digits as Python
        name = repr(given)
    if name not in _BY_NAME:
        raise ArgumentTypeError(f"the element type {name} is not supported; use one of {', '.join(DataType)}")
    return _BY_NAME[name]


def timed_type(given: DataTypeLike) -> DataType:
    """The type in which work is timed and tuned, for a type of a tree. That for "qasymm8" is int8."""
    is_named = isinstance(given, str) and given in CODES.values()
    if is_named or (dtype := data_type(given)) in CODES:
        return DataType.INT8
    if dtype not in FLOATS:
        raise InvalidArgumentError(f"dtype is {dtype}; expected {TIMED_NAMES}")
    return dtype


def product_type(dtype: DataType) -> DataType:
    """That of the product of two matrices of this type."""
    return DataType.INT32 if dtype in CODES else dtype


def saturated(array: Array, target: np.dtype[Any]) -> Array:
    """Floats as an integer `target`, as on the device: they saturate, and NaN becomes 0. Else `array`."""
    if target.kind not in "iu" or array.dtype.kind in "biu":
        return array
    wide, limits = np.nan_to_num(array.astype(np.float64)), np.iinfo(target)
    top = float(limits.max)  # rounded up for 64 bits, so clipping to it would not do
    inside = np.clip(wide, limits.min, np.nextafter(top, 0)).astype(target)
    return np.where(wide >= top, target.type(limits.max), inside)
