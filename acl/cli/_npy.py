"""Reading and writing .npy and .npz files, pipes included. Nothing is ever unpickled."""

import io
import math
import os
import stat
import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from acl.core import Array, InvalidArgumentError

# .npy has no name for bfloat16, so numpy.save writes it as two raw bytes.
SAVED_BFLOAT16 = np.dtype("V2")

_HEADER_READERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}


def read_array(path: str) -> Array:
    with open(path, "rb") as file:
        try:
            status = os.fstat(file.fileno())
            return _read(file, status.st_size if stat.S_ISREG(status.st_mode) else None)
        except ValueError as error:
            raise InvalidArgumentError(f"{path}: {error}") from None


def read_archive(path: str) -> dict[str, Array]:
    arrays, place = {}, path
    try:
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                place = f"{path}, {entry.filename}"
                with archive.open(entry) as file:
                    arrays[entry.filename.removesuffix(".npy")] = _read(file, entry.file_size)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise InvalidArgumentError(f"{place}: this is not a .npz file, or it is damaged") from None
    except ValueError as error:
        raise InvalidArgumentError(f"{place}: {error}") from None
    return arrays


def savable(array: Array) -> Array:
    """bfloat16 as float32, which holds it exactly. Any other type stays."""
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def write_archive(file: IO[bytes], arrays: Mapping[str, Array]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                write_array(entry, array)


def write_array(file: IO[bytes], array: Array) -> None:
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    npy.write_array_header_1_0(file, header)
    file.write(array.ravel().view(np.uint8).data)


def _read(file: Any, size: int | None) -> Array:
    """`size` is that of the whole file, if it is known."""
    shape, fortran_order, dtype = _read_header(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which are never loaded; save an array of numbers")
    if min(shape, default=0) < 0:
        raise ValueError(f"the .npy header is damaged: it gives the shape {shape}")
    needed = math.prod(shape) * dtype.itemsize
    present = needed if size is None else size - file.tell()
    if present >= needed:
        data = np.empty(needed, np.uint8)
        present = file.readinto(data.data)
    if present < needed:
        raise ValueError(
            f"the file is truncated: {dtype} {shape} needs {needed:,} bytes, but has {present:,}"
        )
    return np.ndarray(shape, dtype, data, order="F" if fortran_order else "C")


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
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
