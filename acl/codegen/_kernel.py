"""An emitted kernel: its source for tensors of any layout, and its launch for given ones."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from acl.codegen._preamble import Preamble
from acl.codegen._statements import Transfer
from acl.codegen._tensors import TensorArgument
from acl.codegen._values import Operand
from acl.core import (
    Argument,
    ArgumentTypeError,
    InvalidArgumentError,
    Launch,
    TensorDescriptor,
    element_strides,
)

GLOBAL_IDS = ("global_id0", "global_id1", "global_id2")

_ANY_STRIDE = 2  # only strides of 0 and 1 are written into the source
_INT_MAX = (1 << 31) - 1
_TEMPLATE = """\
{{helpers}}

kernel void {{name}}(
    {{signature}})
{
    if (get_global_id(0) >= work_items) return;
    {{ids}}
    {{body}}
}
"""


@dataclass(frozen=True)
class KernelArgument:
    """One parameter of the source.

    With a `tensor`, by id, `component` is "buffer", "offset", "dimN" or "strideN", for NumPy's axis N and in
    elements. Without one it is "work_items" or "global_sizeN".
    """

    declaration: str
    tensor: int | None
    component: str


@dataclass(frozen=True, eq=False)
class Kernel:
    """What `emit_kernel` gives. `acl.KernelOperator` runs it."""

    name: str
    tensors: tuple[TensorArgument, ...]  # in the order of their declaration
    outputs: tuple[TensorArgument, ...]  # those of them that it writes
    _dimensions: int = field(repr=False)  # of the range that it asks for ids in
    _statements: tuple[Sequence[str | Transfer], Mapping[str, str]] = field(repr=False)  # and their helpers

    @property
    def source(self) -> str:
        """OpenCL C for tensors of any strides, over a one-dimensional range."""
        return self._general()[0]

    @property
    def arguments(self) -> tuple[KernelArgument, ...]:
        """The parameters of `source`, in order."""
        return tuple(self._general()[1])

    def _check(self, descriptors: Sequence[TensorDescriptor]) -> None:
        for tensor, given in zip(self.tensors, descriptors, strict=True):
            if (given.dtype, given.ndim) != (tensor.dtype, tensor.ndim):
                error = InvalidArgumentError if given.dtype is tensor.dtype else ArgumentTypeError
                raise error(
                    f"{tensor.name} is {given.dtype} {given.shape}, but was declared as {tensor.dtype} "
                    f"with {tensor.ndim} dimensions"
                )

    def _launch(self, descriptors: Sequence[TensorDescriptor], sizes: Sequence[int], group: int) -> Launch:
        """With source of its own, in which elements that lie side by side move as vectors."""
        if not max(self._dimensions, 1) <= len(sizes) <= len(GLOBAL_IDS) or min(sizes) < 0:
            raise InvalidArgumentError(
                f"global_size is {tuple(sizes)}; expected {max(self._dimensions, 1)} to 3 sizes, from 0 up"
            )
        if max(*sizes, math.prod(sizes)) > _INT_MAX:
            raise InvalidArgumentError(
                f"global_size is {tuple(sizes)}; there can be 2^31 - 1 work items at most"
            )
        source, arguments = self._write([(each.shape, element_strides(each)) for each in descriptors], sizes)
        groups = -(-math.prod(sizes) // group)
        return Launch(self.name, source, groups, group, tuple(arguments.values()), users_own=True)

    def _general(self) -> tuple[str, Mapping[KernelArgument, Argument]]:
        layouts = [((1,) * tensor.ndim, (_ANY_STRIDE,) * tensor.ndim) for tensor in self.tensors]
        return self._write(layouts, (1,) * self._dimensions)

    def _write(
        self, layouts: Sequence[tuple[tuple[int, ...], tuple[int, ...]]], sizes: Sequence[int]
    ) -> tuple[str, dict[KernelArgument, Argument]]:
        lines, helpers = self._statements
        preamble = Preamble(helpers)
        # A tile may start at any element, so no more than an element's alignment can be promised.
        operands = {
            tensor.variable: Operand(tensor.variable, tensor.dtype, strides, tensor.dtype.itemsize)
            for tensor, (_, strides) in zip(self.tensors, layouts, strict=True)
        }
        body, scalar = preamble.text(lines, operands), preamble.variables.scalar
        words = set(re.findall(r"\w+", body))

        components: dict[str, tuple[int | None, str]] = {}
        for tensor, (shape, strides) in sorted(
            zip(self.tensors, layouts, strict=True), key=lambda x: x[0].id
        ):
            name = tensor.variable
            components |= {name: (tensor.id, "buffer"), f"{name}_offset": (tensor.id, "offset")}
            if f"{name}_offset" in words:
                preamble.variables.address(
                    operands[name], ["0"] * tensor.ndim, written=tensor in self.outputs
                )
            for kind, ctype, values in (("dim", "int", shape), ("stride", "long", strides)):
                for axis, value in enumerate(values):
                    if (parameter := f"{name}_{kind}{axis}") in words:
                        if ctype == "int" and value > _INT_MAX:
                            raise InvalidArgumentError(
                                f"{tensor.name} has an extent of 2^31 or more: {shape}"
                            )
                        components[scalar(parameter, ctype, value)] = tensor.id, f"{kind}{axis}"

        index, ids = "(int)get_global_id(0)", []
        for dimension in range(self._dimensions):
            position = index
            if dimension < len(sizes) - 1:
                size = scalar(f"global_size{dimension}", "int", sizes[dimension])
                components[size] = None, size
                position, index = f"{index} % {size}", f"{index} / {size}"
            ids.append(f"const int {GLOBAL_IDS[dimension]} = {position};")
        components[scalar("work_items", "int", math.prod(sizes))] = None, "work_items"

        declared = preamble.variables._parameters
        arguments = {
            KernelArgument(declared[name][0], *meaning): declared[name][1]
            for name, meaning in components.items()
            if name in declared
        }
        signature = ",\n".join(argument.declaration for argument in arguments)
        tags = {"name": self.name, "signature": signature, "ids": "\n".join(ids), "body": body}
        return preamble.source(_TEMPLATE, tags), arguments
