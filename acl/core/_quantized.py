"""The layout of quantised weights on a device. It is one for all devices, and as small as a file's.

A tensor is a matrix whose rows are its last axis. That is cut into panels of 32 rows, one after another:

    panel   [ codes: a step for each 32 columns ][ first field: [block][32 rows] ][ second field ]...

acl/kernels/decoding/decode.cl has the inside of a step.
"""

import math
from collections.abc import Sequence

from acl.core._checks import extents
from acl.core._descriptor import TensorDescriptor, dense_strides, require_fixed
from acl.core._dtypes import FLOATS, DataTypeLike
from acl.core._errors import ArgumentTypeError, InvalidArgumentError
from acl.core._formats import Format, gguf_format
from acl.core._sizes import ceil_div, is_fixed

PANEL_ROWS = STEP_COLUMNS = 32
_MOST_LINES = 2**31 - 2**20  # kernels count rows and columns in `int`


class QuantizedDescriptor(TensorDescriptor):
    """The shape of quantised weights, their format, and the float type that they decode to.

    `axes` transposes the tensor as it is stored into this one. The strides are those that a dense tensor
    would have then; they say nothing of where bytes are.
    """

    __slots__ = ("_format", "axes", "stored_shape")
    _format: Format
    axes: tuple[int, ...]
    stored_shape: tuple[int, ...]

    def __init__(
        self,
        shape: int | Sequence[int],
        format: str | Format,
        dtype: DataTypeLike = "float32",
        axes: Sequence[int] | None = None,
    ) -> None:
        """`shape` is as stored, with blocks along its last axis. `format` names one of GGUF's types."""
        format = format if isinstance(format, Format) else gguf_format(format)
        if not (stored := extents("shape", shape)) or not is_fixed(*stored):
            raise InvalidArgumentError(f"quantised weights need an axis or more and no Dim, not {stored}")
        dense = TensorDescriptor(stored, dtype)
        if dense.dtype not in FLOATS:
            raise ArgumentTypeError(f"quantised weights decode to {', '.join(FLOATS)}, not {dense.dtype}")
        if format.block_bytes and stored[-1] % format.file_block:
            raise InvalidArgumentError(
                f"{format.name} has blocks of {format.file_block} along the last axis, "
                f"and a row of {stored[-1]} is not a whole number of them"
            )
        if max(math.prod(stored[:-1]), stored[-1]) > _MOST_LINES:
            raise InvalidArgumentError(f"quantised weights have at most {_MOST_LINES:,} rows or columns")
        order = tuple(range(len(stored)) if axes is None else extents("axes", axes))
        if sorted(order) != [*range(len(stored))]:
            raise InvalidArgumentError(f"the axes {order} must name each of {len(stored)} once")
        strides = dense_strides(stored, dense.dtype.itemsize)
        super().__init__([stored[axis] for axis in order], dense.dtype, [strides[axis] for axis in order])
        for name, value in (("_format", format), ("axes", order), ("stored_shape", stored)):
            object.__setattr__(self, name, value)
        object.__setattr__(self, "_range", (0, self.nbytes))
        object.__setattr__(self, "_key", f"{format.name}{order}{self._key}")

    def __repr__(self) -> str:
        turned = f", axes={self.axes}" * (self.axes != tuple(range(self.ndim)))
        return f"QuantizedDescriptor({self.stored_shape}, {self.format!r}, {self.dtype.value!r}{turned})"

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.stored_shape, self._format, self.dtype, self.axes)

    @property
    def format(self) -> str:
        return self._format.name

    @property
    def T(self) -> "QuantizedDescriptor":
        return QuantizedDescriptor(self.stored_shape, self._format, self.dtype, self.axes[::-1])

    @property
    def nbytes(self) -> int:
        """The bytes that it takes on a device."""
        return ceil_div(self._rows, PANEL_ROWS) * panel_bytes(self._format, self._columns) * bool(self.size)

    @property
    def is_dense(self) -> bool:
        return False

    @property
    def _rows(self) -> int:
        return math.prod(self.stored_shape[:-1])

    @property
    def _columns(self) -> int:
        return self.stored_shape[-1]


def panel_bytes(format: Format, columns: int) -> int:
    codes = ceil_div(columns, STEP_COLUMNS) * STEP_COLUMNS * format.bits // 8
    return PANEL_ROWS * (codes + sum(each.count(columns) * each.dtype.itemsize for each in format.fields))


def require_plain(descriptor: TensorDescriptor) -> None:
    """That it describes elements in memory, with no Dim."""
    require_fixed(descriptor)
    if isinstance(descriptor, QuantizedDescriptor):
        raise ArgumentTypeError(
            f"{descriptor} has no elements in memory; dequantize() gives a tensor that has"
        )
