"""The layer of KernelWriter that declares tiles and computes with them."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np

from acl.codegen._operations import KEEP_NATURAL, BinaryOp, TernaryOp, UnaryOp, joint_size, rows_of
from acl.codegen._tiles import Tile, TileLike, check_size, literal
from acl.codegen._values import Vector, register_type, splat
from acl.codegen._vector_writer import VectorWriter
from acl.core import (
    FLOATS,
    ArgumentTypeError,
    DataType,
    DataTypeLike,
    InvalidArgumentError,
    data_type,
    flag,
    instance,
    member,
)


class TileWriter(VectorWriter):
    def declare_tile(
        self, name: str, dtype: DataTypeLike, height: int = 1, width: int = 1, *, value: TileLike = 0
    ) -> Tile:
        """A variable, which starts as `value` and lasts until the end of the enclosing block."""
        dtype, (height, width) = data_type(dtype), check_size(height, width)
        rows = self._fitted("declare_tile", value, dtype, height, width)
        return self._declare_rows(self._body.variable(name), dtype, width, rows, "", _writable=True)

    def declare_constant_tile(self, values: Any, dtype: DataTypeLike) -> Tile:
        """Literals: one number, a row of them, or a list of rows."""
        dtype, grid = data_type(dtype), np.atleast_2d(np.array(values, object))
        if grid.ndim > 2:
            raise InvalidArgumentError(f"a constant tile has rows and columns, not the shape {grid.shape}")
        check_size(*grid.shape)
        rows = tuple(Vector.of(dtype, tuple(literal(value, dtype) for value in row)) for row in grid)
        natural = dtype not in FLOATS and all(0 <= int(value) < 1 << 63 for value in grid.flat)
        return Tile(dtype, self, self._body.scopes[0], rows, _natural=natural)

    def op_assign(self, destination: Tile, source: TileLike) -> None:
        """Copy into a declared tile, or a view of one. The source is broadcast."""
        if not self._own(instance("destination", destination, Tile))._writable:
            raise InvalidArgumentError(f"this {destination!r} cannot be changed; make one with declare_tile")
        variables = [row.variable for row in destination._rows]
        if isinstance(source, Tile):
            if self._own(source)._rows == destination._rows:
                return
            if destination.height > 1 and any(row.variable in variables for row in source._rows):
                source = self._snapshot(source)
        rows = self._fitted("op_assign", source, destination.dtype, destination.height, destination.width)
        for index, row in enumerate(rows):
            self._body.line(f"{destination._row(index).name} = {row};")
        self._body.changed(*variables)

    def op_cast(self, source: Tile, dtype: DataTypeLike, *, saturate: bool = False) -> Tile:
        """Convert as NumPy does. Floats always saturate an integer type, and integers do if asked."""
        source, dtype = self._own(instance("source", source, Tile)), data_type(dtype)
        saturate = (
            flag("saturate", saturate)
            and source.dtype not in FLOATS
            and dtype not in (*FLOATS, DataType.BOOL)
        )
        rows = []
        for name, row in zip(_row_names(self._body.temporary(), source.height), source._rows, strict=True):
            if saturate:
                value = f"convert_{register_type(dtype, row.width)}_sat({row.name})"
                rows.append(self._declare(name, dtype, row.width, value))
            elif (converted := self._convert(name, row, dtype)).name == name:
                rows.append(converted)
            else:  # a copy, since the source may change
                rows.append(self._declare(name, dtype, row.width, row.name))
        return Tile(dtype, self, self._body.scope, tuple(rows))

    def op_unary(self, op: UnaryOp | str, x: Tile) -> Tile:
        return self._compute(member("op", op, UnaryOp), x)

    def op_binary(self, op: BinaryOp | str, x: TileLike, y: TileLike) -> Tile:
        """The operands have one type, and broadcast. `matmul_nt_t` is x times the transpose of y."""
        return self._compute(member("op", op, BinaryOp), x, y)

    def op_ternary(self, op: TernaryOp | str, x: TileLike, y: TileLike, z: TileLike) -> Tile:
        """`select` is y where x holds and z elsewhere, `clamp` keeps x within y and z, `fma` is x y + z."""
        return self._compute(member("op", op, TernaryOp), x, y, z)

    def _own(self, tile: Tile) -> Tile:
        if tile._writer is not self:
            raise InvalidArgumentError(f"this {tile!r} belongs to another KernelWriter")
        if tile._scope not in self._body.scopes:
            raise InvalidArgumentError(
                f"this {tile!r} was made in a block that has ended; assign it to a tile declared before that"
            )
        return tile

    def _tile(self, value: TileLike, dtype: DataType) -> Tile:
        if isinstance(value, Tile):
            return self._own(value)
        literal(value, dtype)  # refuses a list, which declare_constant_tile would take
        return self.declare_constant_tile(value, dtype)

    def _index(self, name: str, value: TileLike, height: int = 1) -> Tile:
        tile = self._tile(value, DataType.INT32)
        if tile.dtype in (*FLOATS, DataType.BOOL) or tile.width > 1 or tile.height not in (1, height):
            raise InvalidArgumentError(f"{name} must be one integer, not a {tile!r}")
        return tile

    def _alike(self, name: str, values: Sequence[TileLike], default: DataType | None = None) -> list[Tile]:
        """Tiles of one type, which numbers adopt."""
        types = list(dict.fromkeys(each.dtype for each in values if isinstance(each, Tile)))
        if len(types) > 1:
            raise ArgumentTypeError(f"{name}: {' and '.join(types)} differ; convert one with op_cast")
        if (dtype := types[0] if types else default) is None:
            raise ArgumentTypeError(f"{name} needs a tile to take its type from; see declare_constant_tile")
        return [self._tile(each, dtype) for each in values]

    def _fitted(self, name: str, value: TileLike, dtype: DataType, height: int, width: int) -> list[str]:
        tile = self._tile(value, dtype)
        if tile.dtype is not dtype:
            raise ArgumentTypeError(f"{name}: cannot put {tile.dtype} in {dtype}; convert it with op_cast")
        if tile.height not in (1, height) or tile.width not in (1, width):
            raise InvalidArgumentError(f"{name}: a {tile!r} does not broadcast to {height} x {width}")
        return [splat(tile._row(row), width) for row in range(height)]

    def _parameter(self, name: str, dtype: DataType, natural: bool = False) -> Tile:
        return Tile(dtype, self, self._body.scopes[0], (Vector(name, dtype, 1),), _natural=natural)

    def _declare_rows(
        self,
        name: str,
        dtype: DataType,
        width: int,
        rows: Sequence[str],
        qualifier: str = "const ",
        **facts: bool,
    ) -> Tile:
        named = zip(_row_names(name, len(rows)), rows, strict=True)
        vectors = tuple(self._declare(each, dtype, width, row, qualifier) for each, row in named)
        return Tile(dtype, self, self._body.scope, vectors, **facts)

    def _snapshot(self, tile: Tile) -> Tile:
        """The tile's present value, whatever is assigned to it later."""
        if not tile._writable:
            return tile
        rows = [row.name for row in tile._rows]
        return self._declare_rows(self._body.temporary(), tile.dtype, tile.width, rows)

    def _compute(self, op: Enum, *values: TileLike) -> Tile:
        name = op.name.lower()
        if op is TernaryOp.SELECT:
            tiles = [self._tile(values[0], DataType.BOOL), *self._alike(name, values[1:])]
            if tiles[0].dtype is not DataType.BOOL:
                raise ArgumentTypeError(f"select: the condition must be bool, not {tiles[0].dtype}")
        else:
            tiles = self._alike(name, values)
        if op in (BinaryOp.DIV, BinaryOp.MOD) and tiles[1].dtype not in FLOATS:
            zero = literal(0, tiles[1].dtype)
            if any(zero in row.elements for row in tiles[1]._rows):
                raise InvalidArgumentError(f"{name}: an integer is divided by 0")
        dtype, width, rows = rows_of(op, tiles)
        natural = op in KEEP_NATURAL and dtype.itemsize >= 4 and all(tile._natural for tile in tiles)
        return self._declare_rows(self._body.temporary(), dtype, width, rows, _natural=natural)

    def _operator(self, name: str, x: TileLike, y: TileLike) -> Tile:
        """Python's operators. `//` and `%` round down, as Python's do, where `div` and `mod` are C's."""
        if name not in ("/", "//", "%"):
            return self.op_binary(name, x, y)
        x, y = self._alike(name, [x, y])
        joint_size(name, [x, y])
        if (x.dtype in FLOATS) != (name == "/"):
            raise ArgumentTypeError(f"{name} does not take {x.dtype}: / is for floats, // and % for integers")
        result = self.op_binary("mod" if name == "%" else "div", x, y)
        if name == "/" or (x._natural and y._natural) or x.dtype.startswith("u"):
            return result
        rest = result if name == "%" else self.op_binary("mod", x, y)
        rounded_up = (rest != 0) & ((rest < 0) ^ (y < 0))
        return self.op_ternary("select", rounded_up, result + y if name == "%" else result - 1, result)


def _row_names(name: str, height: int) -> list[str]:
    return [f"{name}__{row}" for row in range(height)] if height > 1 else [name]
