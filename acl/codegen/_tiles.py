"""The public Tile: a vector for each row, views of them, and Python's operators on them."""

import math
import numbers
from dataclasses import dataclass, field, replace
from types import EllipsisType
from typing import Any, NoReturn, Protocol, Self, TypeAlias

import numpy as np

from acl.codegen._statements import Scope
from acl.codegen._values import VECTOR_WIDTHS, Vector, register_type
from acl.core import (
    FLOATS,
    ArgumentTypeError,
    DataType,
    InvalidArgumentError,
    TensorIndexError,
    integer,
    real,
)

_Key: TypeAlias = int | slice | EllipsisType

MAX_HEIGHT = 256

TileLike: TypeAlias = "Tile | float"


class _Owner(Protocol):
    """What a tile's operators ask of the writer that made it."""

    def op_assign(self, destination: "Tile", source: TileLike) -> None: ...
    def op_unary(self, op: str, x: "Tile") -> "Tile": ...
    def _operator(self, name: str, x: TileLike, y: TileLike) -> "Tile": ...


def _binary(name: str, reflected: bool = False) -> Any:
    def method(self: "Tile", other: TileLike) -> "Tile":
        return self._writer._operator(name, *((other, self) if reflected else (self, other)))

    return method


def _arithmetic(name: str) -> tuple[Any, Any, Any]:
    def in_place(self: "Tile", other: TileLike) -> "Tile":
        self._writer.op_assign(self, self._writer._operator(name, self, other))
        return self

    return _binary(name), _binary(name, True), in_place


@dataclass(frozen=True, eq=False, repr=False)
class Tile:
    """Height x width values of one type, private to a work item. A KernelWriter makes them.

    `tile[row]` and `tile[row, column]` are views, and take slices. Operators write code and give new tiles.
    """

    dtype: DataType
    _writer: _Owner
    _scope: Scope
    _rows: tuple[Vector, ...]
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
        return self._rows[0].width

    def __getitem__(self, key: _Key | tuple[_Key, _Key]) -> Self:
        keys = key if isinstance(key, tuple) else (key, slice(None))
        if len(keys) != 2:
            raise TensorIndexError(f"a tile has rows and columns, so cannot take {len(keys)} indices")
        rows, columns = _pick("row", keys[0], self.height), _pick("column", keys[1], self.width)
        check_size(len(rows), len(columns))
        return replace(self, _rows=tuple(self._rows[row].part(columns) for row in rows))

    def __setitem__(self, key: _Key | tuple[_Key, _Key], value: TileLike) -> None:
        self._writer.op_assign(self[key], value)

    def _row(self, index: int = 0) -> Vector:
        """A tile of one row gives it for any index."""
        return self._rows[index if self.height > 1 else 0]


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
