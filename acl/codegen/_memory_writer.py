"""The layer of KernelWriter that declares tensors, and loads and stores their tiles."""

import itertools
from collections.abc import Sequence

from acl.codegen._sampling import Coordinate, Region, check_store, move_tile
from acl.codegen._statements import checked_name
from acl.codegen._tensors import AddressMode, SamplerFormat, TensorArgument, TensorSampler
from acl.codegen._tile_writer import TileWriter
from acl.codegen._tiles import Tile, TileLike, check_size, literal
from acl.core import (
    FLOATS,
    MAX_DIMENSIONS,
    ArgumentTypeError,
    DataType,
    DataTypeLike,
    InvalidArgumentError,
    data_type,
    instance,
    integer,
    integers,
)

_SAFE = TensorSampler()


class MemoryWriter(TileWriter):
    def __init__(self) -> None:
        super().__init__()
        self._tensors: dict[int, TensorArgument] = {}
        self._written: set[TensorArgument] = set()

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
            shape = [self._parameter(f"{name}_t{id}_dim{axis}", DataType.INT32, True) for axis in range(ndim)]
            strides = [self._parameter(f"{name}_t{id}_stride{axis}", DataType.INT64) for axis in range(ndim)]
            self._tensors[id] = TensorArgument(name, id, dtype, tuple(shape), tuple(strides))
        tensor = self._tensors[id]
        if (tensor.dtype, tensor.ndim) != (dtype, ndim):
            raise InvalidArgumentError(f"{tensor!r} is declared again, as {ndim}-d {dtype}")
        return tensor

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

    def _tensor(self, tensor: TensorArgument) -> TensorArgument:
        instance("tensor", tensor, TensorArgument, "see declare_tensor_argument")
        if self._tensors.get(tensor.id) is not tensor:
            raise InvalidArgumentError(f"{tensor!r} belongs to another KernelWriter")
        return tensor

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
