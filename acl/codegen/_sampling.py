"""Turns a load or a store of a tile into guarded accesses of its rows, or of its elements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from acl.codegen._statements import Statements
from acl.codegen._tensors import AddressMode, SamplerFormat, TensorArgument, TensorSampler
from acl.codegen._tiles import Tile
from acl.codegen._values import Sampler, Vector
from acl.codegen._variables import grouped
from acl.core import DataType, InvalidArgumentError

_CHECKS_MIN = (AddressMode.CLAMP_TO_BORDER, AddressMode.SKIP_LESS_THAN_ZERO)
_CHECKS_MAX = (AddressMode.CLAMP_TO_BORDER, AddressMode.CLAMP_TO_BORDER_MAX_ONLY)


@dataclass(frozen=True)
class Coordinate:
    text: str
    natural: bool

    @classmethod
    def of(cls, tile: Tile, row: int = 0) -> "Coordinate":
        signed = tile.dtype in (DataType.INT32, DataType.INT64)
        return cls(f"{'' if signed else '(long)'}{tile._row(row).name}", tile._natural)

    def moved(self, distance: int) -> "Coordinate":
        """In 64 bits, so that an index near the end of `int` cannot wrap past its guard."""
        if self.text.isdigit():
            return replace(self, text=str(int(self.text) + distance))
        return replace(self, text=f"{self.text} + {distance}L") if distance else self


@dataclass(frozen=True)
class Region:
    """Where a tile lies in a tensor: one `y` for each of its rows, and `step` between its columns."""

    tensor: TensorArgument
    sampler: TensorSampler
    x: Coordinate
    ys: tuple[Coordinate, ...]
    z: Coordinate
    batch: Coordinate
    width: int
    step: int

    @property
    def extents(self) -> dict[str, list[str]]:
        """Of the axes that each coordinate stands for. There are none where the tensor has too few."""
        shape = [extent._row().name for extent in self.tensor.shape]
        cut = -3 if self.sampler.format is SamplerFormat.DIM0_DIM1XDIM2_1 else -2
        return {"batch": shape[:-3], "z": shape[-3:cut], "y": shape[cut:-1], "x": shape[-1:]}


def check_store(region: Region) -> None:
    """A load is repeated along an axis that the tensor lacks. A store there would write one element twice."""
    used = {
        "x": region.width > 1 or region.x.text != "0",
        "y": [y.text for y in region.ys] != ["0"],
        "z": region.z.text != "0",
        "batch": region.batch.text != "0",
    }
    for name, extents in region.extents.items():
        if used[name] and not extents:
            raise InvalidArgumentError(f"op_store: {region.tensor!r} has no axis for the coordinate {name}")
        if extents and getattr(region.sampler, name) is AddressMode.CLAMP_TO_NEAREST:
            raise InvalidArgumentError(f"op_store: clamp_to_nearest, the mode of {name}, is only for loads")


def move_tile(
    body: Statements,
    tile: Tile,
    region: Region,
    access: Callable[[Vector, Sampler], None],
    zero_fill: bool = True,
) -> None:
    """Call `access` for each piece of `tile`. What a load skips is kept, or with `zero_fill` is 0."""
    mode, x, extents = region.sampler.x, region.x, region.extents["x"]
    limit = extents[0] if extents and mode in _CHECKS_MAX else None
    if extents and mode is AddressMode.OVERLAPPING_MIN:
        start, width = body.temporary(), region.width
        body.line(f"const long {start} = {x.text} - ({width} - {extents[0]} % {width}) % {width};")
        x, limit = Coordinate(f"max({start}, 0L)", True), f"min({start} + {width}, (long){extents[0]})"
    checks_min = mode in _CHECKS_MIN and not x.natural

    def move(part: Tile, row: int, column: Coordinate, guards: Sequence[str], cut: str | None = None) -> None:
        at = _sampler(region, row, column)
        at = replace(at, width=part.width, guards=(*at.guards, *guards), limit=cut)
        access(part._row(), at)

    def by_rows() -> None:
        for row in range(tile.height):
            move(tile[row], row, x, (), limit)

    def by_elements() -> None:
        for row in range(tile.height):
            for lane in range(tile.width):
                column = x.moved(lane * region.step)
                guards = [f"{column.text} >= 0"] * (checks_min and bool(extents))
                move(
                    tile[row, lane], row, column, guards + [f"{column.text} < {limit}"] * (limit is not None)
                )

    neighbours = (
        extents and region.width > 1 and region.step == 1 and mode is not AddressMode.CLAMP_TO_NEAREST
    )
    if not neighbours or (limit is not None and not zero_fill):
        by_elements()
    elif checks_min:
        with body.block(f"if ({x.text} >= 0)"):
            by_rows()
        with body.block("else"):
            by_elements()
    else:
        by_rows()


def _sampler(region: Region, row: int, x: Coordinate) -> Sampler:
    """A coordinate for each axis of the tensor, and the guards of all but x."""
    given = {"batch": region.batch, "z": region.z, "y": region.ys[row], "x": x}
    coordinates, guards = [], []
    for name, extents in region.extents.items():
        if not extents:
            continue
        mode, text = getattr(region.sampler, name), given[name].text
        extent = extents[0] if len(extents) == 1 else "(long)" + " * ".join(extents)
        if mode is AddressMode.CLAMP_TO_NEAREST:
            guards.append(f"{extent} > 0")
            text = f"clamp((long){grouped(text)}, 0L, {extent} - 1L)"
        elif name != "x":
            guards += [f"{text} >= 0"] * (mode in _CHECKS_MIN and not given[name].natural)
            guards += [f"{text} < {extent}"] * (mode in _CHECKS_MAX)
        inner = []
        for each in reversed(extents[1:]):
            inner.append(f"{grouped(text)} % {each}")
            text = f"{grouped(text)} / {each}"
        coordinates += [text, *reversed(inner)]
    return Sampler(tuple(coordinates), guards=tuple(guards))
