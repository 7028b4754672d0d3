"""Quantised weights."""

import sys
from collections.abc import Callable
from typing import Any

import acl
from acl import ClTensor, InvalidArgumentError, QuantizedTensor
from acl.core import integer

from .._attributes import MAX_BYTES, parse
from .._descriptors import read_descriptor
from .._entry import entry
from .._ffi import Pointer, drivers_may_load, ffi, read_text, required
from .._handles import contexts, sketches, tensors
from .._tensor import Tensor


@entry
def AclCreateTensorFromGguf(
    tensor: Pointer, ctx: int, desc: Pointer, format: Pointer, data: Pointer, size: int
) -> None:
    context, layout = contexts[ctx], read_descriptor("desc", desc)
    name = read_text(required("format", format))
    if not layout.is_fixed or not layout.is_dense:
        raise InvalidArgumentError("desc must have no strides and no Dim")
    if size > sys.maxsize:
        raise InvalidArgumentError(f"size is {size:,}, which is more than any memory")
    raw = ffi.buffer(required("data", data), size) if size else b""
    _create(tensor, lambda: QuantizedTensor.from_gguf(context, raw, name, layout.shape, layout.dtype))


@entry
def AclCreateTensorFromCodes(
    tensor: Pointer, codes: int, scale: int, zero_point: int, attributes: Pointer
) -> None:
    source, factor = tensors[codes].tensor, tensors[scale].tensor
    zero = tensors[zero_point].tensor if zero_point else None
    options = _options(attributes, "bits", "block", "axis", "dtype")
    _create(tensor, lambda: QuantizedTensor.from_codes(source.context, source, factor, zero, **options))


@entry
def AclQuantizeTensor(tensor: Pointer, weights: int, format: Pointer, attributes: Pointer) -> None:
    source, name = tensors[weights].tensor, read_text(required("format", format))
    options = _options(attributes, "block", "axis")
    _create(tensor, lambda: acl.quantize(source, name, **options))


@entry
def AclTransposeWeights(tensor: Pointer, weights: int) -> None:
    if not isinstance(source := tensors[weights].tensor, QuantizedTensor):
        raise InvalidArgumentError("the tensor is not quantised; strides transpose any other")
    _create(tensor, source.transpose)


@entry
def AclSketchWeights(id: Pointer, sketch: int, weights: int) -> None:
    required("id", id)
    id[0] = sketches[sketch].input(tensors[weights].tensor.descriptor, False)


def _create(out: Pointer, make: Callable[[], ClTensor]) -> None:
    with drivers_may_load():
        tensors.create(out, lambda: Tensor(make(), 0))


def _options(attributes: Pointer, *known: str) -> dict[str, Any]:
    if len(text := read_text(attributes) or "") > MAX_BYTES:
        raise InvalidArgumentError(f"the attributes are longer than {MAX_BYTES} bytes")
    options = parse(text)
    for name in options.keys() - known:
        raise InvalidArgumentError(f"there is no attribute {name}; there are {', '.join(known)}")
    return options | ({"axis": -1 - integer("axis", options["axis"])} if "axis" in options else {})
