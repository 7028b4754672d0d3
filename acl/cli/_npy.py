"""Reading and writing .npy files, pipes included. Nothing is ever unpickled."""

import io
import math
import os
import stat
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from acl.core._dtypes import Array
from acl.core._errors import InvalidArgumentError

_HEADER_READERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}


def read_array(path: str) -> Array:
    with open(path, "rb") as file:
        try:
            return _read(file)
        except ValueError as error:
            raise InvalidArgumentError(f"{path}: {error}") from None


def write_array(file: BinaryIO, array: Array) -> None:
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    npy.write_array_header_1_0(file, header)
    file.write(array.ravel().data)


def _read(file: io.BufferedReader) -> Array:
    shape, fortran_order, dtype = _read_header(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which are never loaded; save an array of numbers")
    if min(shape, default=0) < 0:
        raise ValueError(f"the .npy header is damaged: it gives the shape {shape}")
    needed, status = math.prod(shape) * dtype.itemsize, os.fstat(file.fileno())
    present = status.st_size - file.tell() if stat.S_ISREG(status.st_mode) else needed
    if present >= needed:
        data = np.empty(needed, np.uint8)
        present = file.readinto(data.data)
    if present < needed:
        raise ValueError(
            f"the file is truncated: {dtype} {shape} needs {needed:,} bytes, but has {present:,}"
        )
    return np.ndarray(shape, dtype, data, order="F" if fortran_order else "C")


def _read_header(file: io.BufferedReader) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    start = file.read(npy.MAGIC_LEN)
    if not start:
        raise ValueError("the file is empty")
    if start.startswith(b"PK"):
        raise ValueError("this is an archive, such as .npz; save one array with numpy.save")
    if not start.startswith(npy.MAGIC_PREFIX):
        raise ValueError("this is not a .npy file; save an array with numpy.save")
    try:
        version = npy.read_magic(io.BytesIO(start))
        if version in _HEADER_READERS:
            return _HEADER_READERS[version](file)
    except (ValueError, TypeError, SyntaxError, TokenError):
        raise ValueError("the .npy header is damaged or truncated") from None
    raise ValueError(f"version {version[0]}.{version[1]} of the .npy format is not supported; use 1.0 or 2.0")
