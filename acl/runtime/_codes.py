"""Checks integer codes, scales and zero points, and arranges them as quantised weights are stored."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from acl.core import (
    FLOATS,
    ArgumentTypeError,
    Array,
    DataType,
    DataTypeLike,
    InvalidArgumentError,
    QuantizedDescriptor,
    ceil_div,
    data_type,
    integer,
    linear_format,
)
from acl.kernels import Codes
from acl.runtime._transfer import numbers

_NIBBLES = {"int4": np.int8, "uint4": np.uint8}  # of ml_dtypes


@dataclass(frozen=True, eq=False)
class Arranged:
    """What `upload_weights` takes."""

    descriptor: QuantizedDescriptor
    codes: Codes
    matrices: list[Array]


@dataclass(frozen=True)
class Grain:
    """Which weights share a scale. `order` transposes a tensor to the way in which it is stored."""

    order: tuple[int, ...]
    block: int  # along the last axis as stored; 0 for all of it
    scale_shape: tuple[int, ...]  # as a user gives it
    stored_scale_shape: tuple[int, ...]  # that, with an extent for each axis as stored

    @classmethod
    def of(cls, shape: tuple[int, ...], axis: Any, block: Any) -> "Grain":
        """Blocks along `axis`, or a scale for each place on `axis`, or with neither, one for all."""
        rank = len(shape)
        if not rank:
            raise InvalidArgumentError("quantised weights need an axis or more")
        if axis is None and block is None:
            return cls(tuple(range(rank)), 0, (), (1,) * rank)
        if not -rank <= (axis := integer("axis", -1 if axis is None else axis)) < rank:
            raise InvalidArgumentError(f"axis {axis} is out of range for {rank} dimensions")
        axis %= rank
        others = [each for each in range(rank) if each != axis]
        if block is None:
            return cls((axis, *others), int(rank == 1), (shape[axis],), (shape[axis], *[1] * len(others)))
        if (block := integer("block", block)) < 1:
            raise InvalidArgumentError(f"block must be 1 or more, not {block}")
        counts = [ceil_div(n, block) if each == axis else n for each, n in enumerate(shape)]
        order = (*others, axis)
        return cls(order, block * (counts[axis] > 1), tuple(counts), tuple(counts[each] for each in order))

    def descriptor(
        self, shape: tuple[int, ...], bits: int, scale: DataType, zero: DataType | None, dtype: DataTypeLike
    ) -> QuantizedDescriptor:
        stored, back = [shape[each] for each in self.order], [*map(self.order.index, range(len(shape)))]
        return QuantizedDescriptor(stored, linear_format(bits, self.block, scale, zero), dtype, back)


def arrange_codes(
    codes: Any, scale: Any, zero_point: Any, bits: Any, block: Any, axis: Any, dtype: DataTypeLike | None
) -> Arranged:
    """See `QuantizedTensor.from_codes`."""
    if bits is None:
        bits = 4 if getattr(getattr(codes, "dtype", None), "name", "") in _NIBBLES else 8
    if (bits := integer("bits", bits)) not in (4, 8):
        raise InvalidArgumentError(f"bits must be 4 or 8, not {bits}")
    codes, zero = _integers("codes", codes), _integers("zero_point", 0 if zero_point is None else zero_point)
    scale = numbers(scale)
    if scale.dtype.name not in FLOATS:
        with np.errstate(over="ignore"):
            scale = scale.astype(np.float32)
    if not np.isfinite(scale).all():
        raise InvalidArgumentError("a scale is NaN or infinite")

    if block is None and scale.size != 1 and scale.ndim < max(codes.ndim, 2):
        axis = 0 if axis is None else axis
    elif block is None and scale.size != 1:
        is_whole = axis is None and scale.shape == (*codes.shape[:-1], 1)
        block = max(codes.shape[-1], 1) if is_whole else 32
    elif block is None:
        axis, scale = None, scale.reshape(())
    grain = Grain.of(codes.shape, axis, block)
    if scale.shape != grain.scale_shape:
        share = f"blocks of {block} along" if block else "a scale for each place on"
        raise InvalidArgumentError(
            f"the scales have the shape {scale.shape}, but with {share} axis {-1 if axis is None else axis}, "
            f"codes of the shape {codes.shape} need {grain.scale_shape}"
        )
    if zero.size != 1 and zero.shape != scale.shape:
        raise InvalidArgumentError(
            f"the zero points have the shape {zero.shape}; expected one number, or the scales' {scale.shape}"
        )

    is_wide = codes.dtype.itemsize > 1
    is_signed = min(codes.min(initial=0), zero.min(initial=0)) < 0 if is_wide else codes.dtype.kind == "i"
    bias = int(is_signed) << bits - 1
    for name, values in (("code", codes), ("zero point", zero)):
        for each in map(int, (values.min(initial=0), values.max(initial=0))):
            if not 0 <= each + bias < 1 << bits:
                raise InvalidArgumentError(
                    f"the {name} {each} is outside {'u' * (not is_signed)}int{bits}, "
                    f"which holds {-bias} to {(1 << bits) - 1 - bias}"
                )
    zero = np.asarray(zero.astype(np.int16) + bias, np.uint8)
    fields = [scale] if (zero == 1 << bits - 1).all() else [scale, zero]
    scale_type, zero_type = data_type(scale.dtype), DataType.UINT8 if fields[1:] else None
    descriptor = grain.descriptor(codes.shape, bits, scale_type, zero_type, dtype or scale_type)
    *outer, columns = descriptor.stored_shape
    count = descriptor._format.fields[0].count(columns)

    def matrix(field: Array) -> Array:
        field = np.broadcast_to(field.reshape(()) if field.size == 1 else field, grain.scale_shape)
        turned = field.transpose(grain.order) if field.ndim == codes.ndim else field
        spread = np.broadcast_to(turned.reshape(grain.stored_scale_shape), (*outer, count))
        return spread.reshape(math.prod(outer), count)

    as_bytes = (codes.astype(np.uint8) if is_wide else codes.view(np.uint8)).transpose(grain.order)
    return Arranged(
        descriptor, Codes(8, bias), [as_bytes.reshape(math.prod(outer), columns), *map(matrix, fields)]
    )


def _integers(name: str, values: Any) -> Array:
    wider = _NIBBLES.get(getattr(getattr(values, "dtype", None), "name", ""))
    array = np.asarray(values).astype(wider) if wider else numbers(values)
    if array.dtype.kind not in "iu":
        raise ArgumentTypeError(f"{name} must be integers, not {array.dtype}")
    return array
