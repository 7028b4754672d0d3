"""A kernel's parameters: one name for each tensor, and only the parameters that its code uses."""

from collections.abc import Sequence

import numpy as np

from acl.codegen._values import Operand, storage_type
from acl.core import Argument, Dim, Fault, Image, Joined, Offset, Pointer, Size, StatusWord

_FORMATS = {"int": "i", "uint": "I", "long": "q", "ulong": "Q", "float": "f"}


class VariableTable:
    """Collects parameter declarations, each with the argument that the launch passes for it.

    The library's kernels take their numbers as one struct: a launch costs time for each argument.
    """

    def __init__(self) -> None:
        self._parameters: dict[str, tuple[str, Argument]] = {}
        self.faults: dict[Fault, str] = {}

    def scalar(self, name: str, ctype: str, value: float) -> str:
        code = _FORMATS[ctype]
        with np.errstate(over="ignore"):
            argument = Size(code, value) if isinstance(value, Dim) else np.array(value, code).tobytes()
        if self._parameters.setdefault(name, (f"const {ctype} {name}", argument))[1] != argument:
            raise ValueError(f"the kernel parameter {name} is given two values")
        return name

    def pointer(self, buffer: str, ctype: str, *, written: bool = False) -> str:
        if written or buffer not in self._parameters:
            self._parameters[buffer] = (
                f"global {'' if written else 'const '}{ctype} *{buffer}",
                Pointer(buffer),
            )
        return buffer

    def image(self, image: Image) -> str:
        name, kind = f"{image.buffer}_image", "image2d_t" if image.height else "image1d_buffer_t"
        self._parameters[name] = f"read_only {kind} {name}", image
        return name

    def fault(self, fault: Fault) -> str:
        """The code of a fault. It is an argument, so that layers which differ in name share a program."""
        name = self.faults.setdefault(fault, f"fault_{len(self.faults)}")
        self._parameters |= {
            "status": ("global uint *status", StatusWord.TABLE),
            "status_slot": ("const int status_slot", StatusWord.SLOT),
            name: (f"const uint {name}", fault),
        }
        return name

    def address(self, operand: Operand, coordinates: Sequence[str], *, written: bool = False) -> str:
        """An expression for the address of one element. Strides of 0 and 1 are written into it."""
        name = self.pointer(operand.buffer, storage_type(operand.dtype), written=written)
        offset = f"{name}_offset"
        self._parameters[offset] = f"const long {offset}", Offset(name, operand.dtype.itemsize)
        terms = [name, offset]
        for axis, (coordinate, stride) in enumerate(zip(coordinates, operand.strides, strict=True)):
            if stride and coordinate != "0":
                term = grouped(coordinate)
                terms.append(term if stride == 1 else f"{term} * {self.stride(operand, axis)}")
        return " + ".join(terms)

    def stride(self, operand: Operand, axis: int) -> str:
        """An expression for a stride, in elements."""
        stride = operand.strides[axis]
        if stride in (0, 1):
            return str(stride)
        return self.scalar(f"{operand.buffer}_stride{axis % len(operand.strides)}", "long", stride)

    @property
    def tags(self) -> dict[str, str]:
        """The `parameters`, their `names`, the type `numbers_type`, and `numbers`, which names its fields."""
        buffers, numbers = self._sorted()
        types: dict[str, list[str]] = {}
        for name in numbers:
            types.setdefault(self._parameters[name][0].split()[1], []).append(name)
        fields = "".join(_statement(f"    {ctype}", names) for ctype, names in types.items())
        named = (_statement(f"const {t}", [f"{n} = given.{n}" for n in names]) for t, names in types.items())
        declarations = [self._parameters[name][0] for name in buffers]
        return {
            "parameters": ",\n".join(declarations + ["const given_numbers given"] * bool(numbers)),
            "names": ", ".join(buffers + ["given"] * bool(numbers)),
            "numbers_type": f"typedef struct {{\n{fields}}} given_numbers;" if numbers else "",
            "numbers": "".join(named).rstrip(),
        }

    @property
    def arguments(self) -> tuple[Argument, ...]:
        buffers, numbers = ([self._parameters[name][1] for name in names] for names in self._sorted())
        return (*buffers, Joined.REST, *numbers) if numbers else tuple(buffers)

    def _sorted(self) -> tuple[list[str], list[str]]:
        """The buffers, and the numbers by type. The widest come first, so that no padding lies between."""
        types = {
            name: text.split()[1] for name, (text, _) in self._parameters.items() if text.startswith("const")
        }
        numbers = sorted(types, key=lambda name: ("long" not in types[name], types[name]))
        return [name for name in self._parameters if name not in types], numbers


def _statement(start: str, parts: Sequence[str]) -> str:
    """A declaration of the parts, four to a line."""
    lines = (", ".join(parts[first : first + 4]) for first in range(0, len(parts), 4))
    return f"{start} " + f",\n{' ' * len(start)} ".join(lines) + ";\n"


def grouped(expression: str) -> str:
    """The expression, in parentheses unless it is a single word."""
    return expression if expression.replace("_", "").isalnum() else f"({expression})"
