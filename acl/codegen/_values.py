"""The things that generated code works on: operands in memory, vectors in registers, and samplers."""

from dataclasses import dataclass

from acl.core import FLOATS, FULL_ALIGNMENT, DataType, Layout, common_factor, element_strides

# 16-bit floats are storage types only, held as their bits: few drivers offer cl_khr_fp16.
_STORAGE_TYPES = {
    DataType.UINT8: "uchar",
    DataType.INT8: "char",
    DataType.UINT16: "ushort",
    DataType.INT16: "short",
    DataType.UINT32: "uint",
    DataType.INT32: "int",
    DataType.UINT64: "ulong",
    DataType.INT64: "long",
    DataType.FLOAT16: "ushort",
    DataType.BFLOAT16: "ushort",
    DataType.FLOAT32: "float",
    DataType.BOOL: "uchar",
}
VECTOR_WIDTHS = (1, 2, 3, 4, 8, 16)


def storage_type(dtype: DataType, width: int = 1) -> str:
    """The OpenCL C type of `width` elements in memory."""
    return _STORAGE_TYPES[dtype] + (str(width) if width > 1 else "")


def register_type(dtype: DataType, width: int = 1) -> str:
    """The OpenCL C type that `width` elements are computed in."""
    return storage_type(DataType.FLOAT32 if dtype in FLOATS else dtype, width)


@dataclass(frozen=True)
class Operand:
    """A tensor as one kernel walks it: a stride, in elements, for each of the kernel's axes."""

    buffer: str
    dtype: DataType
    strides: tuple[int, ...]
    alignment: int = FULL_ALIGNMENT  # of element 0, in bytes

    @classmethod
    def of(cls, buffer: str, layout: Layout) -> "Operand":
        return cls(buffer, layout.descriptor.dtype, element_strides(layout.descriptor), layout.alignment)

    def line_alignment(self, axis: int) -> int:
        """The bytes that divide the address of every line along `axis`, up to FULL_ALIGNMENT."""
        others = list(self.strides)
        if others.pop(axis) != 1:
            return self.dtype.itemsize
        return common_factor(self.alignment, *(stride * self.dtype.itemsize for stride in others))


@dataclass(frozen=True)
class Vector:
    """`width` values in registers, and the OpenCL C that gives them: mostly a variable's name."""

    name: str
    dtype: DataType
    width: int
    _elements: tuple[str, ...] = ()  # of literals, and of some lanes of a variable

    @classmethod
    def of(cls, dtype: DataType, elements: tuple[str, ...]) -> "Vector":
        name = f"({register_type(dtype, len(elements))})({', '.join(elements)})"
        return cls(name if elements[1:] else elements[0], dtype, len(elements), elements)

    @property
    def type(self) -> str:
        return register_type(self.dtype, self.width)

    @property
    def variable(self) -> str:
        return self.name.partition(".")[0]

    @property
    def elements(self) -> tuple[str, ...]:
        if self.width == 1:
            return (self.name,)
        return self._elements or tuple(f"{self.name}.s{lane:x}" for lane in range(self.width))

    def part(self, lanes: range) -> "Vector":
        """Some of the lanes. Those of a variable are a swizzle, which can be assigned to."""
        if lanes == range(self.width):
            return self
        picked = tuple(self.elements[lane] for lane in lanes)
        if not self.variable.isidentifier():
            return Vector.of(self.dtype, picked)
        return Vector(
            f"{self.variable}.s{''.join(each[-1] for each in picked)}", self.dtype, len(picked), picked
        )


def splat(vector: Vector, width: int) -> str:
    return vector.name if vector.width == width else f"({register_type(vector.dtype, width)}){vector.name}"


@dataclass(frozen=True)
class Sampler:
    """Where a vector lies: `width` neighbours along `axis`, from a coordinate that `width` divides.

    Elements that fail a guard, or lie at or past `limit`, load as zero and are not stored.
    """

    coordinates: tuple[str, ...]
    width: int = 1
    axis: int = -1
    guards: tuple[str, ...] = ()  # conditions that hold or fail for the whole vector
    limit: str | None = None  # the extent along `axis`, where it may cut through the vector
    clamped: bool = False  # the coordinates are in range even where a guard fails, so loads need no check
