"""Tensor arguments, and the samplers that say how coordinates reach their elements."""

from dataclasses import dataclass
from enum import StrEnum, auto

from acl.codegen._tiles import Tile
from acl.core import DataType, InvalidArgumentError, member


class AddressMode(StrEnum):
    """What a coordinate outside the tensor does. A skipped element loads as `fill`, and is not stored."""

    NONE = auto()  # is not checked
    CLAMP_TO_BORDER = auto()  # is skipped
    CLAMP_TO_BORDER_MAX_ONLY = auto()  # is skipped if at or past the extent; a negative one is not checked
    SKIP_LESS_THAN_ZERO = auto()  # is skipped if negative; the extent is not checked
    CLAMP_TO_NEAREST = auto()  # loads the element at the edge
    OVERLAPPING_MIN = auto()  # x only: the first tile is the short one, and the others move back to meet it


class SamplerFormat(StrEnum):
    """Which axes the coordinates stand for. Dimension 0 is the last axis, and `batch` folds all from 3 up."""

    DIM0_DIM1_DIM2 = auto()
    DIM0_DIM1XDIM2_1 = auto()  # y runs over dimensions 1 and 2, and there is no z


@dataclass(frozen=True, kw_only=True)
class TensorSampler:
    """A format, and an address mode for each coordinate. The default never leaves the tensor."""

    format: SamplerFormat | str = SamplerFormat.DIM0_DIM1_DIM2
    x: AddressMode | str = AddressMode.CLAMP_TO_BORDER
    y: AddressMode | str = AddressMode.CLAMP_TO_BORDER
    z: AddressMode | str = AddressMode.CLAMP_TO_BORDER
    batch: AddressMode | str = AddressMode.CLAMP_TO_BORDER

    def __post_init__(self) -> None:
        object.__setattr__(self, "format", member("format", self.format, SamplerFormat))
        for name in ("x", "y", "z", "batch"):
            mode = member(f"the address mode of {name}", getattr(self, name), AddressMode)
            if mode is AddressMode.OVERLAPPING_MIN and name != "x":
                raise InvalidArgumentError(f"overlapping_min is a mode for x, not for {name}")
            object.__setattr__(self, name, mode)


@dataclass(frozen=True, eq=False, repr=False)
class TensorArgument:
    """A tensor that the kernel is given. Each tile here becomes a parameter only if the code uses it."""

    name: str
    id: int
    dtype: DataType
    shape: tuple[Tile, ...]  # int32, in NumPy's order
    element_strides: tuple[Tile, ...]  # int64

    def __repr__(self) -> str:
        return f"TensorArgument({self.variable}: {self.ndim}-d {self.dtype})"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def variable(self) -> str:
        """Its one name in the source."""
        return f"{self.name}_t{self.id}"
