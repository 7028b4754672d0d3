"""The public Tile: values in registers, their views, and Python's operators on them."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeAlias

import numpy as np

from acl.codegen import VECTOR_WIDTHS, register_type
from acl.core import (
    FLOATS,
    ArgumentTypeError,
    DataType,
    InvalidArgumentError,
    TensorIndexError,
    integer,
    real,
)

if TYPE_CHECKING:
    from acl.writer._kernel_writer import KernelWriter
    from acl.writer._statements import Scope

_Key: TypeAlias = int | slice | EllipsisType

MAX_HEIGHT = 256

Value: TypeAlias = "Tile | float"


@dataclass(frozen=True)
class Row:
    """An expression for each element, and the vector variable that they are lanes of, if there is one."""

    elements: tuple[str, ...]
    variable: str = ""
    lanes: str = ""  # as in a swizzle; empty for the whole variable

    @classmethod
    def of(cls, variable: str, width: int) -> "Row":
        lanes = (f"{variable}.s{lane:x}" for lane in range(width))
        return cls(tuple(lanes) if width > 1 else (variable,), variable)

    def part(self, columns: range) -> "Row":
        if columns == range(len(self.elements)):
            return self
        lanes = "".join((self.lanes or "0123456789abcdef")[column] for column in columns)
        return Row(tuple(self.elements[column] for column in columns), self.variable, lanes)


def _binary(name: str, reflected: bool = False) -> Any:
    def method(self: "Tile", other: Value) -> "Tile":
        return self._writer._operator(name, *((other, self) if reflected else (self, other)))

    return method


def _arithmetic(name: str) -> tuple[Any, Any, Any]:
    def in_place(self: "Tile", other: Value) -> "Tile":
        self._writer.op_assign(self, self._writer._operator(name, self, other))
        return self

    return _binary(name), _binary(name, True), in_place


@dataclass(frozen=True, eq=False, repr=False)
class Tile:
    """Height x width values of one type, private to a work item. A KernelWriter makes them.

    `tile[row]` and `tile[row, column]` are views, and take slices. Operators write code and give new tiles.
    """

    dtype: DataType
    _writer: "KernelWriter"
    _scope: "Scope"
    _rows: tuple[Row, ...]
    _writable: bool = field(default=False, kw_only=True)
    _natural: bool = field(default=False, kw_only=True)  # integers that are known not to be negative

    __array_ufunc__ = None
    __hash__ = object.__hash__

    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("sub")
    __mul__, __rmul__, __imul__ = _arithmetic("mul")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("/")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("//")
    __mod__, __rmod__, __imod__ = _arithmetic("%")
    __and__, __rand__, __iand__ = _arithmetic("and")
    __or__, __ror__, __ior__ = _arithmetic("or")
    __xor__, __rxor__, __ixor__ = _arithmetic("xor")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")

    def __neg__(self) -> "Tile":
        return self._writer.op_unary("negative", self)

    def __abs__(self) -> "Tile":
        return self._writer.op_unary("abs", self)

    def __invert__(self) -> "Tile":
        return self._writer.op_unary("logical_not" if self.dtype is DataType.BOOL else "bitwise_not", self)

    def __bool__(self) -> NoReturn:
        raise ArgumentTypeError("a tile has no value until the kernel runs; use op_if, or & and |")

    def __index__(self) -> NoReturn:
        raise ArgumentTypeError("a tile has no value until the kernel runs; to loop, use op_for_loop")

    def __repr__(self) -> str:
        return f"Tile({self.height} x {self.width} {self.dtype})"

    @property
    def height(self) -> int:
        return len(self._rows)

    @property
    def width(self) -> int:
        return len(self._rows[0].elements)

    def __getitem__(self, key: _Key | tuple[_Key, _Key]) -> Self:
        keys = key if isinstance(key, tuple) else (key, slice(None))
        if len(keys) != 2:
            raise TensorIndexError(f"a tile has rows and columns, so cannot take {len(keys)} indices")
        rows, columns = _pick("row", keys[0], self.height), _pick("column", keys[1], self.width)
        check_size(len(rows), len(columns))
        return replace(self, _rows=tuple(self._rows[row].part(columns) for row in rows))

    def __setitem__(self, key: _Key | tuple[_Key, _Key], value: Value) -> None:
        self._writer.op_assign(self[key], value)

    def _text(self, index: int = 0, width: int = 1) -> str:
        """An expression for a row, broadcast to `width`. A tile of one row gives it for any index."""
        row = self._rows[index if self.height > 1 else 0]
        if self.width == 1:
            return f"({register_type(self.dtype, width)})" * (width > 1) + row.elements[0]
        if row.variable:
            return f"{row.variable}.s{row.lanes}" if row.lanes else row.variable
        return vector(self.dtype, row.elements)


def vector(dtype: DataType, elements: Sequence[str]) -> str:
    return f"({register_type(dtype, len(elements))})({', '.join(elements)})" if elements[1:] else elements[0]


def check_size(height: int, width: int) -> tuple[int, int]:
    height, width = integer("height", height), integer("width", width)
    if not 1 <= height <= MAX_HEIGHT or width not in VECTOR_WIDTHS:
        raise InvalidArgumentError(
            f"a tile cannot be {height} x {width}: its height is 1 to {MAX_HEIGHT}, "
            f"and its width one of {', '.join(map(str, VECTOR_WIDTHS))}"
        )
    return height, width


def literal(value: object, dtype: DataType) -> str:
    """A number as OpenCL C of exactly the register type, which overloaded built-ins need."""
    if not isinstance(value, numbers.Real | np.bool_):
        raise ArgumentTypeError(f"expected a tile or a number, not {type(value).__name__}")
    if dtype in FLOATS:
        number = real("a constant", int(value) if isinstance(value, np.bool_) else value)
        text = "NAN" if math.isnan(number) else f"{np.float32(number)!s}f".replace("inff", "INFINITY")
    else:
        low, high = (
            (0, 1) if dtype is DataType.BOOL else (np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max)
        )
        if not isinstance(value, numbers.Integral | np.bool_) or not low <= (whole := int(value)) <= high:
            raise InvalidArgumentError(f"{value} is not a value of {dtype}; convert the tile with op_cast")
        if dtype.itemsize < 4:
            return f"({register_type(dtype)}){whole}"
        suffix = "U" * (low == 0) + "L" * (dtype.itemsize == 8)
        text = f"{whole + 1}{suffix} - 1" if whole == low < 0 else f"{whole}{suffix}"
    return f"({text})" if text.startswith("-") else text


def _pick(name: str, key: _Key, count: int) -> range:
    try:
        picked = range(count) if isinstance(key, EllipsisType) else range(count)[key]
    except (IndexError, TypeError, ValueError):
        raise TensorIndexError(
            f"cannot take the {name} {key!r} of {count}; expected a Python integer in range, or a slice"
        ) from None
    return picked if isinstance(picked, range) else range(picked, picked + 1)
