"""TemplateWriter: the KernelWriter of the library's own kernels, which fills a template's tags."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from acl.codegen._kernel_writer import KernelWriter
from acl.codegen._values import Operand, Sampler, Vector
from acl.codegen._variables import grouped
from acl.core import Extra, Fault, Image, is_multiple


class TemplateWriter(KernelWriter):
    """Gives the library the unchecked methods under the `op_` calls. They take text as source.

    Statements gather until `fragment()` takes them; parameters and helpers gather for the whole kernel.
    """

    declare, store = KernelWriter._declare, KernelWriter._store
    cast, convert = KernelWriter._cast, KernelWriter._convert

    def __init__(self) -> None:
        super().__init__()
        self.line, self.block = self._body.line, self._body.block
        self.variables, self.helper = self._preamble.variables, self._preamble.helper
        self.extras: set[Extra] = set()  # for the launch

    @property
    def loaded(self) -> dict[tuple[object, ...], Vector]:
        """The load-once cache. What is put there lasts until the end of the block or the fragment."""
        return self._body.scope.loaded

    def fragment(self) -> str:
        """The statements written since the last call, as the value for one tag."""
        lines, self._body.lines, self._body.scope.loaded = self._body.lines, [], {}
        return self._preamble.text(lines, {})

    def source(self, template: str, tags: Mapping[str, str | int]) -> str:
        return self._preamble.source(template, tags)

    def image(self, image: Image) -> str:
        """The name of a parameter for it."""
        self.extras.add("image-2d" if image.height else "image-1d")
        return self.variables.image(image)

    def flag(self, fault: Fault, *conditions: str) -> None:
        """Note a fault if all the conditions hold. A store here would keep loads from overlapping."""
        self.line(f"if ({' && '.join(conditions)}) fault = {self.variables.fault(fault)};")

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

    def load(self, name: str, operand: Operand, at: Sampler) -> Vector:
        """Declare `name` as the elements at `at`, widened to their register type."""
        vector = Vector(name, operand.dtype, at.width)
        if at.guards and not at.clamped:
            self.line(f"{vector.type} {name} = 0;")
            self._transfer("load", name, operand, at)
        else:
            self._transfer("load", f"const {vector.type} {name}", operand, at)
        return vector

    def load_once(self, operand: Operand, at: Sampler) -> Vector:
        """As `load`, but a vector that is already in scope is not read again."""
        if (key := (operand.buffer, operand, at)) not in self.loaded:
            others = sum(each[0] == operand.buffer for each in self.loaded)
            self.loaded[key] = self.load(f"{operand.buffer}_tile{others or ''}", operand, at)
        return self.loaded[key]


def within(at: Sampler, limit: str, extent: int | None = None) -> Sampler:
    """Bound a sampler along its axis by the variable `limit`.

    Where its value, `extent`, is given and no vector can straddle it, one comparison guards the vector.
    """
    if at.width == 1 or (extent is not None and is_multiple(extent, at.width)):
        return replace(at, guards=(*at.guards, f"{at.coordinates[at.axis]} < {limit}"))
    return replace(at, limit=limit)
