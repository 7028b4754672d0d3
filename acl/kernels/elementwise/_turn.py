"""The launch for elementwise work with transposed inputs; see turn.cl."""

import math
from collections.abc import Callable, Iterable, Sequence

from acl.codegen import Operand, Sampler, TemplateWriter, Vector, read_template, register_type
from acl.core import FULL_ALIGNMENT, DeviceInfo, Launch, ceil_div, is_multiple, power_of_two, present, same

_SHORTEST_SIDE = 8
_MOST_TURNED = 3  # inputs, each of which takes WIDTH * WIDTH registers


def crossing_axis(shape: Sequence[int], layouts: Iterable[Sequence[int]]) -> int | None:
    """The axis along which a tensor is dense while it is not along the last, if both are long enough."""
    for strides in layouts if present(shape[-1]) >= _SHORTEST_SIDE else ():
        for axis in range(len(shape) - 1) if present(strides[-1]) not in (0, 1) else ():
            if same(strides[axis], 1) and present(shape[axis]) >= _SHORTEST_SIDE:
                return axis
    return None


class _TurningWriter(TemplateWriter):
    """Serves loads at `at` of transposed tensors from arrays, which the caller has to fill."""

    at: Sampler | None = None

    def __init__(self, axis: int) -> None:
        super().__init__()
        self._axis = axis
        self.turned: dict[Operand, str] = {}

    def load(self, name: str, operand: Operand, at: Sampler) -> Vector:
        is_turned = (
            at == self.at and same(operand.strides[self._axis], 1) and present(operand.strides[-1]) != 0
        )
        if not is_turned or (operand not in self.turned and len(self.turned) == _MOST_TURNED):
            return super().load(name, operand, at)
        array = self.turned.setdefault(operand, f"turned{len(self.turned)}")
        lanes = ", ".join(f"{array}[{column}][lane]" for column in range(at.width))
        return self.declare(
            name, operand.dtype, at.width, f"({register_type(operand.dtype, at.width)})({lanes})"
        )


def for_each_block(
    name: str,
    shape: Sequence[int],
    axis: int,
    itemsize: int,
    device: DeviceInfo,
    body: Callable[[TemplateWriter, Sampler], None],
    width: int = 0,
    down: int = 0,
    along: int = 0,
) -> Launch:
    """As `for_each_element`, where some tensors are dense along `axis`."""
    rows, columns = shape[axis], shape[-1]
    width = width or (8 if device.is_cpu else min(8, FULL_ALIGNMENT // itemsize))
    most = 256 if device.is_cpu else min(128, device.max_work_group_size)
    along = along or max(1, min(8, power_of_two(ceil_div(present(columns), width)), most // (down or 1)))
    down = down or max(1, min(power_of_two(ceil_div(present(rows), width)), most // along))
    items = 1 if device.is_cpu else down * along
    groups = [*shape[:-1], ceil_div(columns, along * width)]
    groups[axis] = ceil_div(rows, down * width)
    index = "int" if math.prod(shape) < 1 << 30 else "long"

    writer = _TurningWriter(axis)
    writer.variables.scalar("rows", index, rows)
    writer.variables.scalar("columns", index, columns)
    places = writer.unravel("group", groups, "axis", index)
    tags: dict[str, str | int] = {"group_coordinates": writer.fragment(), "row_group": places[axis]}

    def place(row: str, column: str) -> tuple[str, ...]:
        return (*places[:axis], row, *places[axis + 1 : -1], column)

    writer.at = Sampler(
        place("row", "column"), width, limit=None if is_multiple(columns, width) else "columns"
    )
    body(writer, writer.at)
    tags["body"] = writer.fragment()
    column = "column + i" if is_multiple(columns, width) else "min(column + i, columns - 1)"
    at = Sampler(place("first_row", column), width, axis, limit=None if is_multiple(rows, width) else "rows")
    for operand, array in writer.turned.items():
        writer.line(f"{register_type(operand.dtype)} {array}[WIDTH][WIDTH];")
        writer.line("#pragma unroll")
        with writer.block("for (int i = 0; i < WIDTH; i++)"):
            for lane, element in enumerate(writer.load("loaded", operand, at).elements):
                writer.line(f"{array}[i][{lane}] = {element};")
    tags |= {"loads": writer.fragment(), "column_group": places[-1], "name": name, "index": index}
    tags |= {"width": width, "down": down, "along": along, "items": items}
    source = writer.source(read_template(__package__, "turn.cl"), tags)
    return Launch(name, source, math.prod(groups), items, writer.variables.arguments)
