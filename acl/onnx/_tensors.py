"""ONNX's element types, and reading a TensorProto from the model or from a file beside it."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from acl.core import Array, DataType
from acl.onnx._errors import ModelError
from acl.runtime import allocate_bytes

_NAMES = (
    *("undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool"),
    *("float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16", "float8e4m3fn"),
    *("float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4", "int4", "float4e2m1", "float8e8m0"),
)
_FIELDS = {
    "float32": ("float_data", "f4"),
    "float64": ("double_data", "f8"),
    "int64": ("int64_data", "i8"),
    "uint32": ("uint64_data", "u8"),
    "uint64": ("uint64_data", "u8"),
}
_EXTERNAL = 1

DEVICE_TYPES = frozenset(each.value for each in DataType)
NIBBLE_TYPES = {"int4": "int8", "uint4": "uint8"}  # each with the type that holds it on a device
HOST_TYPES = DEVICE_TYPES | {"float64", *NIBBLE_TYPES}


def type_name(code: object) -> str:
    return _NAMES[code] if isinstance(code, int) and 0 <= code < len(_NAMES) else f"number {code}"


def numpy_type(name: str) -> np.dtype[Any]:
    if name in NIBBLE_TYPES:
        import ml_dtypes  # here, since few models need it

        nibble: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(nibble)
    return DataType(name).numpy if name in DEVICE_TYPES else np.dtype(name)


def aligned(array: Array) -> Array:
    """A dense copy that a CPU device can use where it lies."""
    copy = allocate_bytes(array.nbytes, None).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def external_record(tensor: Any) -> dict[str, str] | None:
    """Where a TensorProto's contents are, if they are not in it."""
    if tensor.data_location != _EXTERNAL:
        return None
    return {each.key: each.value for each in tensor.external_data}


def read_tensor(tensor: Any, model: Path | None) -> Array:
    """The contents of a TensorProto of one of HOST_TYPES. `model` is the file that it came from."""
    name, shape = type_name(tensor.data_type), tuple(tensor.dims)
    dtype, what = numpy_type(name), f"the tensor {tensor.name!r}"
    if min(shape, default=0) < 0:
        raise ModelError(f"{what} has the shape {shape}")
    count = math.prod(shape)
    size = (count + 1) // 2 if name in NIBBLE_TYPES else count * dtype.itemsize
    if (record := external_record(tensor)) is not None:
        data = _read_external(what, record, size, model)
    elif tensor.HasField("raw_data"):
        data = np.frombuffer(tensor.raw_data, np.uint8)
    else:
        field, field_type = _FIELDS.get(name, ("int32_data", "i4"))
        listed = np.array(getattr(tensor, field), field_type)
        stored = np.uint16 if name.endswith("float16") else np.uint8 if name in NIBBLE_TYPES else dtype
        data = listed.astype(stored).view(np.uint8)
    if data.size != size:
        raise ModelError(f"{what} is {name} {shape}, which takes {size:,} bytes, but has {data.size:,}")
    return (unpacked(data, 4)[:count] if name in NIBBLE_TYPES else data).view(dtype).reshape(shape)


def unpacked(data: Array, bits: int) -> Array:
    """A byte for each code of `bits` in the last axis. The first in a byte has its low bits."""
    codes = np.empty((*data.shape[:-1], data.shape[-1] * 8 // bits), np.uint8)
    for place in range(8 // bits):
        codes[..., place :: 8 // bits] = data >> place * bits & (1 << bits) - 1
    return codes


def _belongs_to(model: Path, data: Path) -> bool:
    """Whether `data`, a path with no links in it, is in the model's folder or in the same hub cache.

    A hub cache has links in REPOSITORY/snapshots, to files under REPOSITORY/blobs or under a folder of
    blobs beside the repositories, which they share.
    """
    folder, file = model.parent.resolve(), model.resolve()
    if data.is_relative_to(folder) or data.parent == file.parent:
        return True
    repositories = [each.parent for each in folder.parents if each.name == "snapshots"]
    return any(
        all({repository / "blobs", repository.parent / "blobs"} & {*each.parents} for each in (file, data))
        for repository in repositories
    )


def _read_external(what: str, entries: dict[str, str], size: int, model: Path | None) -> Array:
    location = entries.get("location", "")
    if model is None:
        raise ModelError(
            f"{what} is in the file {location!r}; load the model by its path, so that it is found"
        )
    try:
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", size))
        path = Path(os.path.realpath(model.parent / location))
    except (ValueError, TypeError):
        raise ModelError(f"{what} has a damaged record of external data: {entries}") from None
    if os.path.isabs(location) or ".." in Path(location).parts or not _belongs_to(model, path):
        raise ModelError(f"{what} is in {location!r}, but data is read only from the model's own folder")
    if not os.path.isfile(path):
        raise ModelError(f"{what} is in {location!r}, and the model's folder has no such file")
    if length != size or offset < 0:
        raise ModelError(f"{what} takes {size:,} bytes, but is given {length:,} at offset {offset:,}")
    if (present := path.stat().st_size) < offset + size:
        raise ModelError(f"{location!r} is truncated: {what} ends at byte {offset + size:,} of {present:,}")
    return np.fromfile(path, np.uint8, size, offset=offset)
