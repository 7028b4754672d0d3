"""KernelWriter, which writes users' kernels and the library's own."""

import re
from collections.abc import Collection, Mapping

from acl.codegen._flow_writer import FlowWriter
from acl.codegen._kernel import GLOBAL_IDS, Kernel
from acl.codegen._memory_writer import MemoryWriter
from acl.codegen._statements import checked_name
from acl.codegen._tags import TagValue, comment_lines, expand, format_text
from acl.codegen._tensors import TensorArgument
from acl.codegen._tiles import Tile
from acl.core import FLOATS, DataType, InvalidArgumentError, InvalidStateError, instance, integer


class KernelWriter(FlowWriter, MemoryWriter):
    """Builds one kernel from method calls. Wherever a tile is read, a Python number will do.

    Operations return new tiles that cannot be changed; `declare_tile` makes one that can.
    """

    def __init__(self) -> None:
        super().__init__()
        self._dimensions = 0

    def op_get_global_id(self, dimension: int = 0) -> Tile:
        """The work item's index in `global_size[dimension]`, as an int32. Dimension 0 varies fastest."""
        if not 0 <= (dimension := integer("dimension", dimension)) < len(GLOBAL_IDS):
            raise InvalidArgumentError(f"dimension is {dimension}; expected 0, 1 or 2")
        self._dimensions = max(self._dimensions, dimension + 1)
        return self._parameter(GLOBAL_IDS[dimension], DataType.INT32, True)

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
