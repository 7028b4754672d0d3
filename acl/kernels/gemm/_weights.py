"""Quantised weights as the right matrix of a product: another way to load its tiles."""

from collections.abc import Sequence
from dataclasses import dataclass

from acl.codegen import Operand, TemplateWriter, register_type
from acl.core import STEP_COLUMNS, DataType, DeviceInfo, QuantizedDescriptor, same
from acl.kernels.decoding import Weights, decoder


@dataclass(frozen=True)
class WeightLoader(Weights):
    """`first` is the place of the matrix's element 0 among the decoded weights.

    It `is_plain` if it is the stored rows, transposed, as in `x @ q.T`, in blocks that suit every family.
    It `is_upright` if it is the stored rows as they are, as in `x @ q`.
    """

    first: int
    is_plain: bool
    is_upright: bool
    device: DeviceInfo

    @classmethod
    def of(
        cls, descriptor: QuantizedDescriptor, matrix: Operand, first: int, k: int, device: DeviceInfo
    ) -> "WeightLoader":
        *batch, down, across = matrix.strides
        columns, block, is_one = (
            descriptor._columns,
            descriptor._format.block,
            same(first, 0) and not any(batch),
        )
        is_regular = block == STEP_COLUMNS // 2 or block % STEP_COLUMNS == 0
        is_plain = is_one and is_regular and same((k, down, across), (columns, 1, columns))
        is_upright = is_one and same((down, across), (columns, 1))
        return cls(matrix.buffer, descriptor, first, is_plain, is_upright, device)

    def load(
        self, writer: TemplateWriter, matrix: Operand, batch: Sequence[str], width: int, along_k: bool
    ) -> None:
        """Declare `right`: `width` floats from [depth, column] on, with zeros for any that k lacks."""
        floats = register_type(DataType.FLOAT32, width)
        if self.is_plain and not along_k:
            value = self.at(writer, "column", "depth", self.device, width)
            writer.line(f"const {floats} right = depth < k && column < n ? {value} : ({floats})0;")
            return
        if self.is_upright and not along_k and self.format.block % width == 0:
            # The compiler can tell that the lanes share their loads.
            columns = (f"(column & ~{width - 1}u) + {lane}" for lane in range(width))
            value = ",\n    ".join(self.at(writer, "depth", each, self.device) for each in columns)
            writer.line(
                f"const {floats} right = depth < k && column < n ? ({floats})(\n    {value}) : ({floats})0;"
            )
            return
        scalar = writer.variables.scalar
        steps = (scalar(f"b_step{axis}", "long", each) for axis, each in enumerate(matrix.strides))
        terms = [f"{at} * {step}" for at, step in zip((*batch, "down", "across"), steps, strict=True)]
        length = scalar("b_columns", "uint", self.columns)
        writer.line(f"float lanes[{width}];")
        with writer.block(f"for (int lane = 0; lane < {width}; lane++)"):
            moved = ("depth + lane", "column") if along_k else ("depth", "column + lane")
            writer.line("const int down = {}, across = {};".format(*moved))
            writer.line(f"const ulong place = {' + '.join([scalar('b_first', 'long', self.first), *terms])};")
            value = self.at(writer, f"place / {length}", f"place % {length}", self.device)
            writer.line(f"lanes[lane] = down < k && across < n ? {value} : 0;")
        writer.line(f"const {floats} right = vload{width}(0, lanes);")

    def load_codes(self, writer: TemplateWriter, device: DeviceInfo, as_image: bool) -> str:
        """For gemm_blocks.cl: declares the `codes` and `map` of 4 columns from block_n on, at a step of 8."""
        decoder(writer, "right_", self.format, 4, device)
        writer.line("const uint panel_index = block_n / 8u, row = block_n % 8u * 4, depth = step * 8;")
        writer.line(
            f"global const uchar *panel = {self.start(writer)} + panel_index * {self.panel_bytes(writer)};"
        )
        writer.line("right_codes codes;")
        writer.line("right_map map;")
        if as_image and (image := self.image(writer, "right_", device)):
            source = f"right_read_codes(&codes, {image}, panel_index * {self.panel_pixels(writer)}"
        else:
            source = "right_load_codes(&codes, panel"
        writer.line(f"{source}, row, depth / 32, depth / 8 % 4);")
        writer.line("right_join(&codes, depth / 8 % 4);")
        writer.line("right_load_map(&map, panel, row, depth, k);")
        return writer.fragment()

    def decode_run(self, writer: TemplateWriter, width: int, pitch: int) -> str:
        """For a CPU: decodes `depths` vectors from [first_depth, column] on, to `target`, `pitch` apart."""
        decoder(writer, "right_", self.format, width, self.device)
        # A tile may reach past the last panel.
        panel = f"{self.start(writer)} + min(column, n - 1) / 32 * {self.panel_bytes(writer)}"
        writer.line(f"global const uchar *panel = {panel};")
        with writer.block("for (int depth = first_depth; depth < first_depth + depths; depth += 32)"):
            writer.line("#pragma unroll")
            with writer.block("for (int quarter = 0; quarter < 4; quarter++)"):
                writer.line("const uint row = (uint)column % 32, step = (uint)depth / 32;")
                at = "min(step * 32 + quarter / 2 * 16, k - 1u)" if self.format.block == 16 else "step * 32"
                writer.line("right_map map;")
                writer.line("right_codes codes;")
                writer.line(f"right_load_map(&map, panel, row, {at}, k);")
                writer.line("right_load_joined(&codes, panel, row, step, quarter);")
                writer.line("#pragma unroll")
                writer.line(
                    f"for (int i = 0; i < 8; i++, target += {pitch}) *target = right_weight(codes, i, map);"
                )
        return writer.fragment()
