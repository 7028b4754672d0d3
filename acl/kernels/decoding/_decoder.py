"""The functions through which every kernel reads quantised weights."""

from acl.codegen import TemplateWriter, Vector, fill_template, read_template, storage_type
from acl.core import PANEL_ROWS, DataType, DeviceInfo, Field, Format

_OPAQUE = """\
// The same word, which the compiler cannot look behind.
INLINE uint opaque(uint word)
{
    asm("" : "+r"(word));
    return word;
}"""
_LOAD_ONCE = """\
// Past L1, which is left to what is read again.
INLINE uint4 load_once(global const uint *p)
{
    uint a, b, c, d;
    asm("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
        : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "l"(p));
    return (uint4)(a, b, c, d);
}"""


def code_width(format: Format) -> int:
    """The bits that a code has in a register."""
    return 4 if format.bits == 4 and not format.table else 8


def field_bytes(field: Field, columns: str) -> str:
    """An expression for the size of a field in one panel."""
    count = f"({columns} + {field.span - 1}) / {field.span}" if field.span else "1"
    return f"(size_t)({count}) * {PANEL_ROWS * field.dtype.itemsize}"


def decoder(
    writer: TemplateWriter,
    prefix: str,
    format: Format,
    rows: int,
    device: DeviceInfo,
    space: str = "global",
    reads_once: bool = False,
) -> str:
    """Give the kernel the functions of decode.cl, for vectors of `rows`, with names that begin `prefix`."""
    lanes = str(rows) if rows > 1 else ""
    members, loads, widened = [], [], []
    for field in format.fields:
        name, bits, size = field.name, storage_type(field.dtype, rows), rows * field.dtype.itemsize
        # Whole words, which a GPU would otherwise take apart at once, and so wait for.
        word = bits if size < 4 else storage_type(DataType.UINT32, size // 4)
        block = f"(size_t)(column / {field.span}) * {PANEL_ROWS} + " * bool(field.span)
        address = f"(field + ({block}row) * {field.dtype.itemsize})"
        aligned, other = f"*({space} const {word} *){address}", f"vload16(0, ({space} const uint *){address})"
        members.append(f"{word} {name};")
        loads += [f"fields->{name} = {aligned if size <= 32 else other};"]
        loads += [f"field += {field_bytes(field, 'columns')};"]
        held = f"fields.{name}"
        if device.sm_version and size >= 4:  # or the compiler moves that back to the load
            parts = Vector(held, DataType.UINT32, size // 4).elements
            held = f"({word})({', '.join(f'opaque({each})' for each in parts)})"
            writer.helper("opaque", _OPAQUE)
        widened.append(f"const {bits} {name}_bits = as_{bits}({held});")
        widened.append(f"const float{lanes} {name} = {_widened(f'{name}_bits', field.dtype, lanes)};")
    vector = f"*({space} const uint{lanes if rows < 16 else 8} *)"
    load = f"{vector}p" if rows < 16 else f"(uint16)({vector}p, {vector}(p + 8 * words))"
    if reads_once and device.sm_version >= 80 and (rows, space) == (4, "global"):
        load = f"{writer.helper('load_once', _LOAD_ONCE)}(p)"
    words = (int.from_bytes(bytes(format.table[at : at + 4]), "little") for at in range(0, 16, 4))
    tags: dict[str, str | int] = {
        "_": prefix,
        "space": space,
        "rows": rows,
        "floats": f"float{lanes}",
        "words": f"uint{lanes}",
        "load_words": load,
        "bits": format.bits,
        "width": code_width(format),
        "field_members": " ".join(members),
        "load_fields": "\n".join(loads[:-1]),
        "widen_fields": "\n".join(widened),
        "scale": format.scale,
        "zero": format.zero,
        "minimum": format.minimum or "0",
        "has_minimum": bool(format.minimum),
        "has_table": bool(format.table),
        "table": ", ".join(f"{each:#x}u" for each in words),
        "is_nvidia": bool(device.sm_version),
    }
    tags["look_up"] = fill_template(read_template(__package__, "look_up.cl"), tags) if format.table else ""
    writer.helper(prefix, fill_template(read_template(__package__, "decode.cl"), tags).rstrip())
    return prefix


def _widened(bits: str, dtype: DataType, lanes: str) -> str:
    if dtype is DataType.FLOAT16:
        return f"vload_half{lanes}(0, (const private half *)&{bits})"
    if dtype is DataType.BFLOAT16:
        return f"as_float{lanes}(convert_uint{lanes}({bits}) << 16)"
    if dtype is DataType.FLOAT32:
        return bits
    bias = 128 * (dtype is DataType.INT8)  # GPUs convert integers slowly
    unsigned = f"convert_uint{lanes}(as_uchar{lanes}({bits}))"
    return f"as_float{lanes}({unsigned} ^ {0x4B000000 + bias:#x}u) - {2**23 + bias}.0f"
