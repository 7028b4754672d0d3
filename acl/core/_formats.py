"""The formats of quantised weights. Every kernel is generated from these few lines.

    weight = scale * (code - zero) + minimum

Those three are C expressions of a format's fields, taken as floats. For GGUF's types, other expressions say
where a file has the bits: `b` is the bytes of a block, `i` counts its weights and `j` a field's values.
"""

from dataclasses import dataclass
from functools import cache

from acl.core._dtypes import FLOATS, DataType
from acl.core._errors import InvalidArgumentError


@dataclass(frozen=True)
class Field:
    """One number for each `span` weights of a row, or with a span of 0 for all of them."""

    name: str
    dtype: DataType
    span: int
    in_file: str = ""

    def count(self, columns: int) -> int:
        return -(-columns // self.span) if self.span else 1


@dataclass(frozen=True)
class Format:
    """Codes are unsigned. With a `table`, a code stands for the byte that it picks there."""

    name: str
    bits: int
    fields: tuple[Field, ...]
    scale: str = "d"
    zero: str = "0"
    minimum: str = ""
    table: tuple[int, ...] = ()
    block_bytes: int = 0  # in a GGUF file
    code_in_file: str = ""

    @property
    def block(self) -> int:
        """The weights of a row that share all their fields, or 0 for the whole row."""
        return min(each.span for each in self.fields)

    @property
    def file_block(self) -> int:
        return max(each.span for each in self.fields)


def _half(name: str, at: int, span: int = 32) -> Field:
    return Field(name, DataType.FLOAT16, span, f"b[{at}] | b[{at + 1}] << 8")


def _nibble(at: int) -> str:
    return f"(b[{at} + i % 16] >> i / 16 * 4 & 15)"


def _five_bits(at: int) -> str:
    return f"{_nibble(at + 4)} | (b[{at} + i / 8] >> i % 8 & 1) << 4"


def _k_nibble(at: int) -> str:
    return f"(b[{at} + i / 64 * 32 + i % 32] >> i / 32 % 2 * 4 & 15)"


_D, _DM = (_half("d", 0),), (_half("d", 0), _half("m", 2))
_K_FIELDS = (
    _half("d", 0, 256),
    _half("dmin", 2, 256),
    Field("sc", DataType.UINT8, 32, "j < 4 ? b[4 + j] & 63 : (b[8 + j] & 15) | b[j] >> 6 << 4"),
    Field("mn", DataType.UINT8, 32, "j < 4 ? b[8 + j] & 63 : b[8 + j] >> 4 | b[4 + j] >> 6 << 4"),
)
_K = _K_FIELDS, "d * sc", "0", "-dmin * mn"
_Q5_K_CODE = f"{_k_nibble(48)} | (b[16 + i % 32] >> i / 32 & 1) << 4"
_Q6_K_FIELDS = _half("d", 208, 256), Field("sc", DataType.INT8, 16, "b[192 + j]")
_Q6_K_CODE = (
    "(b[i / 128 * 64 + i % 64] >> i / 64 % 2 * 4 & 15)"
    " | (b[128 + i / 128 * 32 + i % 32] >> i / 32 % 4 * 2 & 3) << 4"
)
_NONLINEAR = -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113
_TABLE = tuple(each + 128 for each in _NONLINEAR)

GGUF_FORMATS = {
    each.name: each
    for each in (
        Format("q4_0", 4, _D, zero="8", block_bytes=18, code_in_file=_nibble(2)),
        Format("q4_1", 4, _DM, minimum="m", block_bytes=20, code_in_file=_nibble(4)),
        Format("q5_0", 5, _D, zero="16", block_bytes=22, code_in_file=_five_bits(2)),
        Format("q5_1", 5, _DM, minimum="m", block_bytes=24, code_in_file=_five_bits(4)),
        Format("q8_0", 8, _D, zero="128", block_bytes=34, code_in_file="b[2 + i] ^ 128"),
        Format("iq4_nl", 4, _D, zero="128", table=_TABLE, block_bytes=18, code_in_file=_nibble(2)),
        Format("q4_k", 4, *_K, block_bytes=144, code_in_file=_k_nibble(16)),
        Format("q5_k", 5, *_K, block_bytes=176, code_in_file=_Q5_K_CODE),
        Format("q6_k", 6, _Q6_K_FIELDS, "d * sc", "32", block_bytes=210, code_in_file=_Q6_K_CODE),
    )
}


@cache
def linear_format(bits: int, block: int, scale_type: DataType, zero_type: DataType | None) -> Format:
    """A scale for each `block` weights, or for each row. With no `zero_type`, zero is the middle code."""
    name = f"int{bits}_{f'block{block}' if block else 'row'}_{FLOATS[scale_type]}"
    scale = Field("d", scale_type, block)
    if zero_type is None:
        return Format(name, bits, (scale,), zero=str(1 << bits - 1))
    fields = scale, Field("z", zero_type, block)
    if zero_type in FLOATS:
        return Format(f"{name}_shifted", bits, fields, minimum="-d * z")
    return Format(f"{name}_zero", bits, fields, zero="z")


def gguf_format(name: object) -> Format:
    """By its name in either case, or by a member of the `gguf` package's enum of types."""
    text = getattr(name, "name", name)
    if not isinstance(text, str) or text.lower() not in GGUF_FORMATS:
        raise InvalidArgumentError(f"the type is {text!r}; expected one of {', '.join(GGUF_FORMATS)}")
    return GGUF_FORMATS[text.lower()]
