"""SourceWriter: writes the fragments of one kernel, then fills its template with them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from acl.codegen._access import INLINE, Access
from acl.codegen._template import expand
from acl.codegen._values import Operand, Sampler, Vector
from acl.codegen._variables import VariableTable, grouped
from acl.core import FLOATS, DataType, Fault, is_multiple

_ROUNDED = """\
#ifndef DIVIDE  // these must round correctly, so the runtime brings others where a device's do not
#define DIVIDE(type, x, y) ((x) / (y))
#define SQRT(type, x) sqrt(x)
#endif"""
_FAULT_TAGS = {
    "clear_fault": "uint fault = 0;",
    "report_fault": "if (fault) atomic_cmpxchg(status + status_slot, 0, fault);  // the first one stays",
}


class SourceWriter:
    """Statements gather until `fragment()` takes them; parameters and helpers gather for the whole kernel."""

    def __init__(self) -> None:
        self.variables = VariableTable()
        self._helpers: dict[str, str] = {}
        self._lines: list[str] = []
        self._depth = 0
        self._loaded: dict[tuple[Operand, Sampler], Vector] = {}

    def line(self, statement: str) -> None:
        self._lines.append("    " * self._depth + statement)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        """A braced block, such as the body of an `if` or a loop."""
        self.line(f"{header} {{")
        visible = dict(self._loaded)
        self._depth += 1
        yield
        self._depth -= 1
        self._loaded = visible
        self.line("}")

    def fragment(self) -> str:
        """The statements written since the last call, as the value for one tag."""
        lines, self._lines, self._loaded = self._lines, [], {}
        return "\n".join(lines)

    def source(self, template: str, tags: Mapping[str, str | int]) -> str:
        """Fill a template. The writer supplies `{{helpers}}`, `{{parameters}}` and their `{{names}}`.

        A template that takes fused work puts `{{clear_fault}}` before it and `{{report_fault}}` after.
        """
        if any("DIVIDE(" in text or "SQRT(" in text for text in tags.values() if isinstance(text, str)):
            self.helper("DIVIDE", _ROUNDED)
        helpers = "\n\n".join([f"#define INLINE {INLINE}", *self._helpers.values()])
        written = {"parameters": self.variables.declarations, "names": self.variables.names}
        written |= {tag: text if self.variables.faults else "" for tag, text in _FAULT_TAGS.items()}
        return expand(template, {**tags, **written, "helpers": helpers})

    def flag(self, fault: Fault, *conditions: str) -> None:
        """Note a fault if all the conditions hold. A store here would keep loads from overlapping."""
        self.line(f"if ({' && '.join(conditions)}) fault = {self.variables.fault(fault)};")

    def declare(self, name: str, dtype: DataType, width: int, expression: str) -> Vector:
        tile = Vector(name, dtype, width)
        self.line(f"const {tile.type} {name} = {expression};")
        return tile

    def unravel(self, index: str, extents: Sequence[int], prefix: str, ctype: str = "int") -> tuple[str, ...]:
        """Declare the coordinates, `prefix0` and on, of a row-major index into `extents`."""
        names = [f"{prefix}{axis}" for axis in range(len(extents))]
        for axis in reversed(range(1, len(extents))):
            extent = self.variables.scalar(f"{prefix}{axis}_extent", ctype, extents[axis])
            self.line(f"const {ctype} {names[axis]} = {index} % {extent};")
            index = f"{index} / {extent}"
        if names:
            self.line(f"const {ctype} {names[0]} = {index};")
        return tuple(names)

    def divide(self, value: str, name: str, divisor: int, quotient: str, remainder: str) -> None:
        """Declare the quotient and remainder of an int from 0 up, by a multiplication: GPUs divide slowly."""
        shift = (divisor - 1).bit_length()
        scalar = self.variables.scalar
        magic = scalar(f"{name}_magic", "uint", (((1 << shift) - divisor) << 32) // divisor + 1)
        high = f"mul_hi((uint){grouped(value)}, {magic}) + {grouped(value)}"
        self.line(f"const int {quotient} = ({high}) >> {scalar(f'{name}_shift', 'int', shift)};")
        self.line(f"const int {remainder} = {value} - {quotient} * {scalar(name, 'int', divisor)};")

    def helper(self, name: str, definition: str) -> str:
        """Add a function to `{{helpers}}`, once."""
        self._helpers.setdefault(name, definition)
        return name

    def rounded(self, tile: Vector, dtype: DataType) -> str:
        """An expression for a float tile with the precision that it would have if stored as `dtype`."""
        access = Access(dtype, tile.width, "aligned", partial=False)
        return f"{self.helper(access.name('round'), access.rounder())}({tile.name})"

    def load(self, name: str, operand: Operand, at: Sampler) -> Vector:
        """Declare `name` as the elements at `at`, widened to their register type."""
        tile = Vector(name, operand.dtype, at.width)
        if at.width > 1 and at.limit is None and operand.strides[at.axis] == 0:
            value = f"({tile.type}){self._call('load', operand, replace(at, width=1))}"
        else:
            value = self._call("load", operand, at)
        if at.guards and not at.clamped:
            self.line(f"{tile.type} {name} = 0;")
            self.line(f"if ({' && '.join(at.guards)})")
            self.line(f"    {name} = {value};")
            return tile
        return self.declare(name, operand.dtype, at.width, value)

    def load_once(self, operand: Operand, at: Sampler) -> Vector:
        """As `load`, but a tile that is already in scope is not read again."""
        if (operand, at) not in self._loaded:
            others = sum(each.buffer == operand.buffer for each, _ in self._loaded)
            self._loaded[operand, at] = self.load(f"{operand.buffer}_tile{others or ''}", operand, at)
        return self._loaded[operand, at]

    def store(self, tile: Vector, operand: Operand, at: Sampler) -> None:
        """Write a tile, rounded to the operand's type."""
        call = f"{self._call('store', operand, at, tile.name)};"
        if at.guards:
            self.line(f"if ({' && '.join(at.guards)})")
            call = f"    {call}"
        self.line(call)

    def cast(self, name: str, tile: Vector, dtype: DataType) -> Vector:
        """Convert as NumPy does, except that a float beyond an integer type saturates and NaN becomes 0."""
        result = Vector(name, dtype, tile.width)
        if dtype is DataType.BOOL:
            value = f"convert_{result.type}({tile.name} != ({tile.type})0) & ({result.type})1"
        elif tile.dtype in FLOATS and dtype not in FLOATS:
            number = f"{tile.name} == {tile.name} ? {tile.name} : ({tile.type})0"
            value = f"convert_{result.type}_sat({number})"
        elif result.type == tile.type:
            return replace(tile, dtype=dtype)
        else:
            value = f"convert_{result.type}({tile.name})"
        return self.declare(name, dtype, tile.width, value)

    def _call(self, verb: Literal["load", "store"], operand: Operand, at: Sampler, *values: str) -> str:
        arguments = [*values, self.variables.address(operand, at.coordinates, written=verb == "store")]
        layout: Literal["aligned", "unaligned", "strided"] = "unaligned"
        if at.width > 1 and operand.strides[at.axis] != 1:
            layout = "strided"
            arguments.append(self.variables.stride(operand, at.axis))
        elif at.width > 1 and operand.line_alignment(at.axis) % (at.width * operand.dtype.itemsize) == 0:
            layout = "aligned"
        if at.limit is not None:
            arguments.append(f"{at.limit} - {grouped(at.coordinates[at.axis])}")
        access = Access(operand.dtype, at.width, layout, partial=at.limit is not None)
        self._helpers.setdefault(access.name(verb), access.loader() if verb == "load" else access.storer())
        return f"{access.name(verb)}({', '.join(arguments)})"


def within(at: Sampler, limit: str, extent: int | None = None) -> Sampler:
    """Bound a sampler along its axis by the variable `limit`.

    Where its value, `extent`, is given and no tile can straddle it, one comparison guards the tile.
    """
    if at.width == 1 or (extent is not None and is_multiple(extent, at.width)):
        return replace(at, guards=(*at.guards, f"{at.coordinates[at.axis]} < {limit}"))
    return replace(at, limit=limit)
