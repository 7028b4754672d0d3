"""Value: what operators are lowered on. It is an array known when planning, or a tensor of a sketch.

Work on known values is folded. Images that a convolution or a pool has moved to NHWC stay there, behind
ONNX's NCHW shape, through all the work that does not care.

A known array may hold Dims, as the result of Shape does. Arithmetic on a few of those is folded too. All
other work on them goes to the device, so that the plan holds for other sizes.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from acl import ops
from acl.core import Array, UnsupportedConfigError, is_fixed, leaves, mapped, same
from acl.fusion import TensorInfo
from acl.onnx import _host, _sizes
from acl.onnx._allowance import affords, counted
from acl.onnx._tensors import numpy_type

if TYPE_CHECKING:
    from acl.onnx._builder import Builder

FLOAT_TYPES = frozenset(("float32", "float16", "bfloat16"))
TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
HALF_MAX = 65504.0
_MOST_LISTED = 1 << 20  # positions; more are left to the device


class NeedsDeviceError(Exception):
    """Work that cannot be folded was asked of values that belong to no sketch."""


class Value:
    reshaped_from: "Value | None" = None  # the value of which this one is a reshape
    spread_from: "Value | None" = None  # or a broadcast, which Dims may keep from being folded
    _swapped: "Value | None" = None  # or the batch of matrices of which it is the transpose
    is_picture = False  # it is computed from a camera's bytes, so can be stored in any layout at no cost

    def __init__(
        self,
        data: Array | TensorInfo,
        builder: "Builder | None",
        nhwc: "Value | None" = None,
        dtype: str = "int64",
    ):
        """`dtype` is that of an array of objects, which are integers and Dims."""
        if isinstance(data, np.ndarray) and data.dtype == object and is_fixed(*data.flat):
            data = data.astype(numpy_type(dtype))
        self.data, self.builder = data, builder
        self.nhwc = nhwc  # the value of which this one is the NCHW view
        self.shape: tuple[int, ...] = data.shape
        self.ndim, self.size = data.ndim, data.size
        self.is_known = not isinstance(data, TensorInfo)
        self.has_dims = self.is_known and data.dtype == object
        self.dtype: str = (
            data.dtype.value if isinstance(data, TensorInfo) else dtype if self.has_dims else data.dtype.name
        )

    @property
    def extents(self) -> Array:
        """The contents, with any Dims."""
        if isinstance(self.data, TensorInfo):
            raise UnsupportedConfigError("a shape depends on values that only the device computes")
        return self.data

    @property
    def array(self) -> Array:
        """The contents as numbers, which holds the plan to the present value of any Dims in them."""
        return self.extents.astype(numpy_type(self.dtype)) if self.has_dims else self.extents

    @property
    def tensor(self) -> TensorInfo:
        return (
            self.data if isinstance(self.data, TensorInfo) else self._sketch().constant(self.data, self.dtype)
        )

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOAT_TYPES or self.dtype == "float64"

    @property
    def fits_half(self) -> bool:
        """False for a known value that f16 would overflow, such as the fill of a mask."""
        if not (self.is_known and self.is_float and self.size):
            return True
        if self.has_dims:
            return False
        values = _host.unrepeated(self.array)
        return bool(values.min() >= -HALF_MAX and values.max() <= HALF_MAX)

    def known(self, array: Any, dtype: Any = None) -> "Value":
        """Another value for the same sketch."""
        return Value(np.asarray(array, dtype), self.builder)

    def stored_as(self, dtype: str) -> "Value":
        """In another type, for when it is stored. A float that stays in a register is not rounded."""
        if dtype == self.dtype:
            return self
        if self.nhwc is not None:
            return from_nhwc(self.nhwc.stored_as(dtype))
        if isinstance(self.data, TensorInfo) and self.is_float and dtype in FLOAT_TYPES:
            return Value(self._sketch().copy(self.data, dtype), self.builder)
        return apply("cast", self, dtype)

    def operand(self, dtype: str) -> "Value":
        """As a tensor of that type. A weight is converted as it is uploaded, so that plans share it."""
        if isinstance(self.data, TensorInfo):
            return self.stored_as(dtype)
        return Value(self._sketch().constant(self.data, dtype), self.builder)

    def reshape(self, shape: Sequence[int]) -> "Value":
        if same(shape := tuple(shape), self.shape):
            return self
        if self.reshaped_from is not None and same(shape, self.reshaped_from.shape):
            return self.reshaped_from  # which may be in NHWC
        # PyTorch transposes keys with their batch axes merged, and strides could not express that.
        if (first := self._swapped and self._swapped.reshaped_from) is not None and first.ndim > 2:
            *batch, rows, columns = first.shape
            if same(shape, (*batch, columns, rows)) and same(shape[-2:], self.shape[-2:]):
                return first.swap_last()
        result = apply("reshape", self, shape)
        result.reshaped_from = self
        return result

    def transpose(self, axes: Sequence[int]) -> "Value":
        if self.nhwc is not None and tuple(axes) == TO_NHWC:
            return self.nhwc
        if not self.is_known and tuple(axes) == TO_NCHW:
            return from_nhwc(self)
        result = apply("transpose", self, tuple(axes))
        result._swapped = self if tuple(axes) == (0, 2, 1) else None
        return result

    def swap_last(self) -> "Value":
        return self.transpose((*range(self.ndim - 2), self.ndim - 1, self.ndim - 2))

    def broadcast_to(self, shape: Sequence[int]) -> "Value":
        if same(tuple(shape), self.shape):
            return self
        result = apply("broadcast_to", self, tuple(shape))
        result.spread_from = self
        return result

    def cut(self, axis: int, part: slice) -> "Value":
        if self.nhwc is not None:
            return from_nhwc(self.nhwc.cut(TO_NCHW[axis], part))
        return apply("index", self, (*[slice(None)] * (axis % self.ndim), part))

    def __add__(self, other: "Value | float") -> "Value":
        return each("add", self, other)

    def __sub__(self, other: "Value | float") -> "Value":
        return each("subtract", self, other)

    def __mul__(self, other: "Value | float") -> "Value":
        return each("multiply", self, other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return each("divide", self, other)

    def _sketch(self) -> "Builder":
        if self.builder is None:
            raise NeedsDeviceError
        return self.builder


def apply(name: str, *arguments: Any, **keywords: Any) -> Value:
    """A function of acl.ops, folded if its operands are known and the host can do it."""
    values = [value for value in leaves(arguments) if isinstance(value, Value)]
    if all(value.is_known for value in values):
        arrays = mapped(arguments, lambda value: value.extents if isinstance(value, Value) else value)
        if any(value.has_dims for value in values) or _sizes.has_dims(arguments):
            dtype = (
                arguments[1]
                if name == "cast"
                else next((x.dtype for x in values if x.dtype != "bool"), "int64")
            )
            if (result := _sizes.fold(name, arrays, keywords)) is not None:
                return Value(result, values[0].builder, dtype=dtype)
        elif (result := _host.fold(name, arrays, keywords)) is not None:
            return values[0].known(result)
    tensors = mapped(arguments, lambda value: value.tensor if isinstance(value, Value) else value)
    return Value(getattr(ops, name)(*tensors, **keywords), values[0].builder)


def each(name: str, *arguments: Any) -> Value:
    """An elementwise function. It is done in NHWC if any operand is there."""
    values = [value for value in arguments if isinstance(value, Value)]
    if all(value.nhwc is None for value in values) or any(value.ndim > 4 for value in values):
        return apply(name, *arguments)
    return from_nhwc(apply(name, *(nhwc_view(x) if isinstance(x, Value) else x for x in arguments)))


def reduce(name: str, x: Value, axes: Sequence[int]) -> Value:
    """The reduced axes stay, with length 1."""
    if x.nhwc is not None:
        return from_nhwc(reduce(name, x.nhwc, [TO_NCHW[axis] for axis in axes]))
    return apply(name, x, tuple(axes), keepdims=True)


def concat(parts: Sequence[Value], axis: int) -> Value:
    if any(part.nhwc is not None for part in parts) and all(part.ndim == 4 for part in parts):
        return from_nhwc(apply("concat", [nhwc_view(part) for part in parts], TO_NCHW[axis]))
    return apply("concat", list(parts), axis)


def pad(x: Value, widths: Sequence[tuple[int, int]], fill: float = 0, mode: str = "constant") -> Value:
    if x.nhwc is not None:
        return from_nhwc(pad(x.nhwc, [widths[axis] for axis in TO_NHWC], fill, mode))
    size = math.prod(extent + sum(pair) for extent, pair in zip(x.shape, widths, strict=True))
    if x.is_known and is_fixed(size) and x.size <= 64 and size <= 512:  # exporters pad lists of extents
        filled: Any = {"constant_values": fill} if mode == "constant" else {}
        return Value(np.pad(x.extents, widths, mode, **filled), x.builder, dtype=x.dtype)  # type: ignore[call-overload]
    return apply("pad", x, list(widths), fill, mode)


def positions(like: Value, shape: tuple[int, ...], axis: int) -> Value:
    """0, 1, 2... along one axis of a shape, and of length 1 along the others."""
    count = shape[axis]
    if is_fixed(count) and count <= _MOST_LISTED and affords(8 * count):
        numbers = like.known(counted(np.arange(count)))
    else:
        numbers = Value(like._sketch().positions(count), like.builder)
    return numbers.reshape([count if each == axis else 1 for each in range(len(shape))])


def nhwc_view(x: Value) -> Value:
    return x.reshape((*[1] * (4 - x.ndim), *x.shape)).transpose(TO_NHWC)


def to_nhwc(x: Value, dtype: str) -> Value:
    """Images as they are stored for a window to slide over: moved now, unless they were before."""
    if x.nhwc is not None or x.is_known:
        return nhwc_view(x).operand(dtype)
    return Value(x._sketch().copy(nhwc_view(x).tensor, dtype), x.builder)


def from_nhwc(images: Value) -> Value:
    view = apply("transpose", images, TO_NCHW)
    return Value(view.data, view.builder, None if view.is_known else images)
