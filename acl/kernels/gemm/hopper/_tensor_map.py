"""Matrices as Hopper's copy engine sees them."""

from collections.abc import Sequence
from dataclasses import dataclass

from acl.codegen import Operand, TemplateWriter, read_template
from acl.core import FULL_ALIGNMENT, Launch, common_factor, is_multiple, present
from acl.kernels.gemm._problem import is_transposed, pitch_alignment

PTX_TARGET = "sm_90a"
MAP_BYTES = 128


@dataclass(frozen=True)
class TensorMap:
    """A batch of matrices as a stack with one stride: the greatest that divides all its batch strides."""

    matrix: Operand
    batch: tuple[int, ...]
    rows: int
    columns: int
    box_lines: int = 64

    @property
    def is_possible(self) -> bool:
        strides = self.matrix.strides
        return (
            pitch_alignment(self.matrix) == FULL_ALIGNMENT
            and all(0 <= each < 1 << 38 for each in strides)
            and all(strides[-2:])
            and self._matrices < 1 << 31
        )

    def box(self, writer: TemplateWriter, batch: Sequence[str], row: str, column: str) -> str:
        """The coordinates of the box that starts at [row, column] of the matrix at `batch`."""
        terms = [
            f"{coordinate} * {writer.variables.scalar(f'{self.matrix.buffer}_step{axis}', 'int', step)}"
            for axis, (coordinate, step) in enumerate(zip(batch, self._steps, strict=False))
        ]
        x, y = (row, column) if is_transposed(self.matrix) else (column, row)
        return f"(int3)({x}, {y}, {' + '.join(terms) or 0})"

    def write(self, writer: TemplateWriter, index: int) -> None:
        length, lines = (self.rows, self.columns) if is_transposed(self.matrix) else (self.columns, self.rows)
        sizes = {"length": length, "lines": lines, "matrices": self._matrices}
        strides = {"line_stride": 2 * max(self.matrix.strides[-2:]), "matrix_stride": 2 * self._stride}
        arguments = [f"maps + {index * MAP_BYTES // 4}"]
        arguments.append(writer.variables.address(self.matrix, ["0"] * len(self.matrix.strides)))
        for ctype, values in (("uint", sizes), ("long", strides)):
            arguments += [writer.variables.scalar(f"{name}{index}", ctype, v) for name, v in values.items()]
        writer.line(f"write_map({', '.join(arguments)}, {self.box_lines});")

    @property
    def _stride(self) -> int:
        outer = self.matrix.strides[:-2]
        least = min(filter(None, outer), key=present, default=max(self.matrix.strides[-2:]))
        return least if all(is_multiple(each, least) for each in outer) else common_factor(*outer)

    @property
    def _steps(self) -> list[int]:
        return [stride // self._stride for stride in self.matrix.strides[:-2]]

    @property
    def _matrices(self) -> int:
        return 1 + sum((extent - 1) * step for extent, step in zip(self.batch, self._steps, strict=True))


def declare_maps(writer: TemplateWriter, maps: Sequence[TensorMap], written: TensorMap | None) -> None:
    """Give a kernel `maps`, and the matrices too: that tells the driver which buffers it touches."""
    writer.variables.pointer("maps", "uint")
    for each in maps:
        writer.variables.pointer(each.matrix.buffer, "ushort", written=each is written)


def write_maps(maps: Sequence[TensorMap]) -> Launch:
    """The launch that fills the buffer `maps`, again whenever one of the matrices moves."""
    writer = TemplateWriter()
    writer.variables.pointer("maps", "uint", written=True)
    for index, each in enumerate(maps):
        each.write(writer, index)
    source = writer.source(read_template(__package__, "write_tensor_maps.cl"), {"maps": writer.fragment()})
    return Launch("write_tensor_maps", source, 1, 1, writer.variables.arguments, PTX_TARGET, on_rebind=True)
