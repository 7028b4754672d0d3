"""KernelWriter, which writes users' kernels and the library's own."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from enum import Enum
from typing import Any, TypeVar

import numpy as np

from acl.codegen._access import Access
from acl.codegen._kernel import GLOBAL_IDS, Kernel
from acl.codegen._loops import loop_text
from acl.codegen._operations import KEEP_NATURAL, BinaryOp, TernaryOp, UnaryOp, joint_size, rows_of
from acl.codegen._preamble import Preamble
from acl.codegen._sampling import Coordinate, Region, check_store, move_tile
from acl.codegen._statements import Statements, Transfer, Verb, checked_name
from acl.codegen._tags import TagValue, comment_lines, expand, format_text
from acl.codegen._tensors import AddressMode, SamplerFormat, TensorArgument, TensorSampler
from acl.codegen._tiles import Tile, TileLike, check_size, literal
from acl.codegen._values import Operand, Sampler, Vector, register_type, splat
from acl.core import (
    FLOATS,
    MAX_DIMENSIONS,
    ArgumentTypeError,
    DataType,
    DataTypeLike,
    InvalidArgumentError,
    InvalidStateError,
    data_type,
    flag,
    instance,
    integer,
    integers,
    member,
)

T = TypeVar("T")

_BOOL, _INT = DataType.BOOL, DataType.INT32
_SAFE = TensorSampler()


class KernelWriter:
    """Builds one kernel from method calls. Wherever a tile is read, a Python number will do.

    Operations return new tiles that cannot be changed; `declare_tile` makes one that can.
    """

    def __init__(self) -> None:
        self._body = Statements()
        self._preamble = Preamble()
        self._tensors: dict[int, TensorArgument] = {}
        self._written: set[TensorArgument] = set()
        self._dimensions = 0
        self._blocks_not_entered = 0

    # Declarations

    def declare_tensor_argument(
        self, name: str, dtype: DataTypeLike, ndim: int, *, id: int | None = None
    ) -> TensorArgument:
        """A tensor is known by its `id` if one is given, or else by its name. Its first declaration wins."""
        name, dtype, ndim = checked_name(name), data_type(dtype), integer("ndim", ndim)
        if not 0 <= ndim <= MAX_DIMENSIONS:
            raise InvalidArgumentError(f"ndim is {ndim}; expected 0 to {MAX_DIMENSIONS}")
        if id is None:
            named = (each.id for each in self._tensors.values() if each.name == name)
            id = next(
                itertools.chain(named, (each for each in itertools.count(1) if each not in self._tensors))
            )
        elif (id := integer("id", id)) < 0:
            raise InvalidArgumentError(f"id is {id}; expected 0 or more")
        if id not in self._tensors:
            shape = [self._parameter(f"{name}_t{id}_dim{axis}", _INT, True) for axis in range(ndim)]
            strides = [self._parameter(f"{name}_t{id}_stride{axis}", DataType.INT64) for axis in range(ndim)]
            self._tensors[id] = TensorArgument(name, id, dtype, tuple(shape), tuple(strides))
        tensor = self._tensors[id]
        if (tensor.dtype, tensor.ndim) != (dtype, ndim):
            raise InvalidArgumentError(f"{tensor!r} is declared again, as {ndim}-d {dtype}")
        return tensor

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

    # Arithmetic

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
        saturate = flag("saturate", saturate) and source.dtype not in FLOATS and dtype not in (*FLOATS, _BOOL)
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

    def op_get_global_id(self, dimension: int = 0) -> Tile:
        """The work item's index in `global_size[dimension]`, as an int32. Dimension 0 varies fastest."""
        if not 0 <= (dimension := integer("dimension", dimension)) < len(GLOBAL_IDS):
            raise InvalidArgumentError(f"dimension is {dimension}; expected 0, 1 or 2")
        self._dimensions = max(self._dimensions, dimension + 1)
        return self._parameter(GLOBAL_IDS[dimension], _INT, True)

    # Control flow

    def op_if(self, condition: Tile) -> AbstractContextManager[None]:
        return self._block(self._branch((), self._condition(condition)))

    def op_else_if(self, condition: Tile) -> AbstractContextManager[None]:
        return self._block(self._branch(self._earlier_branches("op_else_if"), self._condition(condition)))

    def op_else(self) -> AbstractContextManager[None]:
        return self._block(self._branch(self._earlier_branches("op_else"), None))

    def op_for_loop(
        self, start: TileLike, stop: TileLike, step: int = 1, *, name: str = "i"
    ) -> AbstractContextManager[Tile]:
        """A loop over `range(start, stop, step)`. The `with` gives its counter."""
        bounds = self._alike("op_for_loop", [start, stop], _INT)
        first, end = (self._snapshot(self._index("a loop's bound", each)) for each in bounds)
        if not (step := integer("step", step)):
            raise InvalidArgumentError("a loop's step cannot be 0")
        counter = self._body.variable(name)
        header, opening = loop_text(counter, first, end, step)

        def loop() -> Iterator[Tile]:
            self._body.changed()
            with self._body.block(header, reloads=True):
                if opening:
                    self._body.line(opening)
                natural = (first if step > 0 else end)._natural
                yield Tile(
                    first.dtype, self, self._body.scope, (Vector(counter, first.dtype, 1),), _natural=natural
                )

        return self._block(loop())

    def op_return(self) -> None:
        self._body.line("return;")
        self._body.changed()

    # Memory

    def op_load(
        self,
        tensor: TensorArgument,
        x: TileLike = 0,
        y: TileLike = 0,
        z: TileLike = 0,
        batch: TileLike = 0,
        *,
        height: int = 1,
        width: int = 1,
        sampler: TensorSampler = _SAFE,
        dilation: tuple[int, int] = (1, 1),
        fill: float = 0,
    ) -> Tile:
        """The tile whose first element is `tensor[batch, z, y, x]`. `dilation` is (rows, columns)."""
        region = self._region(tensor, (x, y, z, batch), height, width, sampler, dilation)
        return self._load_tile(region, literal(fill, tensor.dtype))

    def op_load_once(
        self,
        tensor: TensorArgument,
        x: TileLike = 0,
        y: TileLike = 0,
        z: TileLike = 0,
        batch: TileLike = 0,
        *,
        height: int = 1,
        width: int = 1,
        sampler: TensorSampler = _SAFE,
        dilation: tuple[int, int] = (1, 1),
        fill: float = 0,
    ) -> Tile:
        """As `op_load`, but the same call gives the same tile for as long as that is in scope and current."""
        region = self._region(tensor, (x, y, z, batch), height, width, sampler, dilation)
        key = region, literal(fill, tensor.dtype)
        tile: Tile | None = self._body.scope.loaded.get(key)
        if tile is None:
            tile = self._body.scope.loaded[key] = self._load_tile(*key)
            variables = [
                row.variable for each in (x, y, z, batch) if isinstance(each, Tile) for row in each._rows
            ]
            self._body.depends[key] = frozenset([tensor.variable, *variables])
        return tile

    def op_load_indirect(
        self,
        tensor: TensorArgument,
        x: TileLike,
        rows: Tile,
        z: TileLike = 0,
        batch: TileLike = 0,
        *,
        width: int = 1,
        sampler: TensorSampler = _SAFE,
        fill: float = 0,
    ) -> Tile:
        """A load in which `rows`, a tile of width 1, gives the y of each row."""
        height = instance("rows", rows, Tile).height
        return self.op_load(tensor, x, rows, z, batch, height=height, width=width, sampler=sampler, fill=fill)

    def op_store(
        self,
        tensor: TensorArgument,
        tile: TileLike,
        x: TileLike = 0,
        y: TileLike = 0,
        z: TileLike = 0,
        batch: TileLike = 0,
        *,
        sampler: TensorSampler = _SAFE,
        dilation: tuple[int, int] = (1, 1),
    ) -> None:
        """Write a tile of the tensor's type. Any floating type is rounded to any other."""
        tile = self._tile(tile, self._tensor(tensor).dtype)
        if tile.dtype is not tensor.dtype and not (tile.dtype in FLOATS and tensor.dtype in FLOATS):
            raise ArgumentTypeError(
                f"op_store: cannot put {tile.dtype} in {tensor!r}; convert it with op_cast"
            )
        region = self._region(tensor, (x, y, z, batch), tile.height, tile.width, sampler, dilation)
        check_store(region)
        move_tile(self._body, tile, region, lambda row, at: self._store(row, tensor, at))
        self._written.add(tensor)
        self._body.changed(tensor.variable)

    # Text

    def op_comment(self, text: str) -> None:
        for line in comment_lines(text):
            self._body.line(line)

    def op_print(self, prefix: str, *tiles: Tile) -> None:
        """Print a line from each work item that gets here."""
        text, values = format_text(prefix), []
        for tile in tiles:
            dtype = self._own(instance("each tile", tile, Tile)).dtype
            form = (
                "%g" if dtype in FLOATS else "%" + "l" * (dtype.itemsize == 8) + "du"[dtype.startswith("u")]
            )
            text += f" [{', '.join([form] * tile.width)}]" * tile.height
            values += [element for row in tile._rows for element in row.elements]
        self._body.line("printf(" + ", ".join([f'"{text}\\n"', *values]) + ");")
        self._body.changed()

    def op_write_raw_code(
        self,
        code: str,
        tags: Mapping[str, TagValue] | None = None,
        *,
        writes: Collection[TensorArgument] = (),
    ) -> None:
        """OpenCL C as it is given, with its `{{tags}}` filled. `writes` lists the tensors that it changes."""
        text = expand(code, {} if tags is None else tags)
        for value in (tags or {}).values():
            if isinstance(value, Tile):
                self._own(value)
            elif isinstance(value, TensorArgument):
                self._tensor(value)
        instance("writes", writes, Collection)  # type: ignore[type-abstract]
        self._written.update([self._tensor(each) for each in writes])
        for line in text.splitlines():
            self._body.line(line)
        self._body.changed(*re.findall(r"\w+", text), *(each.variable for each in writes))

    def emit_kernel(self, name: str) -> Kernel:
        """The kernel as written so far. Its function is `acl_` and the name, so that any name is free."""
        if len(self._body.scopes) > 1:
            raise InvalidStateError("emit_kernel was called inside an op_if or op_for_loop")
        if self._blocks_not_entered:
            raise InvalidStateError("an op_if, op_else or op_for_loop was called without `with`")
        tensors = tuple(self._tensors.values())
        outputs = tuple(each for each in tensors if each in self._written)
        statements = tuple(self._body.lines), dict(self._preamble.helpers)
        return Kernel(f"acl_{checked_name(name)}", tensors, outputs, self._dimensions, statements)

    # One vector at a time, unchecked. The calls above end in these, and the library's kernels start here.

    def _declare(
        self, name: str, dtype: DataType, width: int, value: str, qualifier: str = "const "
    ) -> Vector:
        self._body.line(f"{qualifier}{register_type(dtype, width)} {name} = {value};")
        return Vector(name, dtype, width)

    def _cast(self, name: str, vector: Vector, dtype: DataType) -> Vector:
        """Convert as NumPy does, except that a float beyond an integer type saturates and NaN becomes 0."""
        result = Vector(name, dtype, vector.width)
        if dtype is DataType.BOOL:
            value = f"convert_{result.type}({vector.name} != ({vector.type})0) & ({result.type})1"
        elif vector.dtype in FLOATS and dtype not in FLOATS:
            number = f"{vector.name} == {vector.name} ? {vector.name} : ({vector.type})0"
            value = f"convert_{result.type}_sat({number})"
        elif result.type == vector.type:
            return replace(vector, dtype=dtype)
        else:
            value = f"convert_{result.type}({vector.name})"
        return self._declare(name, dtype, vector.width, value)

    def _convert(self, name: str, vector: Vector, dtype: DataType) -> Vector:
        """As `_cast`, and a 16-bit float is rounded as if it had been stored."""
        if dtype not in FLOATS or dtype.itemsize != 2:
            return self._cast(name, vector, dtype)
        wide, access = (
            self._cast(f"{name}_wide", vector, dtype),
            Access(dtype, vector.width, "aligned", False),
        )
        rounder = self._preamble.helper(access.name("round"), access.rounder())
        return self._declare(name, dtype, vector.width, f"{rounder}({wide.name})")

    def _store(self, vector: Vector, tensor: Operand | TensorArgument, at: Sampler) -> None:
        """Write a vector, rounded to the tensor's type."""
        self._transfer("store", vector.name, tensor, at)

    def _transfer(self, verb: Verb, value: str, tensor: Operand | TensorArgument, at: Sampler) -> None:
        """An operand has its strides. A tensor argument gets them at a launch, so its line waits."""
        body, guarded = self._body, bool(at.guards) and (verb == "store" or not at.clamped)
        if guarded:
            body.line(f"if ({' && '.join(at.guards)})")
        name = tensor.buffer if isinstance(tensor, Operand) else tensor.variable
        line = Transfer(body.indent + "    " * guarded, verb, value, name, at)
        body.lines.append(self._preamble.transfer(line, tensor) if isinstance(tensor, Operand) else line)

    # Checks, and tiles as rows

    def _own(self, tile: Tile) -> Tile:
        if tile._writer is not self:
            raise InvalidArgumentError(f"this {tile!r} belongs to another KernelWriter")
        if tile._scope not in self._body.scopes:
            raise InvalidArgumentError(
                f"this {tile!r} was made in a block that has ended; assign it to a tile declared before that"
            )
        return tile

    def _tensor(self, tensor: TensorArgument) -> TensorArgument:
        instance("tensor", tensor, TensorArgument, "see declare_tensor_argument")
        if self._tensors.get(tensor.id) is not tensor:
            raise InvalidArgumentError(f"{tensor!r} belongs to another KernelWriter")
        return tensor

    def _tile(self, value: TileLike, dtype: DataType) -> Tile:
        if isinstance(value, Tile):
            return self._own(value)
        literal(value, dtype)  # refuses a list, which declare_constant_tile would take
        return self.declare_constant_tile(value, dtype)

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
            tiles = [self._tile(values[0], _BOOL), *self._alike(name, values[1:])]
            if tiles[0].dtype is not _BOOL:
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

    def _condition(self, condition: Tile) -> str:
        tile = self._own(instance("condition", condition, Tile))
        if (tile.dtype, tile.height, tile.width) != (_BOOL, 1, 1):
            raise InvalidArgumentError(
                f"a condition must be a 1 x 1 bool, not a {tile!r}; see op_ternary's select"
            )
        return self._snapshot(tile)._row().name

    def _earlier_branches(self, name: str) -> tuple[str, ...]:
        if not self._body.scope.branches:
            raise InvalidStateError(f"{name} must come straight after an op_if or op_else_if")
        return self._body.scope.branches

    def _branch(self, earlier: tuple[str, ...], condition: str | None) -> Iterator[None]:
        """A later condition is worked out after the block before it, where C allows no `else`."""
        scope, own = self._body.scope, () if condition is None else (condition,)
        header = f"if ({' && '.join([*(f'!{each}' for each in earlier), *own])})"
        if len(earlier) == 1 and not own and scope.branches_end == len(self._body.lines):
            header = "else"
        self._body.changed()
        with self._body.block(header):
            yield
        scope.branches, scope.branches_end = own and earlier + own, len(self._body.lines)

    def _block(self, steps: Iterator[T]) -> AbstractContextManager[T]:
        @contextmanager
        def entered() -> Iterator[T]:
            self._blocks_not_entered -= 1
            yield from steps

        self._blocks_not_entered += 1
        return entered()

    def _index(self, name: str, value: TileLike, height: int = 1) -> Tile:
        tile = self._tile(value, _INT)
        if tile.dtype in (*FLOATS, _BOOL) or tile.width > 1 or tile.height not in (1, height):
            raise InvalidArgumentError(f"{name} must be one integer, not a {tile!r}")
        return tile

    def _region(
        self,
        tensor: TensorArgument,
        coordinates: Sequence[TileLike],
        height: int,
        width: int,
        sampler: TensorSampler,
        dilation: tuple[int, int],
    ) -> Region:
        self._tensor(tensor)
        (height, width), gaps = check_size(height, width), integers("dilation", dilation)
        if len(gaps) != 2 or not all(0 < gap < 1 << 31 for gap in gaps):
            raise InvalidArgumentError(f"dilation is {gaps}; expected (rows, columns), each from 1 up")
        if instance("sampler", sampler, TensorSampler).x is AddressMode.OVERLAPPING_MIN and gaps[1] > 1:
            raise InvalidArgumentError("overlapping_min cannot have a dilation between columns")
        x, y, z, batch = map(self._index, ("x", "y", "z", "batch"), coordinates, (1, height, 1, 1))
        if sampler.format is SamplerFormat.DIM0_DIM1XDIM2_1 and z._row().name != "0":
            raise InvalidArgumentError("the format dim0_dim1xdim2_1 has no z; leave it 0")
        of = Coordinate.of
        ys = tuple(of(y, row) if y.height > 1 else of(y).moved(row * gaps[0]) for row in range(height))
        return Region(tensor, sampler, of(x), ys, of(z), of(batch), width, gaps[1])

    def _load_tile(self, region: Region, fill: str) -> Tile:
        tensor = region.tensor
        name = self._body.variable(f"{tensor.name[:40].rstrip('_')}_tile")
        tile = self._declare_rows(name, tensor.dtype, region.width, [fill] * len(region.ys), "")
        zeros = fill == literal(0, tensor.dtype)
        move_tile(
            self._body, tile, region, lambda row, at: self._transfer("load", row.name, tensor, at), zeros
        )
        return tile


def _row_names(name: str, height: int) -> list[str]:
    return [f"{name}__{row}" for row in range(height)] if height > 1 else [name]
