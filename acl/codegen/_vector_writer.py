"""The lowest layer of KernelWriter: one vector at a time, unchecked."""

from dataclasses import replace

from acl.codegen._access import Access
from acl.codegen._preamble import Preamble
from acl.codegen._statements import Statements, Transfer, Verb
from acl.codegen._tensors import TensorArgument
from acl.codegen._values import Operand, Sampler, Vector, register_type
from acl.core import FLOATS, DataType


class VectorWriter:
    """The `op_` calls end in these methods, and the library's kernels start here."""

    def __init__(self) -> None:
        self._body = Statements()
        self._preamble = Preamble()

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
