"""The kernel that lays quantised weights out, from a GGUF file's blocks or from codes and fields."""

from collections.abc import Mapping
from dataclasses import dataclass

from acl.codegen import Operand, TemplateWriter, read_template, storage_type
from acl.core import PANEL_ROWS, STEP_COLUMNS, DeviceInfo, Format, Launch, Layout, ceil_div, panel_bytes
from acl.kernels.decoding._decoder import field_bytes


@dataclass(frozen=True)
class Codes:
    """A matrix of bytes with 8 / `bits` codes in each, the first in the low bits. `bias` is added to them."""

    bits: int = 8
    bias: int = 0


def pack_weights(
    format: Format, columns: int, codes: Codes | None, layouts: Mapping[str, Layout], device: DeviceInfo
) -> Launch:
    """Fills `packed` from the matrix `source`, which has `codes`, or else the blocks of a file.

    With codes, each field has a matrix of its own. All these have dense rows.
    """
    writer, rows = TemplateWriter(), layouts["source"].descriptor.shape[0]
    pieces = 1 if device.is_cpu else ceil_div(columns, 4 * STEP_COLUMNS)
    for name, value in (("rows", rows), ("columns", columns), ("pieces", pieces)):
        writer.variables.scalar(name, "uint", value)
    writer.variables.scalar("panel_bytes", "long", panel_bytes(format, columns))

    def start(name: str) -> str:
        operand = Operand.of(name, layouts[name])
        pitch = writer.variables.scalar(f"{name}_pitch", "long", operand.strides[0])
        return f"{writer.variables.address(operand, ('0', '0'))} + row * {pitch}"

    def block_of(column: str) -> str:
        skipped = f"(size_t)({column} / {format.file_block}) * {format.block_bytes}"
        return f"global const uchar *b = {start('source')} + {skipped};"

    if codes is None:
        find, code = f"{block_of('step * 32')}\nconst uint first = step * 32 % {format.file_block};", ""
    else:
        find = f"global const uchar *b = {start('source')};\nconst uint first = step * 32;"
        share, bias = 8 // codes.bits, writer.variables.scalar("bias", "uint", codes.bias)
        mask = (1 << min(codes.bits, format.bits)) - 1
        code = f"i < columns ? ((b[i / {share}] >> i % {share} * {codes.bits}) + {bias}) & {mask} : 0"

    for field in format.fields:
        count = writer.variables.scalar(f"{field.name}_count", "uint", field.count(columns))
        with writer.block(f"for (size_t at = piece; at < {count}; at += pieces)"):
            if codes is None:
                writer.line(block_of(f"at * {field.span}"))
                writer.line(f"const uint j = at % {format.file_block // field.span};")
            bits = field.in_file if codes is None else f"({start(field.name)})[at]"
            target = f"((global {storage_type(field.dtype)} *)field)[at * {PANEL_ROWS} + lane]"
            writer.line(f"{target} = row < rows ? {bits} : 0;")
        writer.line(f"field += {field_bytes(field, 'columns')};")

    group = PANEL_ROWS if device.max_work_group_size >= PANEL_ROWS and not device.is_cpu else 1
    tags: dict[str, str | int] = {
        "copy_fields": writer.fragment(),
        "packed": writer.variables.address(Operand.of("packed", layouts["packed"]), ("0",), written=True),
        "bits": format.bits,
        "work_group_size": group,
        "find_codes": find,
        "code": code or format.code_in_file,
    }
    source = writer.source(read_template(__package__, "pack.cl"), tags)
    groups = ceil_div(rows, PANEL_ROWS) * pieces * PANEL_ROWS // group
    return Launch("pack_weights", source, groups, group, writer.variables.arguments)
