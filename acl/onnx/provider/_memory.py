"""Arrays over onnxruntime's memory. They are of use only in the call that gave the address."""

import ctypes
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import Array

# An array is made fastest at an offset into a buffer. This one cannot start at 0, which NumPy takes for none.
_EVERYTHING = memoryview((ctypes.c_char * sys.maxsize).from_address(1))


def array_at(address: int, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """An empty tensor may have the address 0."""
    return np.ndarray(shape, dtype, _EVERYTHING, address and address - 1)
