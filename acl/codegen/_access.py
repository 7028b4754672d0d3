"""The small OpenCL C functions that move a vector between memory and registers."""

from dataclasses import dataclass
from typing import Literal

from acl.codegen._values import register_type, storage_type
from acl.core import FLOATS, FULL_ALIGNMENT, DataType

INLINE = "static inline __attribute__((always_inline))"


@dataclass(frozen=True)
class Access:
    """One way of reaching `width` elements. A partial access takes a count of the elements that exist."""

    dtype: DataType
    width: int
    layout: Literal["aligned", "unaligned", "strided"]
    partial: bool

    def name(self, verb: str) -> str:
        words = [verb, FLOATS.get(self.dtype, self.dtype.value)]
        if self.width > 1:
            words[1] += f"x{self.width}"
            words += [self.layout, "partial"] if self.partial else [self.layout]
        return "_".join(words)

    def loader(self) -> str:
        result = register_type(self.dtype, self.width)
        body = [f"{self._bits} bits = 0;", *self._move("{register} = {memory};", self._whole_load())]
        body.append(f"return {self._widened()};")
        return _function(f"{result} {self.name('load')}({self._parameters('const ')})", body)

    def storer(self) -> str:
        value = f"const {register_type(self.dtype, self.width)} value"
        body = [*self._narrowed(), *self._move("{memory} = {register};", self._whole_store())]
        return _function(f"void {self.name('store')}({value}, {self._parameters('')})", body)

    def rounder(self) -> str:
        floats = register_type(self.dtype, self.width)
        body = [*self._narrowed(), f"return {self._widened()};"]
        return _function(f"{floats} {self.name('round')}(const {floats} value)", body)

    @property
    def _bits(self) -> str:
        return storage_type(self.dtype, self.width)

    @property
    def _suffix(self) -> str:
        return str(self.width) if self.width > 1 else ""

    @property
    def _word(self) -> str:
        """An aligned access as 32-bit words, which compilers turn into one instruction most reliably."""
        size = self.width * self.dtype.itemsize
        assert size <= FULL_ALIGNMENT
        return self._bits if size < 4 else storage_type(DataType.UINT32, size // 4)

    def _parameters(self, qualifier: str) -> str:
        text = f"global {qualifier}{storage_type(self.dtype)} *p"
        text += ", const long stride" if self.layout == "strided" else ""
        return text + (", const long count" if self.partial else "")

    def _whole_load(self) -> str:
        if self.layout == "aligned":
            return f"bits = as_{self._bits}(*(global const {self._word} *)p);"
        return f"bits = vload{self.width}(0, p);"

    def _whole_store(self) -> str:
        if self.layout == "aligned":
            return f"*(global {self._word} *)p = as_{self._word}(bits);"
        return f"vstore{self.width}(bits, 0, p);"

    def _move(self, assignment: str, whole: str) -> list[str]:
        if self.width == 1:
            return [assignment.format(register="bits", memory="*p")]
        step = " * stride" if self.layout == "strided" else ""
        lanes = [
            assignment.format(register=f"bits.s{i:x}", memory=f"p[{i}{step}]") for i in range(self.width)
        ]
        if self.partial:
            lanes = [f"if (count > {i}) {lane}" for i, lane in enumerate(lanes)]
        if self.layout == "strided":
            return lanes
        if not self.partial:
            return [whole]
        edge = [f"    {lane}" for lane in lanes[:-1]]
        return [f"if (count >= {self.width}) {{", f"    {whole}", "} else {", *edge, "}"]

    def _widened(self) -> str:
        n = self._suffix
        if self.dtype is DataType.FLOAT16:
            return f"vload_half{n}(0, (const private half *)&bits)"
        if self.dtype is DataType.BFLOAT16:
            return f"as_float{n}(convert_uint{n}(bits) << 16)"
        if self.dtype is DataType.BOOL:  # any byte but 0 is true, and registers hold 0 or 1
            return f"min(bits, ({self._bits})1)"
        return "bits"

    def _narrowed(self) -> list[str]:
        n = self._suffix
        if self.dtype is DataType.FLOAT16:
            return [f"{self._bits} bits;", f"vstore_half{n}_rte(value, 0, (private half *)&bits);"]
        if self.dtype is DataType.BFLOAT16:
            return [
                "// Round to nearest even. A NaN is made quiet instead, or rounding could make it infinite.",
                f"const uint{n} wide = as_uint{n}(value), rounded = wide + 0x7fffu + (wide >> 16 & 1u);",
                f"const uint{n} kept = (wide & 0x7fffffffu) > 0x7f800000u ? wide | 0x400000u : rounded;",
                f"const {self._bits} bits = convert_ushort{n}(kept >> 16);",
            ]
        return [f"const {self._bits} bits = value;"]


def _function(signature: str, body: list[str]) -> str:
    return "\n".join([INLINE, signature, "{", *(f"    {line}" for line in body), "}"])
