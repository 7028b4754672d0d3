"""QuantizedTensor."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

from acl.core import (
    ArgumentTypeError,
    Array,
    DataTypeLike,
    InvalidArgumentError,
    QuantizedDescriptor,
    instance,
    integers,
    tracing,
    views,
)
from acl.runtime._codes import arrange_codes
from acl.runtime._context import Context
from acl.runtime._packing import upload_weights
from acl.runtime._storage import Body
from acl.runtime._tensor import ClTensor


class QuantizedTensor(ClTensor):
    """Read-only weights of a few bits each. Kernels decode them as they go, so they stay that small.

    It stands for its decoded values wherever a tensor is read. In a product it takes the other side's type.
    """

    _descriptor: QuantizedDescriptor

    @classmethod
    def from_codes(
        cls,
        ctx: Context,
        codes: Any,
        scale: Any,
        zero_point: Any = None,
        bits: int | None = None,
        block: int | None = None,
        *,
        axis: int | None = None,
        dtype: DataTypeLike | None = None,
    ) -> "QuantizedTensor":
        """The weights `(codes - zero_point) * scale`, from arrays with an integer for each code.

        `scale` is one number, or a vector along `axis` (0), or has an entry for each `block` (32) codes along
        `axis` (the last). `bits` is 4 or 8. They decode to the scale's type, unless `dtype` is given.
        """
        engine = instance("ctx", ctx, Context)._open_engine()
        given = arrange_codes(codes, scale, zero_point, bits, block, axis, dtype)
        return cls(ctx, upload_weights(engine, given.descriptor, given.codes, given.matrices))

    @classmethod
    def from_gguf(
        cls, ctx: Context, data: Any, format: Any, shape: Sequence[int], dtype: DataTypeLike = "float32"
    ) -> "QuantizedTensor":
        """From a tensor's bytes in a GGUF file. `shape` is in NumPy's order: the file's, reversed.

        `data` may be a mapped file. It is read a few megabytes at a time, and not needed afterwards.
        """
        engine = instance("ctx", ctx, Context)._open_engine()
        descriptor = QuantizedDescriptor(shape, format, dtype)
        try:
            array = np.ascontiguousarray(data if isinstance(data, np.ndarray) else memoryview(data))
            raw = array.reshape(-1).view(np.uint8)
        except TypeError:
            raise ArgumentTypeError(f"data must be bytes or an array, not {type(data).__name__}") from None
        found = descriptor._format
        rows, pitch = descriptor._rows, descriptor._columns // found.file_block * found.block_bytes
        if raw.size != rows * pitch:
            raise InvalidArgumentError(
                f"{found.name} weights of the shape {descriptor.shape} take {rows * pitch:,} bytes, "
                f"but {raw.size:,} were given"
            )
        return cls(ctx, upload_weights(engine, descriptor, None, [raw.reshape(rows, pitch)]))

    def __repr__(self) -> str:
        return (
            f"QuantizedTensor({self.shape}, {self.format!r}, {self.dtype.value!r}{', closed' * self.closed})"
        )

    @property
    def descriptor(self) -> QuantizedDescriptor:
        return self._descriptor

    @property
    def format(self) -> str:
        return self._descriptor.format

    def dequantize(self, dtype: DataTypeLike | None = None) -> ClTensor:
        """A tensor of the decoded values."""
        return self.astype(dtype or self.dtype)

    def astype(self, dtype: DataTypeLike) -> ClTensor:
        return self._apply("cast", self, dtype)

    def numpy(self) -> Array:
        """The decoded values."""
        return self.dequantize().numpy()

    def transpose(self, *axes: int | Sequence[int]) -> ClTensor:
        if tracing.get() is not None:
            return super().transpose(*axes)
        body = self._contents()
        order = integers("axes", axes[0] if len(axes) == 1 else axes) if axes else range(self.ndim)[::-1]
        return QuantizedTensor(
            self.context, Body(_turned(self._descriptor, order), body.storage, body.offset)
        )

    def _memory(self) -> NoReturn:
        self._contents()
        raise ArgumentTypeError(
            "quantised weights have no elements in memory to view, share or write; use dequantize(), "
            "or take rows with acl.ops.gather"
        )


@lru_cache(256)  # `x @ q.T` is written inside loops
def _turned(old: QuantizedDescriptor, order: Sequence[int]) -> QuantizedDescriptor:
    views.permute(old, order)  # for its checks
    return QuantizedDescriptor(old.stored_shape, old._format, old.dtype, [old.axes[at] for at in order])
